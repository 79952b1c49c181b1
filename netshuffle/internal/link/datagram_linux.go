package link

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// datagramCall holds the arguments of sendmsg or recvmsg on a non-blocking socket. It makes those calls without telling
// the Go runtime, which would wake its monitor thread for dozens of short sleeps after every idle moment.
type datagramCall struct {
	header unix.Msghdr
	data   unix.Iovec
	name   unix.RawSockaddrInet6 // which has room for an IPv4 address too
}

// send sends data, which must not be empty, to the peer of a connected socket.
func (c *datagramCall) send(fd uintptr, data, control []byte) error {
	_, err := c.call(unix.SYS_SENDMSG, fd, data, control)
	return err
}

func (c *datagramCall) receive(fd uintptr, data, control []byte) (n, controlN int, err error) {
	c.header.Name = (*byte)(unsafe.Pointer(&c.name))
	c.header.Namelen = unix.SizeofSockaddrInet6
	n, err = c.call(unix.SYS_RECVMSG, fd, data, control)
	return n, int(c.header.Controllen), err
}

func (c *datagramCall) call(trap, fd uintptr, data, control []byte) (int, error) {
	c.data.Base = unsafe.SliceData(data)
	c.data.SetLen(len(data))
	c.header.Iov = &c.data
	c.header.SetIovlen(1)
	c.header.Control = unsafe.SliceData(control)
	c.header.SetControllen(len(control))
	n, _, errno := syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&c.header)), 0)
	c.data.Base = nil // an idle socket must not keep a pooled buffer alive
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// source returns where the latest datagram that was received came from.
func (c *datagramCall) source() netip.AddrPort {
	port := binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&c.name.Port))[:])
	if c.name.Family == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&c.name)).Addr), port)
	}
	// A client must have one address, whether its packet came to a socket for IPv4 or to one for both versions.
	address := netip.AddrFrom16(c.name.Addr).Unmap()
	if c.name.Scope_id != 0 {
		address = address.WithZone(strconv.Itoa(int(c.name.Scope_id)))
	}
	return netip.AddrPortFrom(address, port)
}
