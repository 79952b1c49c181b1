package netshuffle

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/netshuffle/internal/codec/codectest"
)

func TestFetchAnyRanges(t *testing.T) {
	store := newStore(t, append(codectest.Run(t, gensort.ASCII, 8), codectest.Run(t, gensort.Binary, 8)...))
	eachTransport(t, func(t *testing.T, transport Transport) {
		random := rand.New(rand.NewPCG(1, 1))
		for _, compression := range []Compression{Auto, None, S2, Zstd} {
			for _, recordSize := range []int{0, 100, 70_000} {
				options := Options{Transport: transport, Compression: compression, RecordSize: recordSize, Store: store}
				sender, receiver, address := pair(t, options)
				ranges := []Range{store.whole(onDisk), {Blob: inMemory}}
				total := len(store.data)
				for len(ranges) < MaxBatch {
					length := random.IntN(1 << random.IntN(18))
					blob := inMemory + BlobID(random.IntN(2))
					ranges = append(ranges, Range{blob, int64(random.IntN(len(store.data) - length)), length})
					total += length
				}
				must(t, store.check(t.Context(), receiver, address, ranges...))
				sent, got := sender.Stats(), receiver.Stats()
				if got.Bytes != int64(total) || sent.SentBytes != got.Bytes || sent.SentWireBytes != got.WireBytes ||
					compression != Auto && (compression == None) != (got.WireBytes > got.Bytes) {
					t.Errorf("%s, records of %d: sent %+v, got %+v", compression, recordSize, sent, got)
				}
			}
		}
	})
}

func TestIndex(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport Transport) {
		_, receiver, address := pair(t, Options{Transport: transport, Store: newStore(t, nil)})
		for _, size := range []uint32{0, 1, 1 << 20} {
			if index, err := receiver.Index(t.Context(), address, size); err != nil || len(index) != int(size) {
				t.Errorf("got %d of %d bytes, %v", len(index), size, err)
			}
		}
		_, err := receiver.Index(t.Context(), address, MaxIndex+1)
		wantMessage(t, err, "over the limit")
	})
}

func TestTCPSendsFilesThroughTheKernel(t *testing.T) {
	store := newStore(t, codectest.Run(t, gensort.Binary, 16))
	sender, receiver, address := pair(t, Options{Transport: TCP, Store: store, RecordSize: 100})
	must(t, store.check(t.Context(), receiver, address, store.whole(onDisk), store.whole(inMemory)))
	if got := sender.Stats().SendfileBytes; got != int64(len(store.data)) {
		t.Errorf("%d of %d bytes went by sendfile", got, len(store.data))
	}
}

func TestAutoLeavesBinaryRecordsAlone(t *testing.T) {
	store := newStore(t, codectest.Run(t, gensort.Binary, 64))
	eachTransport(t, func(t *testing.T, transport Transport) {
		sender, receiver, address := pair(t, Options{Transport: transport, Store: store, RecordSize: 100})
		must(t, store.check(t.Context(), receiver, address, store.whole(onDisk), store.whole(inMemory)))
		if stats := sender.Stats(); stats.CodecBytes == 0 || stats.CodecBytes*100 >= stats.SentBytes {
			t.Errorf("%+v", stats)
		}
	})
}

// noisyStore serves raw noise in place of what is in memory.
type noisyStore struct {
	*testStore
	noise []byte
}

func (s noisyStore) Open(r Range) (Extent, error) {
	if r.Blob == inMemory {
		return Extent{Bytes: s.noise, Raw: true}, nil
	}
	return s.testStore.Open(r)
}

func TestRawBytesAreNoSampleOfTheRest(t *testing.T) {
	store := noisyStore{newStore(t, codectest.Run(t, gensort.ASCII, 16)), codectest.Run(t, gensort.Binary, 2)}
	sender, receiver, address := pair(t, Options{Transport: QUIC, Store: store, RecordSize: 100})
	noise := Range{Blob: inMemory, Length: len(store.noise)}
	must(t, receiver.Fetch(t.Context(), address, []Range{noise}, [][]byte{make([]byte, noise.Length)}))
	if coded := sender.Stats().CodecBytes; coded > 0 {
		t.Errorf("%d raw bytes went through a codec", coded)
	}
	must(t, store.check(t.Context(), receiver, address, store.whole(onDisk)))
	if sender.Stats().CodecBytes == 0 {
		t.Error("no codec was tried on the records")
	}
}

func TestStoreErrorsNameTheBlobAndSpareTheLink(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport Transport) {
		for _, compression := range []Compression{None, S2} {
			store := newStore(t, codectest.Run(t, gensort.ASCII, 8))
			must(t, store.file.Truncate(300_000))
			_, receiver, address := pair(t, Options{Transport: transport, Compression: compression, Store: store})
			good := Range{inMemory, 5, 1000}
			for bad, phrase := range map[Range]string{
				{Blob: 77, Length: 1}:     "no such range",
				{inMemory, 1 << 40, 1}:    "no such range",
				store.whole(onDisk):       "cut short",
				{onDisk, 400_000, 10_000}: "cut short",
			} {
				for _, batch := range [][]Range{{good, bad}, {bad, good}} {
					err := store.check(t.Context(), receiver, address, batch...)
					wantMessage(t, err, phrase, address)
					failure, ok := errors.AsType[*StoreError](err)
					if !ok || failure.Blob != bad.Blob || len(receiver.pool.idle) != 1 {
						t.Errorf("%+v: %v, with %d links left", bad, err, len(receiver.pool.idle))
					}
				}
			}
			must(t, store.check(t.Context(), receiver, address, good))
		}
	})
}

func TestBadArgumentsAreRefused(t *testing.T) {
	n, address := start(t, Options{})
	for _, r := range []Range{{Length: MaxRange + 1}, {Length: -1}, {Offset: -1}, {Length: 11}} {
		wantMessage(t, n.Fetch(t.Context(), address, []Range{r}, [][]byte{make([]byte, 10)}), "cannot fetch")
	}
	wantMessage(t, n.Fetch(t.Context(), address, make([]Range, MaxBatch+1), make([][]byte, MaxBatch+1)), "at most 64")
	for phrase, options := range map[string]Options{
		"token":       {},
		"at least 16": {Token: "fifteen letters"},
		"Transport":   {Token: testToken, Transport: "udp"},
		"Compression": {Token: testToken, Compression: "gzip"},
		"negative":    {Token: testToken, Threads: -1},
		"in use":      {Token: testToken, Listen: address},
	} {
		_, err := Listen(options)
		wantMessage(t, err, phrase)
	}
}

func TestThousandSlicesWithSmallWindows(t *testing.T) {
	store := newStore(t, codectest.Run(t, gensort.ASCII, 16))
	eachTransport(t, func(t *testing.T, transport Transport) {
		_, receiver, address := pair(t, Options{Transport: transport, Store: store, RecordSize: 100, Memory: minMemory})
		var slices errgroup.Group
		for i := range 1000 {
			slices.Go(func() error {
				part := Range{inMemory + BlobID(i%2), int64(i * 1000), 20_000}
				return store.check(t.Context(), receiver, address, part)
			})
		}
		must(t, slices.Wait())
	})
}

// With room for two links each way, nodes evict and refuse each other all the time.
func TestMorePeersThanLinks(t *testing.T) {
	store := newStore(t, codectest.Run(t, gensort.Binary, 2))
	eachTransport(t, func(t *testing.T, transport Transport) {
		var nodes [7]*Node
		var addresses [len(nodes)]string
		for i := range nodes {
			nodes[i], addresses[i] = start(t, Options{Transport: transport, Store: store, MaxSockets: 6})
		}
		var calls errgroup.Group
		for _, n := range nodes {
			for _, address := range addresses {
				calls.Go(func() error {
					return errors.Join(n.Ping(t.Context(), address),
						store.check(t.Context(), n, address, store.whole(onDisk)))
				})
			}
		}
		must(t, calls.Wait())
		for _, n := range nodes {
			if open := len(n.pool.idle); open > 2 {
				t.Errorf("%d links stay open", open)
			}
		}
	})
}

func TestIPv6(t *testing.T) {
	probe, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skip("no IPv6 loopback:", err)
	}
	must(t, probe.Close())
	store := newStore(t, codectest.Run(t, gensort.Binary, 4))
	eachTransport(t, func(t *testing.T, transport Transport) {
		_, receiver, address := pair(t, Options{Listen: "[::1]:0", Transport: transport, Store: store})
		must(t, store.check(t.Context(), receiver, address, store.whole(onDisk)))
		everywhere, _ := start(t, Options{Listen: ":0", Transport: transport, Store: store})
		for _, host := range []string{"[::1]", "127.0.0.1"} {
			address := fmt.Sprintf("%s:%d", host, everywhere.Port())
			must(t, store.check(t.Context(), receiver, address, store.whole(onDisk)))
		}
	})
}
