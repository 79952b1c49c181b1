package protocol

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/heartbeat"
)

const (
	// writeStep is how many bytes must get through within the timeout.
	writeStep = 64 << 10
	// waitsPerTimeout makes a reader's waits longer than the time between two heartbeats.
	waitsPerTimeout = 5
	// GreetingTimeout bounds the handshake and the first message each way.
	GreetingTimeout = 10 * time.Second
)

// Conn is a control connection, which fails when the other end is silent for too long.
type Conn struct {
	socket net.Conn
	reader *bufio.Reader
	// Timeout is zero, for no limit, within one process. It changes only before the connection is shared.
	Timeout time.Duration
}

// NewConn wraps a socket.
func NewConn(socket net.Conn, timeout time.Duration) *Conn {
	c := &Conn{socket: socket, Timeout: timeout}
	c.reader = bufio.NewReader((*watchedSocket)(c))
	return c
}

// watchedSocket reads a connection's socket under the timeout that the connection has at that moment.
type watchedSocket Conn

func (w *watchedSocket) Read(p []byte) (int, error) {
	timeout := func() time.Duration { return w.Timeout }
	return heartbeat.Reader{Source: w.socket, Timeout: timeout, Step: w.Timeout / waitsPerTimeout}.Read(p)
}

func (c *Conn) deadline() time.Time {
	if c.Timeout == 0 {
		return time.Time{}
	}
	return time.Now().Add(c.Timeout)
}

func (c *Conn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// Write sends frames, and joins small ones so that they take one call. Only one goroutine may write at a time.
func (c *Conn) Write(frames ...Frame) error {
	for len(frames) > 0 {
		count, size := 1, len(frames[0])
		for ; count < len(frames) && size+len(frames[count]) <= writeStep; count++ {
			size += len(frames[count])
		}
		joined := frames[0]
		if count > 1 {
			joined = slices.Concat(frames[:count]...)
		}
		if err := c.writeInSteps(joined); err != nil {
			return err
		}
		frames = frames[count:]
	}
	return nil
}

func (c *Conn) writeInSteps(data []byte) error {
	for piece := range slices.Chunk(data, writeStep) {
		if err := c.socket.SetWriteDeadline(c.deadline()); err != nil {
			return err
		}
		if _, err := c.socket.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// Close skips TLS's closing alert, which could block. Every message has its length, so a truncation shows anyway.
func (c *Conn) Close() {
	socket := c.socket
	if secure, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = secure.NetConn()
	}
	_ = socket.Close() // the other end finds out either way
}

// Explain puts the failure of a connection into a few words.
func (c *Conn) Explain(err error) string {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Sprintf("silent for %v", c.Timeout)
	}
	_, broken := errors.AsType[*net.OpError](err)
	if broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "its connection closed"
	}
	return err.Error()
}

// Send writes a report.
func (c *Conn) Send(r Report) error {
	f, err := Encode(r)
	if err != nil {
		return err
	}
	return c.Write(f)
}

// LocalIP returns the address of this end.
func (c *Conn) LocalIP() netip.Addr { return IPOf(c.socket.LocalAddr()) }

// RemoteIP returns the address of the other end.
func (c *Conn) RemoteIP() netip.Addr { return IPOf(c.socket.RemoteAddr()) }

// IPOf returns the address of one end of a TCP connection.
func IPOf(addr net.Addr) netip.Addr {
	tcp, _ := addr.(*net.TCPAddr) // a pipe has none
	return tcp.AddrPort().Addr().Unmap()
}
