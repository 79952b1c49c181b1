package netshuffle

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/netshuffle/internal/codec/codectest"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

func TestQUICSurvivesLossAndASmallMTU(t *testing.T) {
	const ipv6AndUDPHeaders = 48
	store := newStore(t, codectest.Run(t, gensort.Binary, 32))
	sender, address := start(t, Options{Store: store})
	address = (&relay{lossPercent: 1, maxPacket: 1280 - ipv6AndUDPHeaders}).start(t, QUIC, address)
	receiver, _ := start(t, Options{})
	must(t, store.check(t.Context(), receiver, address, store.whole(onDisk)))
	must(t, errors.Join(receiver.Ping(t.Context(), address), sender.Close()))
	if sender.Stats().LostPackets == 0 {
		t.Error("no lost packet was counted")
	}
}

func TestBlockedUDPSuggestsTLS(t *testing.T) {
	t.Parallel()
	n, address := start(t, Options{IdleTimeout: shortTimeout})
	dropping := (&relay{lossPercent: 100}).start(t, QUIC, address)
	wantMessage(t, n.Ping(t.Context(), dropping), dropping, "UDP port", "use Transport tls")
	gone, rejecting := start(t, Options{})
	must(t, gone.Close())
	wantMessage(t, n.Ping(t.Context(), rejecting), rejecting, "UDP port", "use Transport tls")
}

// allAtOnce is eachTransport for tests that mostly sleep.
func allAtOnce(t *testing.T, test func(*testing.T, Transport)) {
	var all sync.WaitGroup
	for _, transport := range AllTransports() {
		all.Go(func() { t.Run(string(transport), func(t *testing.T) { test(t, transport) }) })
	}
	all.Wait()
}

// stalling sets up a path that stalls once a fetch has reached the store.
func stalling(t *testing.T, options Options) (
	store *testStore, sender *Node, address string, stalled <-chan struct{}, resume func(),
) {
	store = newStore(t, codectest.Run(t, gensort.Binary, 16))
	path, signal := new(relay), make(chan struct{})
	store.onOpen = sync.OnceFunc(func() { path.stall.Lock(); close(signal) })
	options.Store = store
	sender, address = start(t, options)
	address = path.start(t, options.Transport, address)
	resume = sync.OnceFunc(func() { store.onOpen(); path.stall.Unlock() })
	t.Cleanup(resume)
	return store, sender, address, signal, resume
}

func TestStallsAndIdlenessCostNothing(t *testing.T) {
	t.Parallel()
	allAtOnce(t, func(t *testing.T, transport Transport) {
		options := Options{Transport: transport, IdleTimeout: safeTimeout}
		store, _, address, stalled, resume := stalling(t, options)
		receiver, _ := start(t, options)
		go func() { <-stalled; time.Sleep(safeTimeout / 4); resume() }()
		must(t, store.check(t.Context(), receiver, address, store.whole(onDisk)))
		time.Sleep(safeTimeout * 3 / 2)
		must(t, store.check(t.Context(), receiver, address, store.whole(onDisk)))
	})
}

func TestWaitingForATurnOutlastsTheTimeout(t *testing.T) {
	t.Parallel()
	allAtOnce(t, func(t *testing.T, transport Transport) {
		store := newStore(t, []byte("waiting"))
		sender, receiver, address := pair(t, Options{Transport: transport, Store: store, IdleTimeout: safeTimeout})
		for range cap(sender.sending) {
			sender.sending <- struct{}{}
		}
		time.AfterFunc(safeTimeout*3/2, func() { <-sender.sending })
		must(t, store.check(t.Context(), receiver, address, store.whole(inMemory)))
	})
}

func TestASilentPeerFailsTheCall(t *testing.T) {
	t.Parallel()
	allAtOnce(t, func(t *testing.T, transport Transport) {
		options := Options{Transport: transport, IdleTimeout: safeTimeout}
		store, _, address, _, resume := stalling(t, options)
		receiver, _ := start(t, options)
		if err := store.check(t.Context(), receiver, address, store.whole(onDisk)); !errors.Is(err, link.ErrSilent) {
			t.Errorf("got %v", err)
		}
		resume()
		must(t, receiver.Ping(t.Context(), address))
	})
}

// With an hour's timeout, a call or a Close that waited for the peer would hang the test.
func TestAStalledCallCanBeEnded(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport Transport) {
		for _, want := range []error{context.Canceled, errForgotten, errClosed} {
			options := Options{Transport: transport, IdleTimeout: time.Hour}
			store, sender, address, stalled, resume := stalling(t, options)
			receiver, _ := start(t, options)
			ctx, cancel := context.WithCancel(t.Context())
			end := map[error]func(){
				context.Canceled: cancel,
				errForgotten:     func() { receiver.Forget(address) },
				errClosed:        func() { _ = errors.Join(sender.Close(), receiver.Close()) },
			}[want]
			var ending sync.WaitGroup
			ending.Go(func() { <-stalled; end() })
			into := make([]byte, len(store.data))
			err := receiver.Fetch(ctx, address, []Range{store.whole(inMemory)}, [][]byte{into})
			if !errors.Is(err, want) {
				t.Errorf("got %v; want %v", err, want)
			}
			ending.Wait()
			resume()
			cancel()
			if bytes.Count(into, []byte{0}) != len(into) {
				t.Error("the buffer was written to")
			}
		}
	})
}

func TestAClosingSenderFinishesTheReplyUnderWay(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport Transport) {
		store := newStore(t, codectest.Run(t, gensort.Binary, 16))
		sender, receiver, address := pair(t, Options{Transport: transport, Store: store})
		sender.grace = time.Hour // so that a busy machine cannot excuse an error
		var closing errgroup.Group
		store.onOpen = sync.OnceFunc(func() {
			closing.Go(sender.Close)
			// The reply goes on once Close has begun to wait for it, which also turns new requests away.
			for sender.replying.TryAcquire(1) {
				sender.replying.Release(1)
				select {
				case <-sender.closing:
					t.Error("Close did not wait for the reply")
					return
				default:
					runtime.Gosched()
				}
			}
		})
		must(t, store.check(t.Context(), receiver, address, store.whole(inMemory)))
		must(t, closing.Wait())
	})
}

// The sender needs an acknowledgement after its first allowance, and the stalled path holds that back.
func TestAReceiverThatIsLateForAClosingSenderGetsAnError(t *testing.T) {
	t.Parallel()
	allAtOnce(t, func(t *testing.T, transport Transport) {
		options := Options{Transport: transport, IdleTimeout: safeTimeout}
		store, sender, address, stalled, resume := stalling(t, options)
		receiver, _ := start(t, options)
		var closing errgroup.Group
		closing.Go(func() error {
			<-stalled
			defer resume()
			err := sender.Close()
			if serving := len(sender.sending); serving != 0 {
				t.Errorf("%d replies still use their extents after Close", serving)
			}
			return err
		})
		into := make([]byte, len(store.data))
		err := receiver.Fetch(t.Context(), address, []Range{store.whole(inMemory)}, [][]byte{into})
		if _, blamesStore := errors.AsType[*StoreError](err); err == nil || blamesStore {
			t.Errorf("got %v; want the failure of a link", err)
		}
		must(t, closing.Wait())
	})
}

func TestARestartOnTheSamePortNeedsNoForget(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport Transport) {
		first, receiver, address := pair(t, Options{Transport: transport, IdleTimeout: time.Hour})
		must(t, receiver.Ping(t.Context(), address))
		must(t, first.Close())
		start(t, Options{Transport: transport, Listen: address})
		must(t, receiver.Ping(t.Context(), address))
	})
}

func TestCallsSpreadOverAPeersAddresses(t *testing.T) {
	store := newStore(t, make([]byte, 100_000))
	_, receiver, address := pair(t, Options{Transport: TCP, Compression: None, Store: store})
	var carried [2]atomic.Int64
	var addresses []string
	for i := range carried {
		path := &relay{watch: func(sent []byte) { carried[i].Add(int64(len(sent))) }}
		addresses = append(addresses, path.start(t, TCP, address))
	}
	for range 10 {
		must(t, store.check(t.Context(), receiver, strings.Join(addresses, ","), store.whole(inMemory)))
	}
	if first, second := carried[0].Load(), carried[1].Load(); min(first, second) < 500_000 {
		t.Errorf("the addresses carried %d and %d bytes", first, second)
	}
	gone, dead := start(t, Options{Transport: TCP})
	must(t, gone.Close())
	wantMessage(t, receiver.Ping(t.Context(), addresses[0]+","+dead), "shuffle with "+dead)
	must(t, receiver.Close())
}

func TestOnePeersAllowanceIsNotAnothers(t *testing.T) {
	store := newStore(t, make([]byte, MaxRange))
	options := Options{Transport: TCP, Compression: None, Store: store}
	_, receiver, used := pair(t, options)
	_, fresh := start(t, options)
	unthrottle(receiver, used)
	must(t, store.check(t.Context(), receiver, fresh, Range{inMemory, 0, 100}))
	large, small := receiver.pool.pathTo(used).throttle.limit(), receiver.pool.pathTo(fresh).throttle.limit()
	if large != MaxRange || small != allowanceStep {
		t.Errorf("the allowances are %d and %d", large, small)
	}
}
