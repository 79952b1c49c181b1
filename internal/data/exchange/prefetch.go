package exchange

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/measure/meter"
)

// PrefetchPlan decides how much a worker copies from its peers while the runs are being made. A copy is only a cache:
// if it is lost, the run is still with its holder.
type PrefetchPlan struct {
	// Input is what this worker reads in the first pass, and Output what it writes in the second.
	Input, Output int64
	// Incoming is the part of Output that comes from peers.
	Incoming int64
	// Memory is how many bytes of copies may stay in memory. Further copies go to the disks, as far as those have room
	// beyond the job's own DiskNeeds.
	Memory, DiskNeeds int64
}

const (
	// crossingWork is the CPU time of sending a byte and receiving one, as a multiple of that of sorting or merging it.
	crossingWork = 2
	// A pass that needs more than busyThreads of its threads' time is short of cores, since a thread is often half of
	// a core. That is reason enough for a copy in memory. A copy on disk needs threads that would be busy all the time.
	busyThreads = 0.4
	// A first pass that takes fullThreads of its threads' time has none left for copies.
	fullThreads = 0.8
)

// progress is how the first pass has gone so far.
type progress struct {
	seconds, cpuSeconds float64
	threads             int
	linkRate            float64
	// Bytes of input that were read, and of copies that were begun: in all, and on the disks.
	read, copied, copiedToDisk int64
}

// wantsCopy reports whether the second pass would be short of the link or of cores, with what is left to fetch.
// Copies beyond that would gain nothing, and cost fresh memory, or else a write and a read.
func (p PrefetchPlan) wantsCopy(now progress) bool {
	if now.read == 0 {
		return p.Input == 0 // until some input has been read, the disks' rate is unknown
	}
	left := float64(p.Incoming - now.copied)
	secondPass := now.seconds * float64(p.Output) / float64(now.read+now.copiedToDisk)
	if runstore.WorthCopying(left, now.linkRate, secondPass) > 0 {
		return true
	}
	moved := crossingWork * float64(now.copied)
	firstWork, secondWork := float64(p.Input)+moved, float64(p.Output)+crossingWork*left
	threads := float64(max(now.threads, 1))
	if secondWork <= firstWork || now.cpuSeconds > fullThreads*threads*now.seconds {
		return false
	}
	busy := secondWork * now.cpuSeconds / (float64(now.read) + moved) / secondPass / threads
	return busy > 1 || busy > busyThreads && now.copied < p.Memory
}

// prefetcher copies this worker's slices of the runs that its peers have finished. A nil prefetcher does nothing.
type prefetcher struct {
	PrefetchPlan
	exchange *Exchange
	begin    sync.Once
	done     chan struct{}
	// stopped ends when no more copies are to begin.
	stopped context.Context
	stop    context.CancelFunc

	mu        sync.Mutex
	changed   sync.Cond
	start     time.Time
	cpuBefore float64
	progress
	diskRoom int64
	offered  map[int]Holder
	waiting  map[WorkerID][]int // tasks
	active   map[WorkerID]int
}

func newPrefetcher(x *Exchange, plan PrefetchPlan) *prefetcher {
	p := &prefetcher{
		PrefetchPlan: plan, exchange: x, done: make(chan struct{}),
		// Other workers may have their runs on these disks too.
		diskRoom: (x.store.SpareBytes() - plan.DiskNeeds) / 2,
		offered:  map[int]Holder{}, waiting: map[WorkerID][]int{}, active: map[WorkerID]int{},
	}
	p.threads = x.store.Threads()
	p.changed.L = &p.mu
	p.stopped, p.stop = context.WithCancel(x.ctx)
	return p
}

// InputRead says that more bytes of input have been read. The first call marks the start of the first pass.
func (x *Exchange) InputRead(bytes int64) {
	if p := x.prefetch; p != nil {
		p.update(func() {
			p.read += bytes
			p.cpuSeconds = meter.ProcessCPU().Seconds() - p.cpuBefore
		})
	}
}

func (p *prefetcher) offer(holders map[int]Holder) {
	if p == nil || len(holders) == 0 {
		return
	}
	p.update(func() {
		for task, h := range holders {
			if h != (Holder{}) && h.Worker != p.exchange.self && p.offered[task] != h {
				p.offered[task] = h
				p.waiting[h.Worker] = append(p.waiting[h.Worker], task)
			}
		}
	})
}

// update calls change under the lock, and wakes the copiers. The first call starts the prefetcher.
func (p *prefetcher) update(change func()) {
	p.begin.Do(func() {
		p.start = time.Now()
		p.cpuBefore = meter.ProcessCPU().Seconds()
		p.exchange.running.Go(p.run)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

// finish stops new copies from starting. It waits for the copies that are going to the disks, because the merges need
// the memory of their buffers.
func (p *prefetcher) finish(ctx context.Context, m *meter.Meter) error {
	if p == nil {
		return nil
	}
	p.stop()
	p.begin.Do(func() { close(p.done) })
	return m.NetworkWait.Time(1, func() error {
		select {
		case <-p.done:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
}

// run measures the link, and then copies until it is stopped. It reports no failure: a merge fetches whatever was not
// copied, and meets the fault itself if that is still there.
func (p *prefetcher) run() {
	defer close(p.done)
	defer context.AfterFunc(p.stopped, func() { p.update(func() {}) })()
	// A copier's buffer is one request: a whole batch, where memory allows.
	size, count := p.exchange.store.CopyBuffers(batchBytes)
	memory, err := p.exchange.store.Buffers().Get(size * count)
	if err != nil {
		return
	}
	defer func() { _ = p.exchange.store.Buffers().Put(memory) }() // it cannot fail for what Get gave
	buffers := slices.Collect(slices.Chunk(memory, size))
	rate, err := p.exchange.probeLink(p.exchange.ctx, p.Incoming, buffers)
	if err != nil {
		return
	}
	p.update(func() { p.linkRate = rate })
	var copying sync.WaitGroup
	for _, buffer := range buffers {
		copying.Go(func() {
			for task, holder, ok := p.next(); ok; task, holder, ok = p.next() {
				p.copyTask(task, holder, buffer)
				p.update(func() { p.active[holder.Worker]-- })
			}
		})
	}
	copying.Wait()
}

// next waits until a copy is worth making, and picks a run of the peer that is least in use.
func (p *prefetcher) next() (task int, holder Holder, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; p.stopped.Err() == nil; p.changed.Wait() {
		p.seconds = time.Since(p.start).Seconds()
		if len(p.waiting) == 0 || !p.wantsCopy(p.progress) {
			continue
		}
		peers := slices.Collect(maps.Keys(p.waiting))
		chosen := slices.MinFunc(peers, func(a, b WorkerID) int { return p.active[a] - p.active[b] })
		task = p.waiting[chosen][0]
		p.waiting[chosen] = p.waiting[chosen][1:]
		if len(p.waiting[chosen]) == 0 {
			delete(p.waiting, chosen)
		}
		holder = p.offered[task]
		p.active[holder.Worker]++
		return task, holder, true
	}
	return 0, holder, false
}

// copyTask copies a task's runs. Once the second pass has begun, it does not wait for copies that are on their way into
// memory, or the link would stand idle while the slowest of them arrives.
func (p *prefetcher) copyTask(task int, holder Holder, buffer []byte) {
	x := p.exchange
	x.mu.Lock()
	copied := x.copies[task] != nil
	x.mu.Unlock()
	if copied {
		return
	}
	byTask, err := x.askHolders(x.ctx, x.own, map[int]Holder{task: holder})
	fetched, usable := newArrival(), newArrival()
	for _, s := range byTask[task] {
		s.pending = usable
		if err == nil {
			err = p.copyRun(s, buffer, fetched)
		}
	}
	if err == nil {
		x.change(func() { x.copies[task] = byTask[task] })
	}
	fetched.finish(err, true)
	x.running.Go(func() {
		<-fetched.done
		if fetched.err != nil {
			x.change(func() { delete(x.copies, task) })
		}
		usable.finish(fetched.err, true)
	})
	select {
	case <-usable.done:
	case <-p.stopped.Done():
	}
}

var errNoRoom = errors.New("no room for a copy")

// reserve finds room for a copy: in memory while that lasts.
func (p *prefetcher) reserve(size int64) (inMemory bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.copied-p.copiedToDisk+size <= p.Memory:
		inMemory = true
	case p.copiedToDisk+size <= p.diskRoom:
		p.copiedToDisk += size
	default:
		return false, errNoRoom
	}
	p.copied += size
	return inMemory, nil
}

// copyRun copies a source's slices with their CRCs, and points the source at the copy. A copy into memory is only
// started, and its transfers are added to fetched.
func (p *prefetcher) copyRun(s *source, buffer []byte, fetched *arrival) error {
	x := p.exchange
	// The copy starts at a page of the run, so that its offsets are aligned for direct I/O just as the run's are.
	start, end := disk.AlignDown(s.Bound(0)), s.Bound(x.own.Count)
	if s.Bound(0) == end {
		return nil
	}
	inMemory, err := p.reserve(disk.AlignUp(end - start))
	if err != nil {
		return err
	}
	f := x.newFetcher(x.ctx, 1, &x.running)
	original := *s
	s.skipped = start
	s.from = place{worker: x.self}
	if inMemory {
		if s.from.blob, s.memory, err = x.store.CopyInMemory(end - start); err == nil {
			f.ask(&original, start, end, s.memory, fetched)
		}
		return err
	}
	s.from.stripe = x.store.Stripe()
	s.from.blob, err = x.store.CopyToDisk(end-start, buffer, func(dst []byte, offset int64) error {
		piece := newArrival()
		f.ask(&original, start+offset, start+offset+int64(len(dst)), dst, piece)
		piece.finish(nil, true)
		<-piece.done // at the latest when the exchange closes
		return piece.err
	})
	return err
}
