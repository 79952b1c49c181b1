package runstore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/netshuffle"
)

// Exchange is one worker's view of the job's runs, under one version of the roster.
type Exchange struct {
	Store   *Store
	Node    *netshuffle.Node // nil without peers
	Self    sched.WorkerID
	Peers   []string       // addresses, by worker
	Holders []sched.Holder // by map task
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
	// Memory covers the blocks in hand, and budget.MergeOutputBytes for the caller.
	Memory int64
	Meter  *meter.Meter
	// Premerge merges some runs into one. It is called only if Memory cannot hold two blocks of
	// every run, and then on consecutive ones, so that equal keys keep their order.
	Premerge func(dst io.Writer, runs []record.Run) error
}

// located is a slice and where it came from.
type located struct {
	Slice
	worker sched.WorkerID
	task   int // or ownPass
}

// ownPass is the task of a slice that the reducer has merged itself.
const ownPass = -1

func (l *located) lost(err error) error {
	if l.task == ownPass {
		return err
	}
	return &RunError{Task: l.task, Err: err}
}

// Read calls merge with the partition's slices that are not empty, in the order of their map tasks.
// They are valid during that call.
func (x *Exchange) Read(ctx context.Context, req Request, merge func(runs []record.Run) error) error {
	list, err := x.locate(ctx, req)
	if err != nil {
		return err
	}
	fanIn := mem.FanIn(req.Memory, x.Store.Format.Stride)
	for at := 0; len(list) > fanIn; at++ {
		if at >= len(list)-1 {
			at = 0
		}
		// Merge no more than it takes to get down to one last pass.
		end := min(at+min(fanIn, len(list)-fanIn+1), len(list))
		merged, err := x.premerge(ctx, req, list[at:end])
		if err != nil {
			return err
		}
		list = slices.Replace(list, at, end, located{merged, x.Self, ownPass})
	}
	return x.stream(ctx, req, list, merge)
}

func (x *Exchange) premerge(ctx context.Context, req Request, list []located) (slice Slice, err error) {
	w, err := x.Store.NewWriter(req.Attempt, req.Meter)
	if err != nil {
		return slice, err
	}
	if err = x.stream(ctx, req, list, func(runs []record.Run) error { return req.Premerge(w, runs) }); err == nil {
		slice, err = w.EndSlice()
	}
	return slice, cmp.Or(err, w.Close())
}

// indexCalls is how many peers are asked for their slices at once.
const indexCalls = 16

// locate asks every holder for its slices, and keeps those of the attempts that won.
func (x *Exchange) locate(ctx context.Context, req Request) ([]located, error) {
	holding := map[sched.WorkerID]bool{}
	for _, h := range x.Holders {
		holding[h.Worker] = true
	}
	// Map order is random, so that no worker is everyone's first source.
	workers := slices.Collect(maps.Keys(holding))
	var mu sync.Mutex
	byHolder := make(map[sched.Holder][]Slice, len(x.Holders))
	err := req.Meter.NetworkWait.Time(1, func() error {
		return parallel.Each(ctx, indexCalls, len(workers), func(_, i int) error {
			list, err := x.slicesAt(ctx, workers[i], req.Partition)
			mu.Lock()
			defer mu.Unlock()
			for _, slice := range list {
				h := sched.Holder{Worker: workers[i], Attempt: slice.Attempt}
				byHolder[h] = append(byHolder[h], slice)
			}
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	var list []located
	for task, h := range x.Holders {
		if len(byHolder[h]) == 0 {
			return nil, &RunError{Task: task, Err: fmt.Errorf("worker %d does not have it", h.Worker)}
		}
		for _, slice := range byHolder[h] {
			if slice.Bytes > 0 {
				list = append(list, located{slice, h.Worker, task})
			}
		}
	}
	return list, nil
}

func (x *Exchange) slicesAt(ctx context.Context, worker sched.WorkerID, partition int) ([]Slice, error) {
	if worker == x.Self {
		return x.Store.Slices(partition), nil
	}
	if x.Node == nil || worker < 0 || int(worker) >= len(x.Peers) {
		return nil, fmt.Errorf("the roster has no worker %d", worker)
	}
	index, err := x.Node.Index(ctx, x.Peers[worker], uint32(partition))
	if err != nil {
		return nil, &PeerError{err}
	}
	return ParseIndex(index)
}
