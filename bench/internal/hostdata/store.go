package hostdata

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// A worker's share of an input is objects of at most objectBytes. It writes up to objectsAtOnce of them at a time.
	objectBytes   = 16e9
	objectsAtOnce = 16
	// storeCleanUp bounds the removal of a benchmark's objects.
	storeCleanUp = 100 * time.Second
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
	store := objects.Store{Context: ctx, StallTimeout: storeCleanUp / 25}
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

// writeObjects writes the records from first up to end under a prefix.
func (g *generator) writeObjects(ctx context.Context, prefix string, first, end int64) error {
	threads, memory := g.Budget.UsableThreads(), g.Budget.Work()/2
	count := int(float64((end-first)*g.RecordSize)/objectBytes) + 1
	atOnce := int(max(min(int64(min(count, objectsAtOnce)), memory/output.UploadMemory(0, 0)), 1))
	return parallel.Each(ctx, atOnce, count, func(_, i int) error {
		lo, hi := parallel.Share(end-first, count, i)
		options := gensort.GenerateOptions{
			Kind: g.Kind, Begin: gensort.Number{Lo: uint64(first + lo)}, Count: hi - lo, RecordSize: int(g.RecordSize),
			Threads: max(threads/atOnce, 1), Progress: func(bytes int64) { g.progress.Add(bytes) },
		}
		draft := output.DraftOptions{Replace: true, Size: options.Count * g.RecordSize, Memory: memory / int64(atOnce)}
		return output.Publish(disk.FS{}.Until(ctx), fmt.Sprintf("%s%06d", prefix, i), draft, func(w io.Writer) error {
			sum, err := gensort.Generate(ctx, w, options)
			g.addChecksum(sum)
			return err
		})
	})
}
