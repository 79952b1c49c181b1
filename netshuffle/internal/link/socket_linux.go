package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const bufferSysctl = "net.core.rmem_max=%[2]d net.core.wmem_max=%[2]d"

// bursts lends a buffer to a socket only while it has packets, as most links are idle.
var bursts = Buffers{Size: 64 << 10}

// offloadSocket receives with UDP_GRO: the kernel hands over a whole burst of
// packets in one call, which ReadBatch cuts up for quic-go.
type offloadSocket struct {
	udpSocket
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // bound once, so that a read allocates no closure
	// divert, if set, sees every packet first. A packet that it takes does not reach quic-go. Its error ends the
	// reading.
	divert func(packet []byte) (taken bool, err error)
	backlog
	kernelDrops atomic.Uint32
	outbox      outbox
	sendFailure atomic.Pointer[error]

	call       datagramCall
	burst      Buffer
	pending    []byte
	packetSize int
	control    [192]byte
	controlLen int
	from       netip.AddrPort
	address    *net.UDPAddr
	err        error
}

func tune(socket *net.UDPConn) (*offloadSocket, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &offloadSocket{udpSocket: udpSocket{UDPConn: socket, connected: socket.RemoteAddr() != nil}, raw: raw}
	s.burst.From = &bursts
	s.attempt = s.tryReceive
	s.outbox.init(raw, s.endReading)
	return s, raw.Control(func(fd uintptr) {
		// Where the kernel refuses, every burst is one packet long.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_GRO, 1)
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RXQ_OVFL, 1) // or else drops count as the link's
	})
}

// WriteMsgUDP is what quic-go writes through.
func (s *offloadSocket) WriteMsgUDP(packets, control []byte, to *net.UDPAddr) (n, controlN int, err error) {
	if !s.connected {
		return s.udpSocket.WriteMsgUDP(packets, control, to)
	}
	if err := s.outbox.write(packets, control); err != nil {
		return 0, 0, err
	}
	return len(packets), len(control), nil
}

// endReading makes ReadBatch return err, on which quic-go ends the connection.
func (s *offloadSocket) endReading(err error) {
	s.sendFailure.Store(&err)
	_ = s.SetReadDeadline(time.Now()) // it fails only on a socket that has closed
}

// ReadBatch is what quic-go reads through, from one goroutine.
func (s *offloadSocket) ReadBatch(messages []ipv4.Message, _ int) (count int, err error) {
	for count == 0 {
		if err := s.awaitBurst(); err != nil {
			return 0, err
		}
		s.awaitRoom(len(messages))
		for count < len(messages) && len(s.pending) > 0 {
			packet := s.nextPacket()
			if s.divert != nil {
				taken, err := s.divert(packet)
				if err != nil {
					return 0, err
				}
				if taken {
					continue
				}
			}
			message := &messages[count]
			message.N = copy(message.Buffers[0], packet)
			message.NN = copy(message.OOB, s.control[:s.controlLen])
			message.Addr = s.address
			s.add(message.N)
			count++
		}
	}
	return count, nil
}

func (s *offloadSocket) awaitBurst() error {
	for len(s.pending) == 0 {
		if err := s.raw.Read(s.attempt); err != nil {
			if failure := s.sendFailure.Load(); failure != nil {
				return *failure
			}
			return err
		}
		// A connected socket also reports MTU probes that were too long.
		if s.err != nil && !errors.Is(s.err, unix.EMSGSIZE) && !errors.Is(s.err, unix.EINTR) {
			return os.NewSyscallError("recvmsg", s.err)
		}
	}
	return nil
}

func (s *offloadSocket) nextPacket() []byte {
	packet := s.pending[:min(s.packetSize, len(s.pending))]
	s.pending = s.pending[len(packet):]
	return packet
}

// drain returns the first packet of each burst that is waiting in the socket, up to limit of them.
func (s *offloadSocket) drain(limit int) (waiting []hello) {
	_ = s.raw.Control(func(fd uintptr) { // a socket that has closed has none
		for len(waiting) < limit && s.tryReceive(fd) && s.err == nil {
			waiting = append(waiting, hello{bytes.Clone(s.nextPacket()), s.from})
		}
	})
	return waiting
}

func (s *offloadSocket) tryReceive(fd uintptr) (done bool) {
	burst := s.burst.Bytes()
	n, controlLen, err := s.call.receive(fd, burst, s.control[:])
	s.err = err
	if err != nil {
		s.burst.Release()
		s.pending = nil
		return !errors.Is(err, unix.EAGAIN)
	}
	if from := s.call.source(); from != s.from {
		s.from = from
		s.address = net.UDPAddrFromAddrPort(from)
	}
	s.pending = burst[:n]
	s.packetSize = n
	s.parseControl(s.control[:controlLen])
	// Only a listener needs a packet's local address, to answer from it.
	// Dialled links give up ECN to save quic-go a parse for each packet.
	if !s.connected {
		s.controlLen = controlLen
	}
	return true
}

// parseControl notes the size of a burst's packets, and how many bursts the kernel has had no room for.
func (s *offloadSocket) parseControl(control []byte) {
	for len(control) >= unix.SizeofCmsghdr {
		header, body, rest, err := unix.ParseOneSocketControlMessage(control)
		switch {
		case err != nil:
			return
		case len(body) < 4:
		case header.Level == unix.IPPROTO_UDP && header.Type == unix.UDP_GRO:
			s.packetSize = int(binary.NativeEndian.Uint32(body))
		case header.Level == unix.SOL_SOCKET && header.Type == unix.SO_RXQ_OVFL:
			s.kernelDrops.Store(binary.NativeEndian.Uint32(body))
		}
		control = rest
	}
}

// dropped grows whenever the socket's buffer overflows, or quic-go's queue may have.
func (s *offloadSocket) dropped() uint64 { return uint64(s.kernelDrops.Load()) + s.overruns.Load() }

// checkOffload gives a hint if a connection sends without UDP_SEGMENT.
func checkOffload(enabled bool, warn func(string)) {
	if !enabled {
		warn("QUIC has no segmentation offload here, as on any Linux before 5.0: each packet costs a system call, " +
			"which slows fast links down; the tls transport is not affected")
	}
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
