package cluster

import (
	"context"
	"net"
	"net/netip"
)

// tunnelListener gives a master the connections that agents carry. A worker dials its own agent, so no host needs a
// route to the master. TLS runs from end to end, and records never take this way.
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

// dial returns one end of a connection. The master accepts the other end, which seems to come from the given address.
func (l *tunnelListener) dial(from netip.Addr) net.Conn {
	mastersEnd, tunnelsEnd := net.Pipe()
	go func() {
		select {
		case l.conns <- connFrom{mastersEnd, from}:
		case <-l.closed.Done():
			_ = mastersEnd.Close() // closing a pipe cannot fail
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
