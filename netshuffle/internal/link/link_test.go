package link

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/auth"
)

func TestGateHoldsItsLimitAtAThousandPeers(t *testing.T) {
	const limit = 10
	g := newGate(limit)
	var evicted []int
	for peer := range 1000 {
		s := g.admit(func() { evicted = append(evicted, peer) })
		if s == nil || !s.markBusy() || peer > 0 && !s.markIdle() { // the first is never idle
			t.Fatalf("peer %d was turned away", peer)
		}
		if open := peer + 1 - len(evicted); open > limit {
			t.Fatalf("%d links are open", open)
		}
	}
	for _, peer := range evicted {
		if peer == 0 {
			t.Fatal("a working link was evicted")
		}
	}
}

func TestARefusalMakesRoom(t *testing.T) {
	g := newGate(1)
	first := g.admit(func() { t.Error("a working link was evicted") })
	first.markBusy()
	if g.admit(nil) != nil {
		t.Fatal("admitted past the limit")
	}
	if first.markIdle() {
		t.Error("a link kept its slot while another waited")
	}
	first.leave()
	if g.admit(nil) == nil {
		t.Error("the slot was not freed")
	}
}

func TestSmallBuffersDrawOneHint(t *testing.T) {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer drop(socket)
	if err := socket.SetReadBuffer(100_000); err != nil {
		t.Fatal(err)
	}
	var hints []string
	checkBuffers(socket, func(hint string) { hints = append(hints, hint) })
	if len(hints) != 1 || !strings.Contains(hints[0], "sysctl -w ") || !strings.Contains(hints[0], "7340032") ||
		strings.Contains(hints[0], "%") {
		t.Errorf("got %q", hints)
	}
}

// A real node stops at the server's key, so this one is made to skip that check.
func TestAClientWithoutTheTokenIsNeverServed(t *testing.T) {
	for name, listen := range map[string]func(Config) (Endpoint, error){
		"quic": ListenQUIC, "tls": ListenTLS, "tcp": ListenTCP,
	} {
		open := func(token auth.Token) Endpoint {
			e, err := listen(Config{
				Listen: "127.0.0.1:0", Token: token, Protocol: "test", Timeout: time.Minute, Window: requestWindow,
				MaxAccepted: 1, Warn: func(string) {}, Serve: func(*Conn) { t.Errorf("%s: it was served", name) },
			})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { drop(e) })
			return e
		}
		server, outsider := open("right"), open("wrong")
		switch e := outsider.(type) {
		case *quicEndpoint:
			e.client.VerifyConnection = nil
		case *tcpEndpoint:
			e.client.VerifyConnection = nil
		}
		conn, err := outsider.Dial(t.Context(), fmt.Sprint("127.0.0.1:", server.Port()))
		if err == nil {
			err = errors.Join(conn.Write([]byte{1}), conn.ReadFull([]byte{0}))
			conn.Close()
		}
		if !errors.Is(auth.Explain(err), auth.ErrWrongToken) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
