package link

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/auth"
)

// The server opens with one of these bytes. It repeats the welcome inside TLS
// once it has checked the client. From there on a plain link is in the clear.
const (
	greetWelcome = 0xD5
	greetBusy    = 0xD6
)

const acceptPause = 20 * time.Millisecond

type tcpEndpoint struct {
	config         Config
	encrypted      bool
	server, client *tls.Config
	listener       *net.TCPListener
	gate           *gate
	running        sync.WaitGroup
}

// ListenTCP returns an Endpoint whose links are authenticated but not encrypted.
func ListenTCP(config Config) (Endpoint, error) { return listenTCP(config, false) }

func listenTCP(config Config, encrypted bool) (Endpoint, error) {
	address, err := net.ResolveTCPAddr("tcp", config.Listen)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	e := &tcpEndpoint{
		config:    config,
		encrypted: encrypted,
		server:    config.Token.ServerTLS(config.Protocol),
		client:    config.Token.ClientTLS(config.Protocol),
		listener:  listener,
		gate:      newGate(config.MaxAccepted),
	}
	e.server.DynamicRecordSizingDisabled = true
	e.running.Go(e.accept)
	return e, nil
}

func (e *tcpEndpoint) Port() int { return e.listener.Addr().(*net.TCPAddr).Port }

func (e *tcpEndpoint) Close() error {
	err := e.listener.Close()
	e.gate.close()
	e.running.Wait()
	return err
}

func (e *tcpEndpoint) accept() {
	for {
		socket, err := e.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause) // out of descriptors, most likely, which passes
			continue
		}
		slot := e.gate.admit(func() { drop(socket) })
		if slot == nil {
			_, _ = socket.Write([]byte{greetBusy}) // a client that misses this fails by itself
			drop(socket)
			continue
		}
		e.running.Go(func() {
			defer slot.leave()
			defer drop(socket)
			// A refused client learns the reason from its TLS alert.
			if conn, err := e.welcome(socket, slot); err == nil {
				e.config.Serve(conn)
			}
		})
	}
}

func (e *tcpEndpoint) welcome(socket *net.TCPConn, slot *slot) (*Conn, error) {
	if err := socket.SetDeadline(time.Now().Add(e.config.Timeout)); err != nil {
		return nil, err
	}
	if _, err := socket.Write([]byte{greetWelcome}); err != nil {
		return nil, err
	}
	beneath, err := newBulkSocket(socket, e.config.Timeout, e.encrypted)
	if err != nil {
		return nil, err
	}
	secure := tls.Server(beneath, e.server)
	if err := secure.Handshake(); err != nil {
		return nil, err
	}
	if !slot.markBusy() {
		return nil, errBusy
	}
	if _, err := secure.Write([]byte{greetWelcome}); err != nil {
		return nil, err
	}
	conn, err := e.open(beneath, secure)
	if err != nil {
		return nil, err
	}
	conn.Peer = socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
	conn.local = conn.Peer.IsLoopback() || conn.Peer == socket.LocalAddr().(*net.TCPAddr).AddrPort().Addr()
	conn.slot = slot
	if !e.encrypted {
		conn.files = newFileSender(beneath.raw)
	}
	conn.lost.read = func() uint64 { return retransmissions(beneath.raw) }
	return conn, nil
}

// open makes a link of a socket whose handshake is over.
func (e *tcpEndpoint) open(socket *bulkSocket, secure *tls.Conn) (*Conn, error) {
	var s stream = socket
	if e.encrypted {
		s = secure
	}
	conn, err := newConn(s, secure.ConnectionState(), e.config.Timeout, func() { drop(socket) })
	if err == nil {
		conn.bulk = socket
	}
	return conn, err
}

func (e *tcpEndpoint) Dial(ctx context.Context, peer string) (*Conn, error) {
	socket, err := (&net.Dialer{Timeout: e.config.Timeout}).DialContext(ctx, "tcp", peer)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { drop(socket) })()
	conn, err := e.introduce(socket.(*net.TCPConn))
	if err != nil {
		drop(socket)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, timedOut(e.config.Timeout)
	}
	return conn, auth.Explain(err)
}

func (e *tcpEndpoint) introduce(socket *net.TCPConn) (*Conn, error) {
	if err := socket.SetDeadline(time.Now().Add(e.config.Timeout)); err != nil {
		return nil, err
	}
	if err := readGreeting(socket); err != nil {
		return nil, err
	}
	beneath, err := newBulkSocket(socket, e.config.Timeout, e.encrypted)
	if err != nil {
		return nil, err
	}
	secure := tls.Client(beneath, e.client)
	err = readGreeting(secure)
	if errors.Is(err, errHungUp) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return nil, errBusy // a refusal would have come with an alert, so this is an eviction
	}
	if err != nil {
		return nil, err
	}
	return e.open(beneath, secure)
}

func readGreeting(from io.Reader) error {
	var greeting [1]byte
	_, err := io.ReadFull(from, greeting[:])
	switch {
	case errors.Is(err, io.EOF):
		return errHungUp
	case err != nil:
		return err
	case greeting[0] == greetBusy:
		return errBusy
	case greeting[0] != greetWelcome:
		return auth.ErrWrongProtocol
	}
	return nil
}
