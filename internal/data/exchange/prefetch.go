package exchange

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/meter"
)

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

// MeasureLink starts to measure the link, if the plan may copy slices. The first pass would start that too, but would
// take the cores that it needs.
func (x *Exchange) MeasureLink() {
	if p := x.prefetch; p != nil {
		p.update(func() {})
	}
}

// InputRead says that more bytes of input have been read. The first call marks the start of the first pass.
func (x *Exchange) InputRead(bytes int64) {
	if p := x.prefetch; p != nil {
		p.update(func() {
			if p.start.IsZero() {
				p.start = time.Now()
				p.cpuBefore = meter.ProcessCPU().Seconds()
			}
			p.read += bytes
			p.cpuSeconds = meter.ProcessCPU().Seconds() - p.cpuBefore
		})
	}
}

// YieldToCopies holds back the next read of input while the copies are behind, for at most half as long as that takes.
func (x *Exchange) YieldToCopies(ctx context.Context, bytes int64) {
	p := x.prefetch
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.isBehind(p.progress) {
		return
	}
	readTime := time.Duration(p.secondPass(p.progress) * float64(bytes) / float64(p.Output) * float64(time.Second))
	ctx, cancel := context.WithTimeout(ctx, readTime/2)
	defer cancel()
	defer context.AfterFunc(ctx, func() { p.update(func() {}) })()
	for ctx.Err() == nil && len(p.waiting) > 0 && p.isBehind(p.progress) {
		p.changed.Wait()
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
	p.begin.Do(func() { p.exchange.running.Go(p.run) })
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
	// Copies into memory cost little, so the first of them can measure the link in place of a probe.
	if p.Memory < p.Incoming/measuringShare && p.measureLink(buffers) != nil {
		return
	}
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

// measureLink probes the link. The first probe shares its time with handshakes and with the sampling, so on a fast link
// it may read half of the rate. Each needless copy would then cost a write and a read, so a probe that calls for copies
// is repeated, unless it has lasted long enough to be trusted.
func (p *prefetcher) measureLink(buffers [][]byte) error {
	for probes := range maxProbes {
		reading, err := p.exchange.probeLink(p.exchange.ctx, p.Incoming, buffers)
		if err != nil {
			return err
		}
		rate := reading.Rate()
		if probes == 0 {
			rate = likelyRate(reading, p.threads)
		}
		p.update(func() { p.linkRate = max(p.linkRate, rate) })
		if reading.Time > trustedProbe || probes+1 == maxProbes || !p.awaitWish() {
			break
		}
	}
	return nil
}

// awaitWish waits until a copy seems worth making. It returns false if the first pass ends before that.
func (p *prefetcher) awaitWish() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; p.stopped.Err() == nil; p.changed.Wait() {
		if p.hasWish() {
			return true
		}
	}
	return false
}

// hasWish reports whether a peer has a run to copy, and the plan wants that. The caller holds the lock.
func (p *prefetcher) hasWish() bool {
	p.seconds = time.Since(p.start).Seconds()
	p.linkRate = max(p.linkRate, p.exchange.Traffic.rate())
	return len(p.waiting) > 0 && p.wantsCopy(p.progress)
}

// next waits until a copy is worth making, and picks a run of the peer that is least in use.
func (p *prefetcher) next() (task int, holder Holder, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; p.stopped.Err() == nil; p.changed.Wait() {
		if !p.hasWish() {
			continue
		}
		peers := slices.Collect(maps.Keys(p.waiting))
		chosen := slices.MinFunc(peers, func(a, b WorkerID) int { return p.active[a] - p.active[b] })
		if p.copied < p.Memory && p.active[chosen] >= p.copiesEach() {
			continue
		}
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

// copiesEach returns how many copies into memory may be under way from one peer.
func (p *prefetcher) copiesEach() int {
	return max(fewCopies/max(len(p.exchange.Peers())-1, 1), 1)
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
	threads := 1
	if inMemory { // there are few such copies at once, so each must be able to fill the link
		threads = x.store.Threads()
	}
	f := x.newFetcher(x.ctx, threads, &x.running)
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
