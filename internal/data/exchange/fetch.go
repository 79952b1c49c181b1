package exchange

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// callsPerPeer hides the round trip between one request's reply and the next request.
	callsPerPeer = 2
	// batchBytes bounds a batch, since none of its ranges can be used until all of them have arrived.
	batchBytes = 1 << 20
)

// pagesFor returns the memory that it takes to read a range: the whole pages that it lies in.
func pagesFor(start, end int64) int64 { return disk.AlignUp(end) - disk.AlignDown(start) }

// arrival waits for a set of transfers, and keeps their first error.
type arrival struct {
	done chan struct{}

	mu       sync.Mutex
	awaited  int
	err      error
	fromPeer bool // the last transfer to finish came from a peer
}

// newArrival returns an arrival that its creator must finish once, after adding all the transfers. That keeps it from
// being done too early.
func newArrival() *arrival { return &arrival{done: make(chan struct{}), awaited: 1} }

func (a *arrival) add() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.awaited++
}

func (a *arrival) finish(err error, fromPeer bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err == nil {
		a.err = err
		a.fromPeer = fromPeer
	}
	a.awaited--
	if a.awaited == 0 {
		close(a.done)
	}
}

func (a *arrival) failure() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.err
}

// await waits for all the transfers. It counts the time as a wait for the disk or for the network, whichever finished
// last.
func (a *arrival) await(ctx context.Context, m *meter.Meter) error {
	select {
	case <-a.done:
		return a.err
	default:
	}
	start := time.Now()
	select {
	case <-a.done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if a.fromPeer {
		m.NetworkWait.Add(time.Since(start))
	} else {
		m.ReadWait.Add(time.Since(start))
	}
	return a.err
}

// transfer is one read from a disk, here or at a peer.
type transfer struct {
	runstore.Range
	source  *source
	pages   []byte
	arrival *arrival
}

// fetcher carries out the transfers from each peer, and from each of this worker's devices, in the order of their
// requests. It has goroutines only while it has transfers. Its queues are bounded, because the caller must have a
// buffer for each transfer.
type fetcher struct {
	ctx      context.Context
	exchange *Exchange
	threads  int // that it keeps supplied
	calls    int // at once to each peer
	running  *sync.WaitGroup

	mu     sync.Mutex
	queues map[supplier]*queue
}

// supplier is a peer, or one of this worker's devices.
type supplier struct {
	worker WorkerID
	device disk.Device
}

type queue struct {
	supplier
	transfers []transfer
	active    int
}

// newFetcher returns a fetcher that can keep the given number of threads supplied.
func (x *Exchange) newFetcher(ctx context.Context, threads int, running *sync.WaitGroup) *fetcher {
	x.mu.Lock()
	defer x.mu.Unlock()
	disks := x.store.Disks()
	networks := 1
	if int(x.self) < len(x.peers) {
		networks += strings.Count(x.peers[x.self], ",") // a worker has one address on each network
	}
	return &fetcher{
		ctx: ctx, exchange: x, running: running, queues: map[supplier]*queue{}, threads: threads,
		calls: max(callsPerPeer*networks, callsPerPeer*max(threads, 2*disks)/max(len(x.peers)-1, 1)),
	}
}

// ask starts to read a range of a run into pages, and returns the part of pages that will hold its bytes.
func (f *fetcher) ask(s *source, start, end int64, pages []byte, a *arrival) []byte {
	bytes := pages[start%disk.Align:][:end-start]
	start -= s.skipped
	end -= s.skipped
	f.mu.Lock()
	defer f.mu.Unlock()
	for at := start; at < end; {
		cut := min(end, disk.AlignDown(at)+MaxRange)
		if stripe := s.from.stripe; stripe > 0 {
			cut = min(cut, (at/stripe+1)*stripe)
		}
		a.add()
		f.enqueue(transfer{
			Range:  runstore.Range{Blob: s.from.blob, Offset: at, Length: int(cut - at)},
			source: s, pages: pages[disk.AlignDown(at)-disk.AlignDown(start):], arrival: a,
		})
		at = cut
	}
	return bytes
}

// enqueue must be called with the lock held.
func (f *fetcher) enqueue(t transfer) {
	from := supplier{worker: t.source.from.worker}
	if from.worker == f.exchange.self {
		from.device = f.exchange.store.DeviceOf(t.Range)
	}
	q := f.queues[from]
	if q == nil {
		q = &queue{supplier: from}
		f.queues[from] = q
	}
	q.transfers = append(q.transfers, t)
	f.widen(q)
}

// widen starts another goroutine for a queue, if its supplier can take more at once. The lock must be held.
func (f *fetcher) widen(q *queue) {
	most := f.calls
	if store := f.exchange.store; q.worker == f.exchange.self {
		most = max(store.ReadDepth(q.device), f.threads/store.Disks()) // copying from the page cache takes cores
	}
	if q.active < most && len(q.transfers) > 0 {
		q.active++
		f.running.Go(func() { f.drain(q) })
	}
}

func (f *fetcher) drain(q *queue) {
	parallel.GrowStack()
	x := f.exchange
	fromPeer := q.worker != x.self
	for batch := f.take(q, fromPeer); len(batch) > 0; batch = f.take(q, fromPeer) {
		first := batch[0]
		err := first.arrival.failure()
		switch {
		case err != nil:
		case f.ctx.Err() != nil:
			err = context.Cause(f.ctx)
		case fromPeer:
			err = x.fetch(f.ctx, q.worker, batch)
		default:
			if err = x.store.Read(first.Range, first.pages); err != nil {
				err = x.lost(first.source, err)
			}
		}
		for _, t := range batch {
			t.arrival.finish(err, fromPeer)
		}
	}
}

// take returns the next transfer or, for a peer, the next few. If there is none, the calling goroutine must end.
func (f *fetcher) take(q *queue, fromPeer bool) []transfer {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(q.transfers) == 0 {
		q.active--
		return nil
	}
	n := 1
	bytes := q.transfers[0].Length
	if fromPeer && q.transfers[0].arrival.failure() == nil {
		for ; n < min(len(q.transfers), MaxBatch) && bytes < batchBytes; n++ {
			bytes += q.transfers[n].Length
		}
	}
	batch := q.transfers[:n:n]
	q.transfers = q.transfers[n:]
	f.widen(q)
	return batch
}

func (x *Exchange) fetch(ctx context.Context, worker WorkerID, batch []transfer) error {
	address, err := x.address(worker)
	if err != nil {
		return err
	}
	ranges := make([]runstore.Range, len(batch))
	into := make([][]byte, len(batch))
	var bytes int64
	for i, t := range batch {
		ranges[i] = t.Range
		into[i] = t.pages[t.Offset%disk.Align:]
		bytes += int64(t.Length)
	}
	err = x.Traffic.during(worker, bytes, func() error { return x.network.Fetch(ctx, address, ranges, into) })
	if err == nil {
		return nil
	}
	if unserved, ok := errors.AsType[*UnservedError](err); ok {
		if i := slices.IndexFunc(batch, func(t transfer) bool { return t.Blob == unserved.Blob }); i >= 0 {
			return x.lost(batch[i].source, err)
		}
	}
	return &PeerError{err}
}
