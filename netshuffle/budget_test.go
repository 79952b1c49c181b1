package netshuffle

import (
	"runtime"
	"testing"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/netshuffle/internal/codec"
	"github.com/dsort/dsort/netshuffle/internal/codec/codectest"
)

func TestBudgetHoldsAtAnyScale(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport Transport) {
		for _, memory := range []int64{minMemory, 20e6, 64e6, 1e9, 64e9} {
			for _, peers := range []int{0, 1, 32, 1000} {
				for _, threads := range []int{1, 2, 64, 256} {
					for _, sockets := range []int{4, 64, 1 << 18} {
						o := Options{
							Transport: transport, Memory: memory, Peers: peers, Threads: threads, MaxSockets: sockets,
						}
						b := newBudget(o)
						d := transport.driver()
						oneWay := b.links*d.linkMemory + b.transfers*(codec.MaxFrame+d.transferMemory)
						if transport == QUIC {
							oneWay += b.transfers * b.window
						}
						if int64(2*oneWay+b.coders*codec.CoderMemory+b.reads*readSize) > memory ||
							2*b.links+spareSockets > sockets ||
							b.perPeer < 1 || b.transfers < b.perPeer || b.links < b.transfers {
							t.Errorf("%+v for %+v", b, o)
						}
					}
				}
			}
		}
	})
}

func TestMoreThreadsNeverShrinkConnectionsOrWindows(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport Transport) {
		for _, memory := range []int64{minMemory, 64e6, 1e9, 8e9} {
			for _, speed := range []int64{0, 1e9, 25e9, 200e9} {
				o := Options{Transport: transport, Memory: memory, LinkSpeed: speed, Peers: 1, MaxSockets: 1 << 18}
				var fewer budget
				for o.Threads = 1; o.Threads <= 256; o.Threads++ {
					b := newBudget(o)
					if b.window < fewer.window || b.perPeer < fewer.perPeer || b.transfers < fewer.transfers {
						t.Fatalf("%+v for %+v, and %+v for one thread less", b, o, fewer)
					}
					fewer = b
				}
			}
		}
	})
}

func TestConnectionsAndWindowsGrowWithThreadsAndLinkSpeed(t *testing.T) {
	for _, c := range []struct {
		threads         int
		speed           int64
		perPeer, window int
	}{
		{2, 0, 2, 1 << 20}, {64, 0, 64, 2 << 20}, {128, 0, 128, 4 << 20},
		{64, 1e9, 8, 2 << 20}, {64, 10e9, 20, 2 << 20}, {64, 100e9, 64, 3200 << 10}, {16, 200e9, 16, 4 << 20},
	} {
		b := newBudget(Options{
			Transport: QUIC, Memory: 8e9, Threads: c.threads, LinkSpeed: c.speed, Peers: 1, MaxSockets: 1 << 18,
		})
		if b.perPeer != c.perPeer || b.window != c.window {
			t.Errorf("%+v: got %+v", c, b)
		}
	}
}

func liveMemory() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc + stats.StackInuse)
}

func TestALinkCostsNoMoreThanItsBudget(t *testing.T) {
	const links = 24
	store := newStore(t, codectest.Run(t, gensort.Binary, 4))
	eachTransport(t, func(t *testing.T, transport Transport) {
		receiver, _ := start(t, Options{Transport: transport})
		var addresses [links]string
		for i := range addresses {
			_, addresses[i] = start(t, Options{Transport: transport, Compression: None, Store: store})
		}
		before := liveMemory()
		for _, address := range addresses {
			must(t, store.check(t.Context(), receiver, address, store.whole(inMemory)))
		}
		// Packets that wait for their acknowledgement, and stacks that a transfer grew, take a moment to go.
		bothEnds := (liveMemory() - before) / links
		for tries := 0; tries < 50 && bothEnds > 2*transport.driver().linkMemory; tries++ {
			time.Sleep(20 * time.Millisecond)
			bothEnds = (liveMemory() - before) / links
		}
		t.Logf("the two ends of a link hold %d bytes", bothEnds)
		if bothEnds > 2*transport.driver().linkMemory {
			t.Error("that is over the budget")
		}
	})
}

func TestNoAllocationPerFrame(t *testing.T) {
	store := newStore(t, codectest.Run(t, gensort.ASCII, 1))
	for _, compression := range []Compression{None, S2} {
		options := Options{Transport: TCP, Compression: compression, Store: store, RecordSize: 100}
		_, receiver, address := pair(t, options)
		unthrottle(receiver, address)
		allocations := func(frames int) float64 {
			ranges, into := make([]Range, frames), make([][]byte, frames)
			for i := range frames {
				ranges[i], into[i] = Range{onDisk, 0, 10_000}, make([]byte, 10_000)
			}
			return testing.AllocsPerRun(10, func() { must(t, receiver.Fetch(t.Context(), address, ranges, into)) })
		}
		// Under the race detector, a sync.Pool such as s2's drops one in four of what it is given.
		if one, many := allocations(1), allocations(MaxBatch); many > one+MaxBatch*2/3 {
			t.Errorf("%s: %v allocations for one frame, %v for %d", compression, one, many, MaxBatch)
		}
	}
}
