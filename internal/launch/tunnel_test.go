package launch

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/engine/protocol"
)

// joinedTunnels returns a function that opens a connection through a tunnel, and returns both its ends.
func joinedTunnels(t *testing.T) func() (worker, master net.Conn) {
	var agent, launcher tunnel
	listener, from := newTunnelListener(loopback), netip.MustParseAddr("10.0.0.7")
	t.Cleanup(listener.close)
	agent.send = func(m message) {
		if m.Piece.Opens {
			launcher.carry(t.Context(), m.Piece.Link, listener.dial(from), false)
		} else {
			launcher.receive(*m.Piece)
		}
	}
	launcher.send = func(m message) { agent.receive(*m.Piece) }
	address, err := agent.listen(t.Context(), loopback)
	must(t, err)
	return func() (worker, master net.Conn) {
		worker, err := net.Dial("tcp", address.String())
		must(t, err)
		master, err = listener.Accept()
		must(t, err)
		context.AfterFunc(t.Context(), func() { _ = worker.Close() })
		if got := protocol.IPOf(master.RemoteAddr()); got != from {
			t.Errorf("the connection comes from %v", got)
		}
		return worker, master
	}
}

func TestTunnelCarriesEveryByteBeforeTheEnd(t *testing.T) {
	connect := joinedTunnels(t)
	sent := make([]byte, 5*windowPieces*pieceBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	// Nobody reads this one, and it must hold up no other.
	_, stuck := connect()
	go func() { _, _ = stuck.Write(bytes.Repeat(sent, 3)) }()
	for _, toMaster := range []bool{true, false} {
		from, to := connect()
		if !toMaster {
			from, to = to, from
		}
		go func() {
			_, _ = from.Write(sent)
			_ = from.Close()
		}()
		if got, err := io.ReadAll(to); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("to the master %v: got %d of %d bytes, %v", toMaster, len(got), len(sent), err)
		}
	}
}

func TestGoodbyeCountsAfterHalfALine(t *testing.T) {
	for _, before := range []string{"", `{"ID":2,"Meth`} {
		got := make(chan message, 2)
		err := readMessages(t.Context(), strings.NewReader("{}\n"+before+"\n{\"Goodbye\":true}\n"), got)
		if <-got; err != io.EOF || !(<-got).Goodbye { //nolint:errorlint // It is not wrapped.
			t.Errorf("after %q: %v", before, err)
		}
	}
}
