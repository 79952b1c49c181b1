package netshuffle

import (
	"sync"
	"testing"
	"time"

	"github.com/dsort/dsort/netshuffle/internal/codec"
)

func TestTheSilenceClock(t *testing.T) {
	c := silenceClock{maxGap: 10}
	want := func(now, length time.Duration, why string) {
		t.Helper()
		if got := c.length(now); got != length {
			t.Errorf("at %d the silence is %d, not %d: %s", now, got, length, why)
		}
	}
	want(100, 0, "nobody has called")
	c.beginCall(100)
	c.beginCall(110)
	want(120, 20, "calls share the clock")
	c.hear(121)
	want(125, 4, "a byte starts it afresh")
	c.endCall(146, false)
	c.endCall(146, false)
	want(150, 25, "a pause is no evidence")
	c.beginCall(151)
	want(152, 31, "it runs on in the next call")
	c.endCall(160, false)
	want(171, 0, "the last failure is long ago")
	c.beginCall(171)
	want(173, 2, "it starts afresh after a long pause")
	c.endCall(174, true)
	c.beginCall(180)
	want(181, 1, "a pause after an answer does not count")
}

func TestSilenceOutlastsTheCallsThatFail(t *testing.T) {
	t.Parallel()
	allAtOnce(t, func(t *testing.T, transport Transport) {
		options := Options{Transport: transport, IdleTimeout: safeTimeout}
		store, _, address, _, resume := stalling(t, options)
		receiver, _ := start(t, options)
		for calls := range time.Duration(2) {
			if store.check(t.Context(), receiver, address, store.whole(onDisk)) == nil {
				t.Fatal("a call passed a stalled path")
			}
			if got := receiver.Silence("127.0.0.1:1," + address); got < (calls+1)*safeTimeout {
				t.Errorf("after %d failed calls, the silence is %v", calls+1, got)
			}
		}
		resume()
		must(t, receiver.Ping(t.Context(), address))
		if got := receiver.Silence(address); got != 0 {
			t.Errorf("after an answer, the silence is %v", got)
		}
	})
}

func TestBytesWithinAFrameEndASilence(t *testing.T) {
	t.Parallel()
	// The relay passes one piece of the reply for each step. The whole reply is one frame, and needs several.
	steps := make(chan struct{})
	finish := sync.OnceFunc(func() { close(steps) })
	defer finish()
	path := new(relay)
	store := newStore(t, make([]byte, codec.MaxFrame))
	opened := make(chan struct{})
	store.onOpen = sync.OnceFunc(func() { close(opened) })
	path.watch = func([]byte) {
		select {
		case <-opened:
			<-steps
		default:
		}
	}
	_, address := start(t, Options{Transport: TCP, Compression: None, Store: store})
	address = path.start(t, TCP, address)
	receiver, _ := start(t, Options{Transport: TCP})
	unthrottle(receiver, address)
	fetched := make(chan error, 1)
	go func() { fetched <- store.check(t.Context(), receiver, address, store.whole(inMemory)) }()
	await := func(what string, happened func() bool) {
		for deadline := time.Now().Add(20 * time.Second); !happened(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("there was no", what)
			}
		}
	}
	<-opened
	for range 2 { // the first piece may be the frame's header alone
		await("silence", func() bool { return receiver.Silence(address) > 50*time.Millisecond })
		stepped := time.Now()
		steps <- struct{}{}
		await("end of the silence", func() bool { return receiver.Silence(address) <= time.Since(stepped) })
	}
	finish()
	must(t, <-fetched)
}
