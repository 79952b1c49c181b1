package runstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/netshuffle"
)

// Exchange brings a worker's merges their slices of all the job's runs, wherever those are.
type Exchange struct {
	store *Store
	node  *netshuffle.Node // nil without peers
	self  sched.WorkerID

	// ctx ends, and running is awaited, in Close.
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	own      Group // the partitions that are known to be merged here
	windows  *windows
	prefetch *prefetcher

	directory
	Traffic    Traffic
	probeBytes atomic.Int64
}

// NewExchange returns the exchange of one life of a worker. It must be closed before its store and its node.
func NewExchange(store *Store, node *netshuffle.Node, self sched.WorkerID) *Exchange {
	x := &Exchange{store: store, node: node, self: self, directory: newDirectory()}
	x.ctx, x.stop = context.WithCancel(context.Background())
	return x
}

// Plan is what an exchange can be told of a job in which each worker's partitions are fixed.
type Plan struct {
	Own      Group
	Windows  WindowPlan   // none if it is zero
	Prefetch PrefetchPlan // likewise
}

// Follow lets the exchange work ahead of the merges. It is called before any method but Close.
func (x *Exchange) Follow(plan Plan) {
	x.own = plan.Own
	if plan.Windows.Partitions > 0 {
		x.windows = newWindows(x, plan.Windows)
	}
	if plan.Prefetch.Incoming > 0 && x.node != nil {
		x.prefetch = newPrefetcher(x, plan.Prefetch)
	}
}

// Close stops all fetching. No Read may be under way.
func (x *Exchange) Close() error {
	x.stop()
	x.running.Wait()
	return x.DropWindows(context.Background())
}

// Stats returns the node's, less the bytes that only measured the link.
func (x *Exchange) Stats() netshuffle.Stats {
	stats := x.node.Stats()
	fetched, served := x.probeBytes.Load(), x.store.probeBytes.Load()
	stats.Bytes, stats.WireBytes = max(stats.Bytes-fetched, 0), max(stats.WireBytes-fetched, 0)
	stats.SentBytes, stats.SentWireBytes = max(stats.SentBytes-served, 0), max(stats.SentWireBytes-served, 0)
	return stats
}

// PeerError says that a peer could not be reached.
type PeerError struct{ Err error }

func (e *PeerError) Error() string { return e.Err.Error() }
func (e *PeerError) Unwrap() error { return e.Err }

// RunError says that a map task's run is damaged or gone.
type RunError struct {
	Task int
	Err  error
}

func (e *RunError) Error() string { return fmt.Sprintf("run %d is lost: %v", e.Task, e.Err) }
func (e *RunError) Unwrap() error { return e.Err }

// Request asks for a partition.
type Request struct {
	Partition int
	Attempt   sched.AttemptID
	// Memory covers the blocks in hand, and MergeOutputBytes for the caller. Windows bring their own.
	Memory int64
	Meter  *meter.Meter
	// Premerge merges some runs into one. It is called only if Memory cannot hold two blocks of
	// every run, and then on consecutive ones, so that equal keys keep their order.
	Premerge func(dst io.Writer, runs []record.Run) error
}

// Read calls merge with the partition's slices that are not empty, in the order of the input.
// They are valid during that call.
func (x *Exchange) Read(ctx context.Context, req Request, merge func(runs []record.Run) error) error {
	if err := x.prefetch.finish(ctx, req.Meter); err != nil {
		return err
	}
	group := Group{First: req.Partition, Count: 1}
	if x.own.has(req.Partition) {
		group = x.own
		if x.windows != nil {
			return x.windows.read(ctx, req, merge)
		}
	}
	var sources []*source
	err := req.Meter.NetworkWait.Time(1, func() (err error) {
		sources, err = x.locate(ctx, group)
		return err
	})
	if err != nil {
		return err
	}
	return x.mergeSlices(ctx, req, slicesOf(sources, req.Partition-group.First, 1), merge)
}

// mergeSlices takes extra passes if more slices must be read than the request has memory for.
func (x *Exchange) mergeSlices(ctx context.Context, req Request, list []slice, merge func([]record.Run) error) error {
	for _, s := range list {
		s.count(req.Meter)
		if s.pending == nil {
			continue
		}
		if err := s.pending.await(ctx, req.Meter); err != nil {
			return err
		}
	}
	fanIn, unread := FanIn(req.Memory, x.store.Format), 0
	for _, s := range list {
		if s.isUnread() {
			unread++
		}
	}
	for at := 0; unread > fanIn && len(list) > fanIn; at++ {
		if at >= len(list)-1 {
			at = 0
		}
		// Merge no more than it takes to get down to one last pass.
		end := min(at+min(fanIn, len(list)-fanIn+1), len(list))
		merged, err := x.premerge(ctx, req, list[at:end])
		if err != nil {
			return err
		}
		merged.count(req.Meter)
		list = slices.Replace(list, at, end, merged)
	}
	return x.stream(ctx, req, list, merge)
}

func (x *Exchange) premerge(ctx context.Context, req Request, list []slice) (slice, error) {
	w, err := x.store.NewWriter(req.Attempt, req.Meter, 0)
	if err != nil {
		return slice{}, err
	}
	err = x.stream(ctx, req, list, func(runs []record.Run) error { return req.Premerge(w, runs) })
	if err == nil {
		err = w.EndSlice()
	}
	merged := x.newSource(w.Run(), sched.Holder{Worker: x.self}, ownPass)
	return merged.slice(0, 1), errors.Join(err, w.Close())
}
