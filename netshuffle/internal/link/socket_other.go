//go:build !linux

package link

import (
	"net"
	"syscall"
)

const bufferSysctl = "kern.ipc.maxsockbuf=$((2*%[2]d))"

func tune(socket *net.UDPConn) (*udpSocket, error) {
	return &udpSocket{UDPConn: socket, connected: socket.RemoteAddr() != nil}, nil
}

// Links here share the listening socket.
func (*quicEndpoint) separateLinks(*udpSocket) {}

func (*udpSocket) keepPaceWith(func() uint64) {}

func (*udpSocket) dropped() uint64 { return 0 }

func checkOffload(bool, func(string)) {}

func retransmissions(syscall.RawConn) uint64 { return 0 }
