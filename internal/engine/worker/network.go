package worker

import (
	"context"
	"errors"

	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/netshuffle"
)

// servedStore lets a netshuffle node serve a store of runs.
type servedStore struct{ *runstore.Store }

func (s servedStore) Open(r netshuffle.Range) (netshuffle.Extent, error) {
	e, err := s.Store.Open(runstore.Range{Blob: runstore.BlobID(r.Blob), Offset: r.Offset, Length: r.Length})
	return netshuffle.Extent{Bytes: e.Bytes, File: e.File, Reader: e.Reader, Offset: e.Offset, Raw: e.Raw}, err
}

// nodeNetwork lets an exchange fetch through a netshuffle node.
type nodeNetwork struct{ *netshuffle.Node }

func (n nodeNetwork) Fetch(ctx context.Context, peer string, ranges []runstore.Range, into [][]byte) error {
	converted := make([]netshuffle.Range, 0, exchange.MaxBatch) // a constant capacity keeps it on the stack
	for _, r := range ranges {
		converted = append(converted, netshuffle.Range{
			Blob: netshuffle.BlobID(r.Blob), Offset: r.Offset, Length: r.Length,
		})
	}
	err := n.Node.Fetch(ctx, peer, converted, into)
	if unserved, ok := errors.AsType[*netshuffle.StoreError](err); ok {
		return &exchange.UnservedError{Blob: runstore.BlobID(unserved.Blob), Err: err}
	}
	return err
}

// network returns nil for a worker without peers.
func (in *incarnation) network() exchange.Network {
	if in.node == nil {
		return nil
	}
	return nodeNetwork{in.node}
}

func holdersForExchange(holders map[int]sched.Holder) map[int]exchange.Holder {
	converted := make(map[int]exchange.Holder, len(holders))
	for task, h := range holders {
		converted[task] = exchange.Holder{Worker: exchange.WorkerID(h.Worker), Attempt: runstore.AttemptID(h.Attempt)}
	}
	return converted
}
