package runstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
	"github.com/dsort/dsort/netshuffle"
)

const (
	// readsPerDisk keeps a device's queue from running dry.
	readsPerDisk = 4
	// callsPerPeer hides the round trip between one request's reply and the next request.
	callsPerPeer = 2
	// batchBytes ends a batch, since none of its buffers can be used until all have arrived.
	batchBytes = 1 << 20
)

// source fills buffers from one worker, in the order asked. It has goroutines only while it has
// requests, of which there are at most two per slice.
type source struct {
	ctx      context.Context
	exchange *Exchange
	worker   sched.WorkerID
	meter    *meter.Meter
	running  *sync.WaitGroup

	mu     sync.Mutex
	queue  []*buffer
	active int
}

func (s *source) local() bool { return s.worker == s.exchange.Self }

func (s *source) waitTimer() *meter.Timer {
	if s.local() {
		return &s.meter.ReadWait
	}
	return &s.meter.NetworkWait
}

func (s *source) enqueue(b *buffer) {
	most := callsPerPeer
	if s.local() {
		most = readsPerDisk * s.exchange.Store.Disks()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, b)
	if s.active < most {
		s.active++
		s.running.Go(s.drain)
	}
}

func (s *source) drain() {
	var space [netshuffle.MaxBatch]*buffer
	for batch := s.take(space[:0]); len(batch) > 0; batch = s.take(space[:0]) {
		err := context.Cause(s.ctx)
		switch {
		case err != nil:
		case s.local():
			err = s.read(batch[0])
		default:
			err = s.fetch(batch)
		}
		for _, b := range batch {
			b.done <- err
		}
	}
}

// take moves the next requests into batch. If there are none, the calling goroutine must end.
func (s *source) take(batch []*buffer) []*buffer {
	s.mu.Lock()
	defer s.mu.Unlock()
	for bytes := 0; len(s.queue) > 0 && len(batch) < cap(batch) && bytes < batchBytes; {
		bytes += s.queue[0].length
		batch, s.queue = append(batch, s.queue[0]), s.queue[1:]
		if s.local() {
			break
		}
	}
	if len(batch) == 0 {
		s.active--
	}
	return batch
}

func (s *source) read(b *buffer) error {
	// The padding comes too, for the sake of direct I/O.
	if err := s.exchange.Store.ReadAt(b.cursor.Blob, b.bytes[:storage.AlignUp(b.length)], b.offset); err != nil {
		return b.cursor.lost(err)
	}
	s.meter.ReadBytes.Add(int64(b.length))
	return nil
}

func (s *source) fetch(batch []*buffer) error {
	ranges, into := make([]netshuffle.Range, len(batch)), make([][]byte, len(batch))
	var bytes int64
	for i, b := range batch {
		ranges[i], into[i] = netshuffle.Range{Blob: b.cursor.Blob, Offset: b.offset, Length: b.length}, b.bytes
		bytes += int64(b.length)
	}
	address, err := s.exchange.address(s.worker)
	if err != nil {
		return err
	}
	err = s.exchange.Node.Fetch(s.ctx, address, ranges, into)
	if err == nil {
		s.meter.NetworkBytes.Add(bytes)
		s.meter.LastFetch.Store(new(time.Now()))
		return nil
	}
	if unserved, ok := errors.AsType[*netshuffle.StoreError](err); ok {
		if i := slices.IndexFunc(ranges, func(r netshuffle.Range) bool { return r.Blob == unserved.Blob }); i >= 0 {
			return batch[i].cursor.lost(err)
		}
	}
	return &PeerError{err}
}
