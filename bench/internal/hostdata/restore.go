package hostdata

import (
	"context"

	"github.com/dsort/dsort/internal/launch/call"
)

// Made remembers the calls that made what one agent's worker reads. It is not safe for concurrent use.
type Made struct {
	Store StoreClaim
	// Inputs has the generated inputs by their names.
	Inputs   map[string]GenerateRequest
	Prepared *PrepareRequest
}

// Restore repeats the calls for an agent that takes the place of a lost one. It generates the files again only if they
// are gone, as they are in a new pod.
func (m *Made) Restore(ctx context.Context, next call.Caller, lostFiles bool) error {
	if _, err := ClaimStore.Call(ctx, next, m.Store); err != nil || !lostFiles {
		return err
	}
	for _, request := range m.Inputs {
		request.Again = true
		if _, err := Generate.Call(ctx, next, request); err != nil {
			return err
		}
	}
	if m.Prepared == nil {
		return nil
	}
	_, err := Prepare.Call(ctx, next, *m.Prepared)
	return err
}
