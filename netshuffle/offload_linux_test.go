package netshuffle

import (
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

func TestLoopbackLosesNoPackets(t *testing.T) {
	store := newStore(t, make([]byte, MaxRange))
	sender, receiver, address := pair(t, Options{Store: store, Compression: None})
	unthrottle(receiver, address)
	var calls errgroup.Group
	for range 12 {
		calls.Go(func() error { return store.check(t.Context(), receiver, address, store.whole(inMemory)) })
	}
	must(t, calls.Wait())
	if stats := sender.Stats(); stats.LostPackets != 0 {
		t.Errorf("%+v", stats)
	}
}

func TestQUICWithoutOffloadDrawsOneHint(t *testing.T) {
	t.Setenv("QUIC_GO_DISABLE_GSO", "true")
	hints := make(chan string, 8)
	_, address := start(t, Options{Warn: func(hint string) {
		if strings.Contains(hint, "segmentation offload") {
			hints <- hint
		}
	}})
	for range 2 {
		peer, _ := start(t, Options{})
		must(t, peer.Ping(t.Context(), address))
	}
	if len(hints) != 1 {
		t.Errorf("%d hints", len(hints))
	}
}
