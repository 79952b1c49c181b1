package netshuffle

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/netshuffle/internal/codec/codectest"
)

// directStore serves a testStore's file as a Reader that, like direct I/O, takes only whole pages.
type directStore struct {
	*testStore
	onRead func(offset int64)

	mu    sync.Mutex
	opens int
	reads []int
}

func (s *directStore) Open(r Range) (Extent, error) {
	extent, err := s.testStore.Open(r)
	if extent.File != nil {
		extent.File, extent.Reader = nil, s
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opens++
	return extent, err
}

func (s *directStore) ReadAt(p []byte, offset int64) (int, error) {
	if (reflect.ValueOf(p).Pointer()|uintptr(len(p))|uintptr(offset))%pageSize != 0 {
		return 0, errors.New("not aligned")
	}
	if s.onRead != nil {
		s.onRead(offset)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads = append(s.reads, len(p))
	return s.file.ReadAt(p, offset)
}

func TestAReaderServesAnyRangesInWholePages(t *testing.T) {
	store := &directStore{testStore: newStore(t, codectest.Run(t, gensort.ASCII, 40))}
	eachTransport(t, func(t *testing.T, transport Transport) {
		random := rand.New(rand.NewPCG(1, 1))
		for _, memory := range []int64{minMemory, 64e6} {
			for _, compression := range []Compression{None, S2} {
				options := Options{Transport: transport, Compression: compression, Store: store, Memory: memory}
				sender, receiver, address := pair(t, options)
				ranges := []Range{store.whole(onDisk)}
				for len(ranges) < MaxBatch {
					length := random.IntN(1 << random.IntN(20))
					offset := random.Int64N(int64(len(store.data) - length))
					ranges = append(ranges, Range{inMemory + BlobID(random.IntN(2)), offset, length})
				}
				must(t, store.check(t.Context(), receiver, address, ranges...))
				must(t, sender.Close())
				if sent, held := sender.Stats().SendfileBytes, len(sender.reading); sent != 0 || held != 0 {
					t.Errorf("%d bytes went by sendfile, and %d buffers are still held", sent, held)
				}
			}
		}
	})
}

func TestAReaderThatEndsEarlySparesTheLink(t *testing.T) {
	store := &directStore{testStore: newStore(t, make([]byte, 3<<20))}
	must(t, store.file.Truncate(2_000_000))
	_, receiver, address := pair(t, Options{Transport: TCP, Store: store})
	wantMessage(t, store.check(t.Context(), receiver, address, store.whole(onDisk)), "blob 2", "no byte 2000000")
	if links := len(receiver.pool.idle); links != 1 {
		t.Errorf("%d links are left", links)
	}
}

// The throttle is at its least here, as on a congested link.
func TestRequestsAndReadsStayLargeWithManyPeers(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789abcdef"), 2<<20/16)
	eachTransport(t, func(t *testing.T, transport Transport) {
		store := &directStore{testStore: newStore(t, data)}
		_, receiver, address := pair(t, Options{
			Transport: transport, Compression: None, Store: store, Peers: 511, Threads: 128, Memory: 1 << 30,
		})
		must(t, store.check(t.Context(), receiver, address, store.whole(onDisk)))
		requests := receiver.Stats().Requests
		if requests != 1 || store.opens != 1 || !slices.Equal(store.reads, []int{1 << 20, 1 << 20}) {
			t.Errorf("%d requests made %d opens and reads of %d", requests, store.opens, store.reads)
		}
	})
}

// Nothing can be sent until the second read has begun, so a sender that read only between sends would time out.
func TestTheNextReadOverlapsTheSend(t *testing.T) {
	store, path := &directStore{testStore: newStore(t, make([]byte, 2*readSize))}, new(relay)
	store.onRead = func(offset int64) {
		if offset == 0 {
			path.stall.Lock()
		} else {
			path.stall.Unlock()
		}
	}
	_, receiver, address := pair(t, Options{Transport: TCP, Store: store})
	must(t, store.check(t.Context(), receiver, path.start(t, TCP, address), store.whole(onDisk)))
	must(t, receiver.Close())
}

// The disk serves one read at a time, and the whole reply takes it several timeouts.
func TestASlowDiskDoesNotMakeItsNodeSilent(t *testing.T) {
	const timeout = 600 * time.Millisecond
	for name, c := range map[string]struct {
		ranges, length int
		compression    Compression
	}{"small ranges": {12, 64 << 10, None}, "frames that shrink to nothing": {12, readSize, Zstd}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var disk sync.Mutex
			store := &directStore{testStore: newStore(t, make([]byte, readSize)), onRead: func(int64) {
				disk.Lock()
				defer disk.Unlock()
				time.Sleep(timeout / 6)
			}}
			options := Options{Transport: TLS, Compression: c.compression, Store: store, IdleTimeout: timeout}
			_, receiver, address := pair(t, options)
			ranges := slices.Repeat([]Range{{onDisk, 0, c.length}}, c.ranges)
			must(t, store.check(t.Context(), receiver, address, ranges...))
		})
	}
}
