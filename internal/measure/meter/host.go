package meter

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// Describe returns this machine, with the interfaces that have ips. What cannot be found
// out is left empty, and so is the file system, which depends on the caller's directories.
func Describe(ips ...netip.Addr) resultfile.Host {
	h := resultfile.Host{OS: runtime.GOOS, Arch: runtime.GOARCH, Cores: runtime.GOMAXPROCS(0)}
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		h.Name, h.Kernel = unix.ByteSliceToString(name.Nodename[:]), unix.ByteSliceToString(name.Release[:])
	}
	kernel := NewKernel()
	h.CPU, h.Boot, h.CPUQuota = cpuModel(), boot(), kernel.cpuQuota()
	h.UsableMemory = 2 * mem.DefaultBudget(1)
	h.CoreSet, h.Processors = kernel.allowedCores(), runtime.NumCPU()
	if total, err := memlimit.FromSystem(); err == nil {
		h.Memory = int64(total)
	}
	var names []string
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addrs, _ := i.Addrs()
		if slices.ContainsFunc(addrs, func(a net.Addr) bool {
			prefix, err := netip.ParsePrefix(a.String())
			return err == nil && slices.Contains(ips, prefix.Addr())
		}) {
			names, h.LinkSpeed = append(names, i.Name), h.LinkSpeed+linkSpeed(i.Name)
		}
	}
	if len(ips) > 0 {
		h.Interface, h.Loopback, h.Address = strings.Join(names, "+"), ips[0].IsLoopback(), ips[0].String()
	}
	return h
}

// BootID changes when the host restarts. It is empty where that cannot be told.
var BootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it
	return strings.TrimSpace(string(id))
})

// KernelID tells the kernel that runs this process from all others, as far as that can be done.
func KernelID() string {
	host, _ := os.Hostname() // without one, all hosts look alike
	return cmp.Or(BootID(), "host "+host)
}

// boot is KernelID as a result file has it.
func boot() string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(KernelID()))) }

// linkSpeed returns bits per second, or zero if the interface does not say.
func linkSpeed(name string) int64 {
	var megabits int64
	if text, err := os.ReadFile("/sys/class/net/" + name + "/speed"); err == nil {
		_, _ = fmt.Sscan(string(text), &megabits)
	}
	return max(megabits, 0) * 1_000_000
}

// Processors returns how many the host has, whether or not this process may use them.
func Processors() int {
	stat, err := os.ReadFile("/proc/stat")
	if err != nil {
		return runtime.NumCPU()
	}
	return strings.Count(string(stat), "\ncpu") // the first line is their sum
}
