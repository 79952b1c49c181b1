package link

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// BatchSize is the memory that a TLS link holds while it sends or receives a reply.
const BatchSize = 256 << 10

const (
	// A reader that is due more than minLowWater bytes sleeps until they have come, or maxLowWater of them.
	minLowWater = 32 << 10
	maxLowWater = 512 << 10
	// lowWaterTimeout ends that sleep, so that a slow link is not taken for a silent one.
	lowWaterTimeout = 50 * time.Millisecond
)

var batches = Buffers{Size: BatchSize}

// bulkSocket is a TCP socket that moves many bytes for each system call and each wake-up. Left alone, crypto/tls makes
// a call for every record of 16 KiB, and the kernel wakes a reader for every burst of packets.
type bulkSocket struct {
	*net.TCPConn
	raw       syscall.RawConn
	timeout   time.Duration
	encrypted bool

	// While holding is set, writes gather in held as long as they fit. An encrypted link holds them in a batch. A plain
	// one only holds headers, so that its data is never copied.
	holding bool
	held    []byte
	out     Buffer
	headers [4 * HeaderSize]byte
	vector  [2][]byte
	unsent  net.Buffers

	// The peer is silent until it is written to, so these count from the last write: the bytes that the peer has
	// announced, and those that were taken from the kernel. Encryption only adds to what is announced.
	announced, taken int
	in               Buffer
	unread           []byte // the part of in that Read has yet to return
	lowWater         int
	readDeadline     time.Time
	attempt          readAttempt
}

// readAttempt is one call of receive. Its step is bound once, so that a call allocates nothing.
type readAttempt struct {
	step func(socket uintptr) (done bool)
	into []byte
	n    int
	err  error
}

func newBulkSocket(conn *net.TCPConn, timeout time.Duration, encrypted bool) (*bulkSocket, error) {
	raw, err := conn.SyscallConn()
	s := &bulkSocket{
		TCPConn: conn, raw: raw, timeout: timeout, encrypted: encrypted, lowWater: 1,
		out: Buffer{From: &batches}, in: Buffer{From: &batches},
	}
	s.attempt.step = s.readOrWait
	return s, err
}

func (s *bulkSocket) Write(p []byte) (int, error) {
	s.announced = 0
	s.taken = 0
	if s.holding && s.held == nil {
		s.held = s.headers[:0]
		if s.encrypted {
			s.held = s.out.Bytes()[:0]
		}
	}
	if s.holding && len(p) <= cap(s.held)-len(s.held) {
		s.held = append(s.held, p...)
		return len(p), nil
	}
	if err := s.send(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// flush sends what is held, and gives up the batch.
func (s *bulkSocket) flush() error {
	err := s.send(nil)
	s.held = nil
	clear(s.vector[:])
	s.out.Release()
	return err
}

// send sends what is held and then p. crypto/tls cannot go on after a write has passed its deadline, so send handles
// deadlines itself, and fails only if no byte has gone for the whole timeout.
func (s *bulkSocket) send(p []byte) error {
	s.vector = [2][]byte{s.held, p}
	s.unsent = slices.DeleteFunc(s.vector[:], func(piece []byte) bool { return len(piece) == 0 })
	left := len(s.held) + len(p)
	s.held = s.held[:0]
	for left > 0 {
		if err := s.SetWriteDeadline(time.Now().Add(s.timeout)); err != nil {
			return err
		}
		n, err := s.sendSome()
		left -= n
		if err != nil && (n == 0 || !errors.Is(err, os.ErrDeadlineExceeded)) {
			return err
		}
	}
	return nil
}

// sendSome uses a plain write where it can, since only that tells the race detector of the order that it makes.
func (s *bulkSocket) sendSome() (int, error) {
	if len(s.unsent) > 1 {
		n, err := s.unsent.WriteTo(s.TCPConn)
		return int(n), err
	}
	n, err := s.TCPConn.Write(s.unsent[0])
	s.unsent[0] = s.unsent[0][n:]
	return n, err
}

func (s *bulkSocket) SetReadDeadline(t time.Time) error {
	s.readDeadline = t
	return s.TCPConn.SetReadDeadline(t)
}

func (s *bulkSocket) due() int { return s.announced - s.taken }

// Read reads ahead of crypto/tls when more is due than that asks for.
func (s *bulkSocket) Read(p []byte) (n int, err error) {
	if len(s.unread) == 0 {
		if !s.encrypted || s.due() <= len(p) {
			return s.receive(p)
		}
		n, err = s.receive(s.in.Bytes())
		s.unread = s.in.Bytes()[:n]
	}
	n = copy(p, s.unread)
	s.unread = s.unread[n:]
	if len(s.unread) == 0 {
		s.unread = nil
		s.in.Release()
	}
	return n, err
}

// receive takes what the kernel has, and waits if that is nothing.
func (s *bulkSocket) receive(p []byte) (int, error) {
	if s.due() < minLowWater && s.lowWater == 1 {
		n, err := s.TCPConn.Read(p)
		s.taken += n
		return n, err
	}
	a := &s.attempt
	a.into = p
	defer func() { a.into = nil }()
	for {
		wake := time.Now().Add(min(lowWaterTimeout, s.timeout/8))
		last := !s.readDeadline.IsZero() && s.readDeadline.Before(wake)
		if last {
			wake = s.readDeadline
		}
		err := s.TCPConn.SetReadDeadline(wake)
		if err == nil {
			err = s.raw.Read(a.step)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) && !last {
			s.announced = 0 // some systems return nothing while less than the low-water mark has come
			continue
		}
		if err == nil {
			err = s.TCPConn.SetReadDeadline(s.readDeadline)
		}
		switch {
		case err != nil:
			return 0, err
		case a.err != nil:
			return 0, &net.OpError{Op: "read", Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: a.err}
		case a.n == 0:
			return 0, io.EOF
		}
		s.taken += a.n
		return a.n, nil
	}
}

// readOrWait reports false if there is nothing to read, and has then told the kernel how much is worth waking for.
func (s *bulkSocket) readOrWait(socket uintptr) (done bool) {
	wanted := 1
	if s.due() >= minLowWater {
		wanted = min(s.due(), maxLowWater)
	}
	for {
		a := &s.attempt
		a.n, a.err = syscall.Read(int(socket), a.into)
		if !errors.Is(a.err, unix.EAGAIN) {
			if errors.Is(a.err, unix.EINTR) {
				continue
			}
			return true
		}
		if wanted == s.lowWater {
			return false
		}
		if a.err = unix.SetsockoptInt(int(socket), unix.SOL_SOCKET, unix.SO_RCVLOWAT, wanted); a.err != nil {
			return true
		}
		lowered := wanted < s.lowWater
		s.lowWater = wanted
		if !lowered { // otherwise it reads again, since older kernels would not report what has just come
			return false
		}
	}
}
