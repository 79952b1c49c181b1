package link

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"

	"github.com/quic-go/quic-go"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// maxStrays bounds the packets of other clients that are taken off a new socket.
const maxStrays = 64

var errReplaced = errors.New("another client has taken the peer's port")

// hello is a client's first packet.
type hello struct {
	packet []byte
	from   netip.AddrPort
}

// helloSource returns the connection ID that a client chose for itself, if packet is a QUIC version 1 Initial.
func helloSource(packet []byte) (id []byte, ok bool) {
	const (
		typeBits = 0xF0
		initial  = 0xC0
		version  = "\x00\x00\x00\x01"
		idsAt    = 1 + len(version)
	)
	if len(packet) < smallestPacket || packet[0]&typeBits != initial || string(packet[1:idsAt]) != version {
		return nil, false
	}
	source := packet[idsAt+1+int(packet[idsAt]):]
	return source[1:][:source[0]], true
}

// separator gives each accepted link a socket of its own, on the listener's port and connected to the client. The
// kernel then delivers the link's packets there, so links share no reader, buffer or write lock, each can join its
// sends, and a sender learns at once that its receiver's port has closed. The listener is left with first packets,
// refusals, and resets of links that are gone.
type separator struct {
	*quicEndpoint
	shared *offloadSocket
}

func (e *quicEndpoint) separateLinks(shared *offloadSocket) {
	s := separator{e, shared}
	shared.divert = func(packet []byte) (bool, error) {
		if _, ok := helloSource(packet); !ok {
			return false, nil
		}
		e.admitting.Lock()
		defer e.admitting.Unlock()
		return s.separate(hello{packet, shared.from}, s.destination()), nil
	}
}

// destination returns where the latest packet was sent to, which is where its answer must come from.
func (s separator) destination() *net.UDPAddr {
	local := *s.socket.LocalAddr().(*net.UDPAddr)
	control := s.shared.control[:s.shared.controlLen]
	var four ipv4.ControlMessage
	var six ipv6.ControlMessage
	switch {
	case four.Parse(control) == nil && four.Dst != nil:
		local.IP = four.Dst
	case six.Parse(control) == nil && six.Dst != nil:
		local.IP = six.Dst
		local.Zone = s.shared.from.Addr().Zone()
	}
	return &local
}

// separate gives a new client a socket of its own. It reports false if the packet must go to the shared listener.
func (s separator) separate(first hello, local *net.UDPAddr) bool {
	if ownSocket, known := s.clients.Load(first.from); known {
		return ownSocket.(bool) // a hello that was sent again must not start a second connection
	}
	held, ok := s.admit(first.from, true)
	if !ok {
		return false
	}
	socket, err := s.connect(local, first.from)
	if err != nil {
		held.leave()
		return false
	}
	strays := socket.drain(maxStrays)
	socket.pending = bytes.Clone(first.packet)
	socket.packetSize = len(first.packet)
	socket.from = first.from
	socket.address = net.UDPAddrFromAddrPort(first.from)
	s.running.Go(func() {
		defer held.leave()
		defer drop(socket)
		s.serveAlone(socket, held)
	})
	// Until the new socket was connected, it received every client's packets. Their hellos are served here, since a
	// lost hello would cost its client 200 ms.
	for _, stray := range strays {
		if _, ok := helloSource(stray.packet); ok {
			s.separate(stray, local)
		}
	}
	return true
}

// connect returns a socket on the listener's port that is connected to the client. The port can be shared only during
// this call, so that no other process can bind it afterwards.
func (s separator) connect(local *net.UDPAddr, client netip.AddrPort) (*offloadSocket, error) {
	if err := sharePort(s.shared.raw, 1); err != nil {
		return nil, err
	}
	defer func() { _ = sharePort(s.shared.raw, 0) }() // it fails only on a socket that has closed
	dialer := net.Dialer{
		LocalAddr: local,
		Control:   func(_, _ string, socket syscall.RawConn) error { return sharePort(socket, 1) },
	}
	socket, err := dialer.Dial("udp", client.String())
	if err != nil {
		return nil, err
	}
	tuned, err := tune(socket.(*net.UDPConn))
	if err != nil {
		drop(socket)
	}
	return tuned, err
}

func sharePort(socket syscall.RawConn, on int) error {
	var refused error
	err := socket.Control(func(fd uintptr) {
		refused = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, on)
	})
	return errors.Join(err, refused)
}

// serveAlone serves the one connection whose hello the socket holds. A client that is dropped here sends its hello
// again.
func (s separator) serveAlone(socket *offloadSocket, held admission) {
	id, _ := helloSource(socket.pending)
	client := socket.from
	socket.divert = func(packet []byte) (bool, error) {
		// Another client's packet can arrive even after the drain, if the kernel had chosen this socket for it before.
		if socket.from != client {
			return true, nil
		}
		if other, ok := helloSource(packet); ok && !bytes.Equal(other, id) {
			return false, errReplaced
		}
		return false, nil
	}
	var taken atomic.Bool
	admit := func(ctx context.Context, _ *quic.ClientInfo) (context.Context, error) {
		if taken.Swap(true) {
			return nil, errBusy
		}
		return ctx, nil
	}
	transport, listener, err := s.listenOn(socket, admit)
	defer drop(transport)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(held.evicted, s.config.Timeout)
	defer cancel()
	connection, err := listener.Accept(ctx)
	drop(listener) // its queues are as large as all the rest of a link
	if err == nil {
		s.serve(connection, held)
	}
}
