package hostdata

import (
	"context"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/launch/call"
)

const (
	// storeCleanUp bounds the removal of a benchmark's objects.
	storeCleanUp = 100 * time.Second
	// cleanUpStall outlasts a store that is throttling, or slow to list versions, but not one that has gone.
	cleanUpStall = 20 * time.Second
)

// StoreClaim is what an agent removes from the store when the benchmark is over, however it ends.
// The zero value leaves everything there.
type StoreClaim struct {
	// Prefix is the benchmark's. One agent removes All objects under it. Each other agent removes the objects that it
	// wrote itself, since it may finish them only after the first agent has listed the prefix.
	Prefix string
	All    bool
}

// claimStore checks that the host may write under the prefix.
func (a *Agent) claimStore(ctx context.Context, claim StoreClaim) (call.None, error) {
	if claim.Prefix != "" {
		if err := (output.Lasting{Parent: claim.Prefix}).Probe(disk.FS{}.Until(ctx), false); err != nil {
			return call.None{}, err
		}
	}
	a.claim = claim
	return call.None{}, nil
}

// WillWrite must be called before the agent writes objects under a prefix, so that LeaveStore finds them.
func (a *Agent) WillWrite(prefix string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.written, prefix) {
		a.written = append(a.written, prefix)
	}
}

// LeaveStore removes what the agent has claimed.
func (a *Agent) LeaveStore() error {
	if a.claim.Prefix == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeCleanUp)
	defer cancel()
	store := objects.Store{Context: ctx, StallTimeout: cleanUpStall}
	if a.claim.All {
		return store.RemoveAll(location.ObjectAt(a.claim.Prefix).AsDirectory())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return removeObjects(store, a.written)
}

func removeObjects(store objects.Store, prefixes []string) error {
	for _, prefix := range prefixes {
		if err := store.RemoveAll(location.ObjectAt(prefix)); err != nil {
			return err
		}
	}
	return nil
}
