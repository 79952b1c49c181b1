//go:build linux && cluster

package cluster

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// smallBuffersFlag makes the test binary run the rest of its command line through execWithSmallBuffers.
const smallBuffersFlag = "--small-buffers"

// execWithSmallBuffers becomes a program whose requests for larger socket buffers succeed and change
// nothing, as on a host with stock settings. The sysctls themselves hold for the whole machine.
func execWithSmallBuffers(args []string) error {
	const (
		load        = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ
		finish      = unix.BPF_RET
		// Offsets in struct seccomp_data, on a little-endian machine.
		call   = 0
		level  = 24
		option = 32
	)
	filter := []unix.SockFilter{
		{Code: load, K: call},
		{Code: jumpIfEqual, K: unix.SYS_SETSOCKOPT, Jf: 8},
		{Code: load, K: level},
		{Code: jumpIfEqual, K: unix.SOL_SOCKET, Jf: 6},
		{Code: load, K: option},
		{Code: jumpIfEqual, K: unix.SO_RCVBUF, Jt: 3},
		{Code: jumpIfEqual, K: unix.SO_SNDBUF, Jt: 2},
		{Code: jumpIfEqual, K: unix.SO_RCVBUFFORCE, Jt: 1},
		{Code: jumpIfEqual, K: unix.SO_SNDBUFFORCE, Jf: 1},
		{Code: finish, K: unix.SECCOMP_RET_ERRNO}, // with error 0
		{Code: finish, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return unix.Exec(args[0], args, os.Environ())
}
