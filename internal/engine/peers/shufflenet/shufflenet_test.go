package shufflenet

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/engine/peers"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/netshuffle"
)

func TestAnExchangeAsksForNoMoreThanANodeTakes(t *testing.T) {
	if exchange.MaxBatch > netshuffle.MaxBatch || exchange.MaxRange > netshuffle.MaxRange {
		t.Error("the limits of package exchange are above those of package netshuffle")
	}
}

func TestErrorsNameFlags(t *testing.T) {
	options := peers.Options{Listen: "127.0.0.1:0", Token: "the token of a test", Budget: mem.Budget{Threads: 1}}
	n, err := Listen(options)
	gone, goneErr := Listen(options)
	if err := errors.Join(err, goneErr); err != nil {
		t.Fatal(err)
	}
	peer := fmt.Sprint("127.0.0.1:", gone.Port())
	goneErr = gone.Close()
	_, indexErr := n.Index(t.Context(), peer, 0)
	for _, err := range []error{indexErr, n.Ping(t.Context(), peer), n.Fetch(t.Context(), peer, nil, nil)} {
		if !strings.Contains(fmt.Sprint(err), "use --transport tls") {
			t.Errorf("got %v", err)
		}
	}
	if err := errors.Join(goneErr, n.Close()); err != nil {
		t.Fatal(err)
	}
}
