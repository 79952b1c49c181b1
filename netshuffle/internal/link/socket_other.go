//go:build !linux

package link

import (
	"net"
	"syscall"
)

const bufferSysctl = "kern.ipc.maxsockbuf=$((2*%[2]d))"

func tune(socket *net.UDPConn) (net.PacketConn, error) {
	return &udpSocket{UDPConn: socket, connected: socket.RemoteAddr() != nil}, nil
}

func retransmissions(syscall.RawConn) uint64 { return 0 }
