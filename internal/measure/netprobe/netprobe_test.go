package netprobe

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"net/netip"
	"testing"
	"testing/fstest"
	"time"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func listen(t *testing.T, key Key) (e *Endpoint, tcp, udp netip.AddrPort) {
	t.Helper()
	e, err := Listen(loopback, key)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return e, netip.AddrPortFrom(loopback, e.Ports().TCP), netip.AddrPortFrom(loopback, e.Ports().UDP)
}

// stingyPeer serves the first so many bytes that a client asks for, and then none.
func stingyPeer(t *testing.T, bytes int) netip.AddrPort {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, 0)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		var hello struct {
			Key    Key
			Credit uint64
		}
		if binary.Read(conn, binary.BigEndian, &hello) == nil {
			_, _ = conn.Write(make([]byte, bytes))
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	return listener.Addr().(*net.TCPAddr).AddrPort()
}

func TestConnectTellsAFirewallFromLostFullSizePackets(t *testing.T) {
	key := NewKey()
	client, _, _ := listen(t, key)
	_, open, _ := listen(t, key)
	_, stranger, _ := listen(t, NewKey())
	for peer, want := range map[netip.AddrPort]Reach{open: Open, stranger: Blocked, stingyPeer(t, 1): SmallOnly} {
		if got := client.connectOnce(t.Context(), peer, time.Second); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestOnlyPacketsWithTheKeyAreCounted(t *testing.T) {
	key := NewKey()
	receiver, _, address := listen(t, key)
	sender, _, _ := listen(t, key)
	stranger, _, _ := listen(t, NewKey())
	for _, e := range []*Endpoint{stranger, sender} {
		if err := e.Send(t.Context(), 7, []netip.AddrPort{address}, 30, 1500); err != nil {
			t.Fatal(err)
		}
	}
	want := Tally{Small: 30, FullSize: fullSizePackets}
	for deadline := time.Now().Add(time.Minute); receiver.Arrived(7) != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("got %+v", receiver.Arrived(7))
		}
	}
}

func TestAFastPeerCannotFillInForOneThatStalls(t *testing.T) {
	key := NewKey()
	client, _, _ := listen(t, key)
	_, fast, _ := listen(t, key)
	timing := Timing{Window: 50 * time.Millisecond}
	for Flood(t.Context(), []Stream{{client, fast}}, timing, 1)[0] == 0 && t.Context().Err() == nil {
		timing.Window *= 2
	}
	rate := Flood(t.Context(), []Stream{{client, fast}, {client, stingyPeer(t, 0)}}, timing, 1)[0]
	if bytes := rate * timing.Window.Seconds(); bytes > creditsAhead*minCredit {
		t.Errorf("%v bytes came", bytes)
	}
}

func TestBurstsDoNotShowInARate(t *testing.T) {
	start := time.Now()
	at := func(milliseconds int) time.Time { return start.Add(time.Duration(milliseconds) * time.Millisecond) }
	g := gauge{opens: at(100), closes: at(200), first: at(100)}
	for now := 0; now < 300; now += 30 {
		g.add(30_000, at(now))
	}
	if math.Abs(g.rate()-1e6) > 1 {
		t.Errorf("got %v", g.rate())
	}
}

func TestCardErrorsAreTheKernels(t *testing.T) {
	sys := fstest.MapFS{
		"class/net/eth0/statistics/rx_crc_errors": {Data: []byte("17\n")},
		"class/net/eth0/carrier_changes":          {Data: []byte("2\n")},
	}
	if damaged, changes := CardErrors(sys, "eth0"); damaged != 17 || changes != 2 {
		t.Errorf("got %d and %d", damaged, changes)
	}
}
