package generation

import (
	"context"
	"errors"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/data/output"
)

// prefixes returns each of the directories by itself, if they are in a store.
func prefixes(d *output.Dirs) (each []*output.Dirs) {
	for i := 0; i < len(d.Paths) && d.InStore(); i++ {
		one := *d
		one.Paths = d.Paths[i : i+1]
		each = append(each, &one)
	}
	return each
}

// holdPrefixes claims the prefixes, or checks the claims that the agent has. A part replaces whatever has its key,
// since a lost agent may have written it, so only a claim keeps two jobs from mixing their parts.
func (a *Agent) holdPrefixes(d *output.Dirs) error {
	for i, prefix := range prefixes(d) {
		if i < len(a.claims) {
			if err := a.claims[i].Check(d.FS.Store()); err != nil {
				return err
			}
			continue
		}
		claim, err := prefix.ClaimInStore()
		if err != nil {
			return err
		}
		a.claims = append(a.claims, claim)
	}
	return nil
}

// abortUploads aborts the uploads of parts that killed processes have left.
func abortUploads(d *output.Dirs) (err error) {
	for _, prefix := range prefixes(d) {
		err = errors.Join(err, prefix.AbortUploads())
	}
	return err
}

// Close gives up the agent's claims on prefixes.
func (a *Agent) Close() {
	store := disk.FS{StallTimeout: objects.CleanUpTimeout}.Until(context.Background()).Store()
	for _, claim := range a.claims {
		_ = claim.Release(store) // a claim that is left behind times out
	}
	a.claims = nil
}
