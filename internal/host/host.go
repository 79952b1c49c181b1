// Package host describes the machine that a process runs on, and picks its addresses.
package host

import (
	"fmt"
	"net/netip"
	"os"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/shirou/gopsutil/v4/cpu"
	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
)

// Describe returns this machine, with the file system of dir and, if it is valid, the interface that
// has addr. What cannot be found out is left empty.
func Describe(dir string, addr netip.Addr) resultfile.Host {
	h := resultfile.Host{OS: runtime.GOOS, Arch: runtime.GOARCH, Cores: runtime.GOMAXPROCS(0)}
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		h.Name, h.Kernel = unix.ByteSliceToString(name.Nodename[:]), unix.ByteSliceToString(name.Release[:])
	}
	if cpus, err := cpu.Info(); err == nil && len(cpus) > 0 {
		h.CPU = cpus[0].ModelName
	}
	if total, err := memlimit.FromSystem(); err == nil {
		h.Memory = int64(total)
	}
	if volume, err := storage.VolumeOf(dir); err == nil {
		h.FileSystem = volume.Kind
	}
	if !addr.IsValid() {
		return h
	}
	for _, a := range localAddresses() {
		if a.addr == addr {
			h.Interface, h.LinkSpeed = a.name, linkSpeed(a.name)
		}
	}
	h.Loopback = addr.IsLoopback()
	return h
}

// linkSpeed returns bits per second, or zero if the interface does not say.
func linkSpeed(name string) int64 {
	var megabits int64
	if text, err := os.ReadFile("/sys/class/net/" + name + "/speed"); err == nil {
		_, _ = fmt.Sscan(string(text), &megabits)
	}
	return max(megabits, 0) * 1_000_000
}
