package launch

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/parallel"
)

// A worker dials its own agent, which carries the connection to the master in its messages. So no host needs a route
// to the launcher. TLS runs from end to end, and records never take this way.

const (
	pieceBytes = 32 << 10
	// windowPieces may be on their way, so that a reader which is slow holds up neither other links nor calls.
	windowPieces = 64
	// maxLinks is far above the one connection that a worker has, and the few that are closing.
	maxLinks = 16
)

type linkID int

// piece is news of one connection: that it opens, some of its bytes, room for more of them, or its end.
type piece struct {
	Link  linkID
	Opens bool   `json:",omitempty"`
	Data  []byte `json:",omitempty"`
	Room  int    `json:",omitempty"`
	Ends  bool   `json:",omitempty"`
}

// tunnel is either end of the connections between a worker and its master.
type tunnel struct {
	// send returns once the message is queued, or will never be.
	send func(message)

	mu    sync.Mutex
	links map[linkID]*link
	last  linkID
}

type link struct {
	inbox chan piece
	room  chan struct{}
	end   context.CancelFunc
}

// open carries a worker's connection to the other end.
func (t *tunnel) open(ctx context.Context, conn net.Conn) {
	t.mu.Lock()
	t.last++
	id := t.last
	t.mu.Unlock()
	t.carry(ctx, id, conn, true)
}

// carry starts to copy between a connection and the other end, until either ends or ctx does.
func (t *tunnel) carry(ctx context.Context, id linkID, conn net.Conn, announce bool) {
	ctx, end := context.WithCancel(ctx)
	l := &link{inbox: make(chan piece, windowPieces+1), room: make(chan struct{}, windowPieces), end: end}
	t.mu.Lock()
	if t.links == nil {
		t.links = map[linkID]*link{}
	}
	if t.links[id] = l; len(t.links) > maxLinks {
		end()
	}
	t.mu.Unlock()
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // the other end finds out either way
	go func() {
		if announce {
			t.send(message{Piece: &piece{Link: id, Opens: true}})
		}
		t.forward(ctx, id, l, conn)
		end()
		t.mu.Lock()
		delete(t.links, id)
		t.mu.Unlock()
		t.send(message{Piece: &piece{Link: id, Ends: true}})
	}()
	go t.deliver(ctx, id, l, conn)
}

func (t *tunnel) forward(ctx context.Context, id linkID, l *link, conn net.Conn) {
	for buffer := make([]byte, pieceBytes); ; {
		n, err := conn.Read(buffer)
		if err != nil {
			return
		}
		select {
		case l.room <- struct{}{}:
			t.send(message{Piece: &piece{Link: id, Data: append([]byte(nil), buffer[:n]...)}})
		case <-ctx.Done():
			return
		}
	}
}

func (t *tunnel) deliver(ctx context.Context, id linkID, l *link, conn net.Conn) {
	const roomAtOnce = windowPieces / 4
	for taken := 1; ; taken++ {
		select {
		case p := <-l.inbox:
			if p.Ends {
				l.end()
				return
			}
			// After a failure there may still be last words to read, and the end comes with those.
			_, _ = conn.Write(p.Data)
		case <-ctx.Done():
			return
		}
		if taken%roomAtOnce == 0 {
			t.send(message{Piece: &piece{Link: id, Room: roomAtOnce}})
		}
	}
}

// receive takes a piece from the other end. It never waits.
func (t *tunnel) receive(p piece) {
	t.mu.Lock()
	l := t.links[p.Link]
	t.mu.Unlock()
	if l == nil {
		return
	}
	for range min(p.Room, len(l.room)) {
		<-l.room
	}
	if p.Room > 0 {
		return
	}
	select {
	case l.inbox <- p:
	default:
		l.end()
	}
}

// listen takes the connections of this host's worker, until ctx ends. The worker serves its peers on the address from
// which it reaches its master, and so that is where this listens.
func (t *tunnel) listen(ctx context.Context, ip netip.Addr) (netip.AddrPort, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)))
	if err != nil {
		return netip.AddrPort{}, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() }) // nobody is left to tell
	go func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			switch {
			case err != nil:
				parallel.Pause(ctx, beatInterval) // out of descriptors, perhaps
			case protocol.IPOf(conn.RemoteAddr()) == ip:
				t.open(ctx, conn)
			default:
				_ = conn.Close() // nothing was sent
			}
		}
	}()
	return netip.AddrPortFrom(ip, uint16(listener.Addr().(*net.TCPAddr).Port)), nil
}

// tunnelListener gives a master the connections that agents carry.
type tunnelListener struct {
	address netip.Addr
	conns   chan net.Conn
	closed  context.Context
	close   context.CancelFunc
}

func newTunnelListener(address netip.Addr) *tunnelListener {
	l := &tunnelListener{address: address, conns: make(chan net.Conn)}
	l.closed, l.close = context.WithCancel(context.Background())
	return l
}

// dial returns one end of a connection whose other the master takes for one from that address.
func (l *tunnelListener) dial(from netip.Addr) net.Conn {
	mastersEnd, tunnelsEnd := net.Pipe()
	go func() {
		select {
		case l.conns <- connFrom{mastersEnd, from}:
		case <-l.closed.Done():
			_ = mastersEnd.Close() // a pipe's cannot fail
		}
	}()
	return tunnelsEnd
}

func (l *tunnelListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l *tunnelListener) Addr() net.Addr { return &net.TCPAddr{IP: l.address.AsSlice()} }

func (l *tunnelListener) Close() error {
	l.close()
	return nil
}

type connFrom struct {
	net.Conn
	from netip.Addr
}

func (c connFrom) RemoteAddr() net.Addr { return &net.TCPAddr{IP: c.from.AsSlice()} }
