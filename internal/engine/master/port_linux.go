package master

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// sharePort lets other sockets of this user listen on a socket's port. If so many were there before it, it asks for
// all new connections, which the kernel would otherwise spread over those that never answer.
func sharePort(socket syscall.RawConn, before int) error {
	var err error
	controlErr := socket.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
		if err == nil && before > 0 {
			choose := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(before)}
			program := unix.SockFprog{Len: 1, Filter: &choose}
			err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF, &program)
		}
	})
	return errors.Join(controlErr, os.NewSyscallError("setsockopt", err))
}
