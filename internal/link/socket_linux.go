package link

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const bufferSysctl = "net.core.rmem_max=%[2]d net.core.wmem_max=%[2]d"

// offloadSocket receives with UDP_GRO: the kernel hands over a whole burst of
// packets in one call, which ReadBatch cuts up for quic-go.
type offloadSocket struct {
	udpSocket
	burst      [64 << 10]byte
	control    [128]byte
	controlLen int
	pending    []byte
	packetSize int
	from       netip.AddrPort
	address    *net.UDPAddr
}

func tune(socket *net.UDPConn) net.PacketConn {
	if raw, err := socket.SyscallConn(); err == nil {
		// Where the kernel refuses, every burst is one packet long.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_GRO, 1) })
	}
	return &offloadSocket{udpSocket: udpSocket{UDPConn: socket, connected: socket.RemoteAddr() != nil}}
}

// ReadBatch is what quic-go reads through, from one goroutine.
func (s *offloadSocket) ReadBatch(messages []ipv4.Message, _ int) (int, error) {
	for len(s.pending) == 0 {
		// A connected socket also reports MTU probes that were too long.
		if err := s.receive(); err != nil && !errors.Is(err, unix.EMSGSIZE) {
			return 0, err
		}
	}
	count := 0
	for ; count < len(messages) && len(s.pending) > 0; count++ {
		size := min(s.packetSize, len(s.pending))
		message := &messages[count]
		message.N = copy(message.Buffers[0], s.pending[:size])
		message.NN = copy(message.OOB, s.control[:s.controlLen])
		message.Addr = s.address
		s.pending = s.pending[size:]
	}
	return count, nil
}

func (s *offloadSocket) receive() error {
	n, controlLen, _, from, err := s.ReadMsgUDPAddrPort(s.burst[:], s.control[:])
	if err != nil {
		return err
	}
	if from != s.from {
		s.from, s.address = from, net.UDPAddrFromAddrPort(from)
	}
	s.pending, s.controlLen, s.packetSize = s.burst[:n], controlLen, packetSize(s.control[:controlLen], n)
	return nil
}

func packetSize(control []byte, burstSize int) int {
	for len(control) >= unix.SizeofCmsghdr {
		header, body, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			break
		}
		if header.Level == unix.IPPROTO_UDP && header.Type == unix.UDP_GRO && len(body) >= 4 {
			return int(binary.NativeEndian.Uint32(body))
		}
		control = rest
	}
	return burstSize
}

// retransmissions returns a TCP socket's count, or 0 once it has closed.
func retransmissions(socket syscall.RawConn) (count uint64) {
	_ = socket.Control(func(fd uintptr) {
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			count = uint64(info.Total_retrans)
		}
	})
	return count
}
