package link

import (
	"errors"
	"fmt"
	"net"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const (
	// wantedBuffer is what quic-go asks the kernel for.
	wantedBuffer = 7 << 20
	// smallBuffer is the size below which bursts overflow a socket.
	smallBuffer = 2 << 20
)

// udpSocket embeds the real socket so that quic-go keeps segmentation offload.
type udpSocket struct {
	*net.UDPConn
	connected bool
}

// WriteMsgUDP lets quic-go use a connected socket, and treats a packet that
// this host drops as lost, where quic-go would end the connection.
func (s *udpSocket) WriteMsgUDP(packet, control []byte, to *net.UDPAddr) (n, controlN int, err error) {
	if s.connected {
		to = nil
	}
	n, controlN, err = s.UDPConn.WriteMsgUDP(packet, control, to)
	if droppedHere(err) {
		return len(packet), len(control), nil
	}
	return n, controlN, err
}

// droppedHere reports whether a send failed because a firewall or a full queue of this host dropped its packets.
func droppedHere(err error) bool { return errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOBUFS) }

// checkBuffers gives a hint if the kernel granted socket too little.
func checkBuffers(socket *net.UDPConn, warn func(string)) {
	size := smallBuffer
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	err = raw.Control(func(fd uintptr) {
		for _, option := range []int{unix.SO_RCVBUF, unix.SO_SNDBUF} {
			if granted, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, option); err == nil {
				size = min(size, granted)
			}
		}
	})
	if err == nil && size < smallBuffer {
		warn(fmt.Sprintf("UDP socket buffers of %s may slow QUIC down; raise them with: sysctl -w "+bufferSysctl,
			humanize.Bytes(uint64(size)), wantedBuffer))
	}
}
