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

// Exchange is the view that one life of a worker has of the job's runs.
type Exchange struct {
	Store *Store
	Node  *netshuffle.Node // nil without peers
	Self  sched.WorkerID

	mu      sync.Mutex
	peers   []string             // addresses, by worker
	holders map[int]sched.Holder // by map task
}

// SetPeers gives the workers' addresses. One that is absent has none.
func (x *Exchange) SetPeers(addresses []string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.peers = addresses
}

// SetHolders says who has the runs of some map tasks; the others stay as they were. The zero Holder
// stands for a run that is lost. Every task has its holder before the first call of Read.
func (x *Exchange) SetHolders(holders map[int]sched.Holder) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.holders == nil {
		x.holders = map[int]sched.Holder{}
	}
	maps.Copy(x.holders, holders)
}

// address returns where a peer listens, or a PeerError if it is absent.
func (x *Exchange) address(worker sched.WorkerID) (string, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.Node == nil || worker < 0 || int(worker) >= len(x.peers) || x.peers[worker] == "" {
		return "", &PeerError{fmt.Errorf("worker %d is absent", worker)}
	}
	return x.peers[worker], nil
}

// allHolders returns the holder of every map task, or a PeerError while one is lost.
func (x *Exchange) allHolders() ([]sched.Holder, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	all := make([]sched.Holder, len(x.holders))
	for task := range all {
		all[task] = x.holders[task]
		if all[task] == (sched.Holder{}) {
			return nil, &PeerError{fmt.Errorf("no worker has run %d", task)}
		}
	}
	return all, nil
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
	holders, err := x.allHolders()
	if err != nil {
		return nil, err
	}
	holding := map[sched.WorkerID]bool{}
	for _, h := range holders {
		holding[h.Worker] = true
	}
	// Map order is random, so that no worker is everyone's first source.
	workers := slices.Collect(maps.Keys(holding))
	var mu sync.Mutex
	byHolder := make(map[sched.Holder][]Slice, len(holders))
	err = req.Meter.NetworkWait.Time(1, func() error {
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
	for task, h := range holders {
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
	address, err := x.address(worker)
	if err != nil {
		return nil, err
	}
	index, err := x.Node.Index(ctx, address, uint32(partition))
	if err != nil {
		return nil, &PeerError{err}
	}
	return ParseIndex(index)
}
