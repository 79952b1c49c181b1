package exchange

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/parallel"
)

// indexCalls is how many peers are asked for their runs at once.
const indexCalls = 16

// ownPass stands for the map task of a run that a merge has made for itself, in an extra pass.
const ownPass = -1

// WorkerID is a worker's number in the job, from 0.
type WorkerID int

// Holder says which worker has a map task's runs, and which attempt made them.
type Holder struct {
	Worker  WorkerID
	Attempt runstore.AttemptID
}

// source is the part of a run that belongs to one group of partitions, with the place where this worker gets it.
type source struct {
	runstore.Run
	holder Holder
	task   int
	remote bool // its holder is a peer
	// from is the run's own blob, or a copy of it in this worker's store. A copy lacks the first skipped bytes.
	from    place
	skipped int64
	memory  []byte            // if from is in this worker's memory
	kept    *runstore.KeptRun // if it is one of this worker's kept runs
	pending *arrival          // set for a copy, whose bytes may still be on their way
}

// place is a blob in some worker's store.
type place struct {
	worker WorkerID
	blob   runstore.BlobID
	stripe int64
}

func (x *Exchange) newSource(r runstore.Run, holder Holder, task int) *source {
	s := &source{Run: r, holder: holder, task: task, from: place{holder.Worker, r.Blob, r.Stripe}}
	s.remote = holder.Worker != x.self
	if !s.remote {
		s.memory, s.kept = x.store.InMemory(r.Blob)
	}
	return s
}

func (s *source) isCopy() bool { return s.from.blob != s.Blob }

// slice is a range of a run: one slice, or several that lie side by side.
type slice struct {
	*source
	start, end int64
	held       []byte // its bytes, if they are in memory
}

// isUnread reports whether the slice must come from a disk or a peer.
func (s slice) isUnread() bool { return s.held == nil && s.kept == nil }

// slice returns count neighbouring slices as one range. The group's first partition is number 0.
func (s *source) slice(first, count int) slice {
	part := slice{source: s, start: s.Bound(first), end: s.Bound(first + count)}
	if s.memory != nil && part.start < part.end {
		part.held = s.memory[part.start-s.skipped : part.end-s.skipped]
	}
	return part
}

// slicesOf returns that range of each source, and leaves out the empty ones.
func slicesOf(sources []*source, first, count int) []slice {
	list := make([]slice, 0, len(sources))
	for _, s := range sources {
		if part := s.slice(first, count); part.start < part.end {
			list = append(list, part)
		}
	}
	return list
}

// directory is what a worker knows of where the runs are.
type directory struct {
	mu      sync.Mutex
	peers   []string          // addresses, by worker
	holders map[int]Holder    // by map task
	copies  map[int][]*source // by map task
	// ownSources caches the sources of this worker's own group. It is nil if one of them may have changed.
	ownSources []*source
	changes    int

	// ownRuns has the holders' answers about this worker's own group. asking guards it, and is held while peers are
	// asked, so that many merges do not all ask the same question. It is not mu, so placing and finding runs goes on.
	asking  *semaphore.Weighted
	ownRuns map[Holder][]runstore.Run
}

func newDirectory() directory {
	return directory{
		holders: map[int]Holder{}, copies: map[int][]*source{},
		asking: semaphore.NewWeighted(1), ownRuns: map[Holder][]runstore.Run{},
	}
}

// change calls edit under the lock, and empties the cache ownSources.
func (d *directory) change(edit func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	edit()
	d.ownSources = nil
	d.changes++
}

// SetPeers gives the workers' addresses, by worker. An absent worker has the empty address.
func (x *Exchange) SetPeers(addresses []string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.peers = addresses
}

// SetHolders says who has the runs of some map tasks; the others stay as they were. The zero Holder
// stands for a run that is lost. Every task has its holder before the first call of Read.
func (x *Exchange) SetHolders(holders map[int]Holder) {
	x.change(func() { maps.Copy(x.holders, holders) })
	x.prefetch.offer(holders)
}

// address returns where a peer listens, or a PeerError if it is absent.
func (x *Exchange) address(worker WorkerID) (string, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.network == nil || worker < 0 || int(worker) >= len(x.peers) || x.peers[worker] == "" {
		return "", &PeerError{fmt.Errorf("worker %d is absent", worker)}
	}
	return x.peers[worker], nil
}

// Peers returns the addresses that SetPeers last gave. The caller must not change them.
func (x *Exchange) Peers() []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.peers
}

// locate returns a source for every run, in the order of the input. It asks the holders, except about runs of which
// this worker has a copy.
func (x *Exchange) locate(ctx context.Context, group runstore.Group) ([]*source, error) {
	x.mu.Lock()
	if sources := x.ownSources; sources != nil && group == x.own {
		x.mu.Unlock()
		return sources, nil
	}
	wanted := maps.Clone(x.holders)
	byTask := map[int][]*source{}
	changes := x.changes
	if group == x.own {
		maps.Copy(byTask, x.copies)
	}
	x.mu.Unlock()

	maps.DeleteFunc(wanted, func(task int, _ Holder) bool { return byTask[task] != nil })
	found, err := x.askHolders(ctx, group, wanted)
	if err != nil {
		return nil, err
	}
	maps.Copy(byTask, found)
	sources := []*source{}
	for _, task := range slices.Sorted(maps.Keys(byTask)) {
		sources = append(sources, byTask[task]...)
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	if group == x.own && changes == x.changes {
		x.ownSources = sources
	}
	return sources, nil
}

// askHolders returns the sources of some tasks. Each worker is asked once, for all its runs.
func (x *Exchange) askHolders(
	ctx context.Context, group runstore.Group, holders map[int]Holder,
) (map[int][]*source, error) {
	known := map[Holder][]runstore.Run{}
	if group == x.own {
		if err := x.asking.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer x.asking.Release(1)
		known = x.ownRuns
	}
	unknown := map[WorkerID]bool{}
	for task, h := range holders {
		if h == (Holder{}) {
			return nil, &PeerError{fmt.Errorf("no worker has run %d", task)}
		}
		if known[h] == nil {
			unknown[h.Worker] = true
		}
	}
	// Map order is random, so that no worker is everyone's first source.
	workers := slices.Collect(maps.Keys(unknown))
	answers := make([][]runstore.Run, len(workers))
	err := parallel.Each(ctx, indexCalls, len(workers), func(_, i int) (err error) {
		answers[i], err = x.runsAt(ctx, workers[i], group)
		return err
	})
	fresh := map[Holder][]runstore.Run{}
	for i, runs := range answers {
		for _, r := range runs {
			h := Holder{Worker: workers[i], Attempt: r.Attempt}
			fresh[h] = append(fresh[h], r)
		}
	}
	maps.Copy(known, fresh)
	if err != nil {
		return nil, err
	}
	byTask := make(map[int][]*source, len(holders))
	for task, h := range holders {
		if known[h] == nil {
			return nil, x.lost(&source{holder: h, task: task}, fmt.Errorf("worker %d does not have it", h.Worker))
		}
		for _, r := range known[h] {
			byTask[task] = append(byTask[task], x.newSource(r, h, task))
		}
	}
	return byTask, nil
}

func (x *Exchange) runsAt(ctx context.Context, worker WorkerID, group runstore.Group) ([]runstore.Run, error) {
	if worker == x.self {
		return x.store.RunsWithin(group), nil
	}
	address, err := x.address(worker)
	if err != nil {
		return nil, err
	}
	index, err := x.network.Index(ctx, address, group.Number())
	if err != nil {
		return nil, &PeerError{err}
	}
	return runstore.ParseIndex(index)
}

// lost returns the error for a source whose bytes are damaged or gone. The error's type says what is to blame.
func (x *Exchange) lost(s *source, err error) error {
	if s.task == ownPass {
		return err
	}
	if s.isCopy() {
		// Whatever damaged this copy may have damaged the others, so the next attempt goes to the holders.
		x.change(func() { clear(x.copies) })
		return fmt.Errorf("the copy of run %d is lost: %w", s.task, err)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.holders[s.task] != s.holder { // the master already knows of the loss
		return &PeerError{err}
	}
	return &RunError{Task: s.task, Err: err}
}
