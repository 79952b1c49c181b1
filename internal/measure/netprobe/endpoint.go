// Package netprobe measures a network with plain sockets.
//
// The shuffle paces its senders, so its rate says what dsort does with a link, which for a moment may be far less than
// the link can do. This package finds that limit itself, as iperf3 would, and also whether packets of each kind pass.
//
// A TCP client sends the Key and then credits, each a big-endian count of the bytes of noise that it wants next. A UDP
// packet is the Key, the sender's number, and padding. Nothing answers a UDP packet.
package netprobe

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/linkprobe"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// maxClients leaves room for the streams of all peers at once.
	maxClients = 4096
	// keyTimeout ends a connection that does not start with the key, and clientTimeout any other that makes no
	// progress.
	keyTimeout    = 5 * time.Second
	clientTimeout = 30 * time.Second
	acceptPause   = 20 * time.Millisecond
)

// Key keeps strangers from loading an Endpoint, or from adding to its counts. It guards only noise, and so travels in
// the clear.
type Key [16]byte

// NewKey returns a random key.
func NewKey() (k Key) {
	_, _ = rand.Read(k[:]) // it cannot fail
	return k
}

func (k Key) opens(data []byte) bool {
	return len(data) >= len(k) && subtle.ConstantTimeCompare(k[:], data[:len(k)]) == 1
}

// Ports are those of an Endpoint.
type Ports struct{ TCP, UDP uint16 }

// Endpoint serves noise over TCP, and counts UDP packets, on one address.
type Endpoint struct {
	key      Key
	ip       netip.Addr
	listener *net.TCPListener
	packets  *net.UDPConn
	stop     context.CancelFunc
	serving  sync.WaitGroup

	mu      sync.Mutex
	arrived map[Sender]Tally
}

// Listen opens an Endpoint on free ports.
func Listen(ip netip.Addr, key Key) (*Endpoint, error) {
	e := &Endpoint{key: key, ip: ip, arrived: map[Sender]Tally{}}
	var err error
	if e.listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0))); err != nil {
		return nil, err
	}
	if e.packets, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, 0))); err != nil {
		return nil, errors.Join(err, e.listener.Close())
	}
	_ = e.packets.SetReadBuffer(packetBuffer) // packets that the socket has no room for are told from lost ones
	var ctx context.Context
	ctx, e.stop = context.WithCancel(context.Background())
	e.serving.Go(func() { e.accept(ctx) })
	e.serving.Go(e.countPackets)
	return e, nil
}

// Ports returns the ports on which the endpoint listens.
func (e *Endpoint) Ports() Ports {
	return Ports{uint16(e.listener.Addr().(*net.TCPAddr).Port), uint16(e.packets.LocalAddr().(*net.UDPAddr).Port)}
}

// Close ends every connection.
func (e *Endpoint) Close() error {
	e.stop()
	defer e.serving.Wait()
	return errors.Join(e.listener.Close(), e.packets.Close())
}

func (e *Endpoint) accept(ctx context.Context) {
	clients := make(chan struct{}, maxClients)
	for ctx.Err() == nil {
		conn, err := e.listener.AcceptTCP()
		if err != nil {
			parallel.Pause(ctx, acceptPause) // the process may be out of descriptors
			continue
		}
		select {
		case clients <- struct{}{}:
			e.serving.Go(func() {
				defer func() { <-clients }()
				defer context.AfterFunc(ctx, func() { reset(conn) })()
				defer reset(conn)
				_ = e.serve(conn) // a client ends its stream by hanging up
			})
		default:
			reset(conn)
		}
	}
}

func (e *Endpoint) serve(conn *net.TCPConn) error {
	var key Key
	if err := conn.SetDeadline(time.Now().Add(keyTimeout)); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, key[:]); err != nil || !e.key.opens(key[:]) {
		return err
	}
	noise := linkprobe.Noise()
	for {
		var credit uint64
		if err := binary.Read(conn, binary.BigEndian, &credit); err != nil {
			return err
		}
		for credit > 0 {
			if err := conn.SetDeadline(time.Now().Add(clientTimeout)); err != nil {
				return err
			}
			n, err := conn.Write(noise[:min(credit, uint64(len(noise)))])
			if err != nil {
				return err
			}
			credit -= uint64(n)
		}
	}
}

// reset closes a connection and drops what it has yet to send, which would otherwise load the next round.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}

// dial opens a stream from the endpoint's own address, so that it takes that address's network. Its first credit is
// for so many bytes.
func (e *Endpoint) dial(ctx context.Context, peer netip.AddrPort, credit uint64) (*net.TCPConn, error) {
	conn, err := (&net.Dialer{}).DialTCP(ctx, "tcp", netip.AddrPortFrom(e.ip, 0), peer)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	if err = conn.SetDeadline(deadline); err == nil {
		_, err = conn.Write(binary.BigEndian.AppendUint64(e.key[:], credit))
	}
	if err != nil {
		reset(conn)
		return nil, err
	}
	context.AfterFunc(ctx, func() { reset(conn) })
	return conn, nil
}

func grant(conn *net.TCPConn, credit uint64) error {
	return binary.Write(conn, binary.BigEndian, credit)
}
