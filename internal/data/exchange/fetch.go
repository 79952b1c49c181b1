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
)

const (
	// readsPerDisk keeps each device's queue from running dry, even if consecutive reads go to the same device.
	readsPerDisk = 8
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

// fetcher carries out the transfers from each worker in the order of their requests. It has goroutines only while it
// has transfers. Its queues are bounded, because the caller must have a buffer for each transfer.
type fetcher struct {
	ctx      context.Context
	exchange *Exchange
	// The most transfers at once: reads from this worker's disks, and calls to each peer.
	reads, calls int
	running      *sync.WaitGroup

	mu     sync.Mutex
	queues map[WorkerID]*queue
}

type queue struct {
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
		ctx: ctx, exchange: x, running: running, queues: map[WorkerID]*queue{},
		reads: max(readsPerDisk*disks, threads),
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
	q := f.queues[s.from.worker]
	most := f.calls
	if q == nil {
		q = &queue{}
		f.queues[s.from.worker] = q
	}
	if s.from.worker == f.exchange.self {
		most = f.reads
	}
	for at := start; at < end; {
		cut := min(end, disk.AlignDown(at)+MaxRange)
		if stripe := s.from.stripe; stripe > 0 {
			cut = min(cut, (at/stripe+1)*stripe)
		}
		a.add()
		q.transfers = append(q.transfers, transfer{
			Range:  runstore.Range{Blob: s.from.blob, Offset: at, Length: int(cut - at)},
			source: s, pages: pages[disk.AlignDown(at)-disk.AlignDown(start):], arrival: a,
		})
		at = cut
		if q.active < most {
			q.active++
			f.running.Go(func() { f.drain(s.from.worker, q) })
		}
	}
	return bytes
}

func (f *fetcher) drain(worker WorkerID, q *queue) {
	x := f.exchange
	fromPeer := worker != x.self
	for batch := f.take(q, fromPeer); len(batch) > 0; batch = f.take(q, fromPeer) {
		first := batch[0]
		err := first.arrival.failure()
		switch {
		case err != nil:
		case f.ctx.Err() != nil:
			err = context.Cause(f.ctx)
		case fromPeer:
			err = x.fetch(f.ctx, worker, batch)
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
