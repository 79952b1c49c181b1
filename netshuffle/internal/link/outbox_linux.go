package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// The kernel's limits for one send with UDP_SEGMENT.
const (
	maxBurstBytes   = 65_400
	maxBurstPackets = 64
)

// outbox sends on a connected socket. quic-go writes at most 20 KiB at a time, and each acknowledgement alone. A send
// costs the kernels of both hosts much the same whatever its size, so outbox joins the writes that follow each other
// at once. It sets no timer: what it holds goes out as soon as the Go scheduler runs another goroutine.
type outbox struct {
	raw syscall.RawConn
	// fail is told of an error that ends the connection, if no write is there to return it.
	fail func(error)
	// These are bound once, so that a send allocates no closure.
	attempt    func(fd uintptr) bool
	flushLater func()

	mu sync.Mutex
	// direct is set from a joined send that fails until the path has carried a burst again. Meanwhile quic-go must see
	// each error, to fall back on single packets.
	direct    bool
	scheduled bool // flushLater is about to run

	buffer     Buffer
	held       []byte
	packetSize int    // of all the held packets but the last, which may be shorter
	control    []byte // that came with them

	call                 datagramCall
	sending, sendControl []byte
	sendErr              error
}

func (o *outbox) init(raw syscall.RawConn, fail func(error)) {
	o.raw = raw
	o.fail = fail
	o.buffer.From = &bursts
	o.attempt = func(fd uintptr) bool {
		o.sendErr = o.call.send(fd, o.sending, o.sendControl)
		return !errors.Is(o.sendErr, unix.EAGAIN)
	}
	o.flushLater = func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.scheduled = false
		o.flush()
	}
}

// segmentField returns the part of control that holds the size of a burst's packets, or nil if there is none.
func segmentField(control []byte) []byte {
	for len(control) >= unix.SizeofCmsghdr {
		header, body, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			break
		}
		if header.Level == unix.IPPROTO_UDP && header.Type == unix.UDP_SEGMENT {
			return body
		}
		control = rest
	}
	return nil
}

// write sends packets in the order of its calls. quic-go gives no packet size with a handshake, an MTU probe or a
// close, so those have gone out when write returns.
func (o *outbox) write(packets, control []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	size := len(packets)
	field := segmentField(control)
	if field != nil {
		size = min(size, int(binary.NativeEndian.Uint16(field)))
	}
	if !o.continuedBy(len(packets), size, control) {
		o.flush()
	}
	short := len(packets)%size != 0
	if field == nil || o.direct || short && o.held == nil {
		err := o.send(packets, control)
		if err == nil && len(packets) > size {
			o.direct = false
		}
		return err
	}
	if o.held == nil {
		o.held = o.buffer.Bytes()[:0]
		o.packetSize = size
		o.control = append(o.control[:0], control...)
	}
	o.held = append(o.held, packets...)
	if !o.continuedBy(len(packets), size, control) {
		o.flush()
	} else if !o.scheduled {
		o.scheduled = true
		go o.flushLater()
	}
	return nil
}

// continuedBy reports whether so many bytes, in packets of the given size, can go in one send with those that are held.
func (o *outbox) continuedBy(length, size int, control []byte) bool {
	return o.held != nil && len(o.held)%o.packetSize == 0 &&
		(size == o.packetSize || length < o.packetSize) &&
		len(o.held)+length <= min(maxBurstBytes, maxBurstPackets*o.packetSize) &&
		bytes.Equal(control, o.control)
}

func (o *outbox) flush() {
	if o.held == nil {
		return
	}
	binary.NativeEndian.PutUint16(segmentField(o.control), uint16(o.packetSize))
	err := o.send(o.held, o.control)
	o.held = nil
	o.buffer.Release()
	if err == nil {
		return
	}
	// If the path has changed, these packets count as lost, and the next write meets the error itself.
	o.direct = true
	if errors.Is(err, unix.ECONNREFUSED) {
		o.fail(err) // the kernel reports this only once
	}
}

func (o *outbox) send(packets, control []byte) error {
	o.sending = packets
	o.sendControl = control
	err := o.raw.Write(o.attempt)
	o.sending = nil
	if err != nil || droppedHere(o.sendErr) {
		return err
	}
	return os.NewSyscallError("sendmsg", o.sendErr)
}
