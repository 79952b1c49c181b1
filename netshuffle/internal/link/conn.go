package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/auth"
)

var (
	// ErrSilent means that the peer made no progress for the whole timeout.
	ErrSilent = errors.New("no answer")

	errBusy   = errors.New("the peer has no room for another link")
	errHungUp = errors.New("the peer closed the connection")
)

// Config holds what every transport needs.
type Config struct {
	Listen      string
	Token       auth.Token
	Protocol    string
	Timeout     time.Duration // how long a link may go without progress
	Window      int           // QUIC's receive window on each dialled link
	MaxAccepted int
	Warn        func(string)
	// Serve runs on its own goroutine for each accepted link, which closes when it returns.
	Serve func(*Conn)
}

// Endpoint accepts and dials links.
type Endpoint interface {
	Port() int
	Dial(ctx context.Context, peer string) (*Conn, error)
	// Close closes the accepted links and waits for every Serve to return.
	Close() error
}

type stream interface {
	io.ReadWriter
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// Conn is one link. Only Close may be called concurrently with other methods.
type Conn struct {
	// Key is a secret that only the link's two ends know.
	Key []byte
	// Peer is where an accepted link comes from.
	Peer netip.Addr
	// OnBytes, if set, is called with the time whenever ReadFull gets bytes.
	OnBytes func(time.Time)

	stream  stream
	timeout time.Duration
	close   func()
	slot    *slot       // nil if dialled
	files   *fileSender // nil if encrypted
	bulk    *bulkSocket // beneath stream; nil over QUIC
	read    int         // bytes, since the last write
	local   bool
	heard   bool // a byte has come

	lost, dropped counter
}

// counter follows a count that the transport keeps.
type counter struct {
	read func() uint64 // nil if there is none
	seen uint64
}

func (c *counter) increase() int64 {
	before := c.seen
	if c.read != nil {
		c.seen = max(before, c.read())
	}
	return int64(c.seen - before)
}

func newConn(s stream, state tls.ConnectionState, timeout time.Duration, hangUp func()) (*Conn, error) {
	key, err := state.ExportKeyingMaterial("EXPORTER-dsort-link", nil, 32)
	if err != nil {
		return nil, err
	}
	return &Conn{Key: key, stream: s, timeout: timeout, close: sync.OnceFunc(hangUp)}, nil
}

// Close drops the link at once, and ends any call that is blocked on it.
func (c *Conn) Close() { c.close() }

// ReadFull fills p. It may take any time, as long as bytes keep coming.
func (c *Conn) ReadFull(p []byte) error {
	lastByte := time.Now()
	// Setting a deadline costs more than reading the clock, so the deadline moves only when it has passed.
	err := c.stream.SetReadDeadline(lastByte.Add(c.timeout))
	for len(p) > 0 && err == nil {
		var n int
		n, err = c.stream.Read(p)
		if n > 0 {
			p = p[n:]
			c.read += n
			lastByte = time.Now()
			c.heard = true
			if c.OnBytes != nil {
				c.OnBytes(lastByte)
			}
		}
		if errors.Is(err, os.ErrDeadlineExceeded) && time.Since(lastByte) < c.timeout {
			err = c.stream.SetReadDeadline(lastByte.Add(c.timeout))
		}
	}
	if len(p) == 0 {
		return nil
	}
	return c.unlessProgress(0, err)
}

// Expect says that the peer will send size more bytes without waiting for this end. The link then wakes its reader less
// often. If fewer come, they are read up to lowWaterTimeout late.
func (c *Conn) Expect(size int) {
	if c.bulk != nil {
		c.bulk.announced = c.read + size
	}
}

// Write sends what is queued, and then p. It may take any time, as long as bytes keep going.
func (c *Conn) Write(p []byte) error {
	if err := c.Queue(p); err != nil || c.bulk == nil {
		return err
	}
	return c.unlessProgress(0, c.bulk.flush())
}

// Queue is like Write, but may hold back some bytes until the next Write, to send them with one system call.
func (c *Conn) Queue(p []byte) error {
	c.read = 0
	if c.bulk != nil {
		c.bulk.holding = true
		_, err := c.stream.Write(p)
		c.bulk.holding = false
		return c.unlessProgress(0, err)
	}
	for len(p) > 0 {
		if err := c.stream.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
			return err
		}
		n, err := c.stream.Write(p)
		if err := c.unlessProgress(n, err); err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

func (c *Conn) unlessProgress(n int, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, quicHangUp):
		return errHungUp
	case !c.heard && isReset(err):
		return errBusy // the peer evicted the link, and its reset arrived before its notice of that
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case n == 0:
		return timedOut(c.timeout)
	}
	return nil
}

func timedOut(timeout time.Duration) error {
	return fmt.Errorf("%w for %v", ErrSilent, timeout.Round(time.Millisecond))
}

// AwaitRequest waits on an accepted link for the next request, and fills p with its
// start. An idle link may be closed to make room for another.
func (c *Conn) AwaitRequest(p []byte) error {
	if !c.slot.markIdle() {
		return net.ErrClosed
	}
	if err := c.stream.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	if _, err := io.ReadFull(c.stream, p); err != nil {
		return err
	}
	if !c.slot.markBusy() {
		return net.ErrClosed
	}
	return nil
}

// InMemory reports whether an accepted link is a TCP connection within one host.
func (c *Conn) InMemory() bool { return c.local }

// NewlyLost returns how many packets an accepted link has lost since the last call.
func (c *Conn) NewlyLost() int64 { return c.lost.increase() }

// Overflowed reports whether, since the last call, this host has had no room for packets of a dialled QUIC link.
func (c *Conn) Overflowed() bool { return c.dropped.increase() > 0 }

// drop closes something that has no data left to lose, so that its error does not matter.
func drop(closer io.Closer) { _ = closer.Close() }
