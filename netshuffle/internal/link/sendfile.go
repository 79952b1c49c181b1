package link

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// fileSender calls sendfile with an explicit offset. The net package's own
// path moves the file's position, which concurrent replies share.
type fileSender struct {
	socket    syscall.RawConn
	step      func(socket uintptr) bool // bound once, so that a call allocates nothing
	file      int
	offset    int64
	remaining int
}

func newFileSender(socket syscall.RawConn) *fileSender {
	s := &fileSender{socket: socket}
	s.step = s.sendUntilBlocked
	return s
}

func (s *fileSender) sendUntilBlocked(socket uintptr) (done bool) {
	for s.remaining > 0 {
		offset := s.offset // only some systems advance it
		n, err := unix.Sendfile(int(socket), s.file, &offset, s.remaining)
		if n > 0 {
			s.offset += int64(n)
			s.remaining -= n
		}
		if errors.Is(err, unix.EAGAIN) {
			return s.remaining == 0
		}
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			break
		}
	}
	return true
}

// SendsFiles reports whether SendFile may be called.
func (c *Conn) SendsFiles() bool { return c.files != nil }

// SendFile has the kernel send up to size bytes of file, after what is queued.
// It stops short without an error where sendfile does, since that call does not say whether the file
// or the socket is at fault: reading and writing the rest will tell.
func (c *Conn) SendFile(file *os.File, offset int64, size int) (sent int, err error) {
	defer runtime.KeepAlive(file)
	if err := c.Write(nil); err != nil {
		return 0, err
	}
	s := c.files
	s.file = int(file.Fd())
	s.offset = offset
	s.remaining = size
	for {
		if err := c.stream.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
			return size - s.remaining, err
		}
		before := s.remaining
		err := s.socket.Write(s.step)
		if fatal := c.unlessProgress(before-s.remaining, err); err == nil || fatal != nil {
			return size - s.remaining, fatal
		}
	}
}
