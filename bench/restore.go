package bench

import (
	"context"

	"github.com/dsort/dsort/internal/launch"
)

// madeFiles is the calls that have made what an agent's worker reads. Only calls to that agent touch it.
type madeFiles struct {
	inputs   map[inputID]generateRequest
	prepared *prepareRequest
	store    storeClaim
}

// restore makes it all again for a successor that has found it gone, as one in a new pod does.
func (m *madeFiles) restore(ctx context.Context, next *launch.Agent, lostFiles bool) error {
	if _, err := claimStoreMethod.Call(ctx, next, m.store); err != nil || !lostFiles {
		return err
	}
	for _, request := range m.inputs {
		request.Again = true
		if _, err := generateMethod.Call(ctx, next, request); err != nil {
			return err
		}
	}
	if m.prepared == nil {
		return nil
	}
	_, err := prepareMethod.Call(ctx, next, *m.prepared)
	return err
}
