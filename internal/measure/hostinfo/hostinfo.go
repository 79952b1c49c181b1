// Package hostinfo describes this host for the result file.
package hostinfo

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"runtime"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// Describe returns this machine, with the interfaces that have ips. What cannot be found
// out is left empty, and so is the file system, which depends on the caller's directories.
func Describe(ips ...netip.Addr) resultfile.Host {
	h := resultfile.Host{OS: runtime.GOOS, Arch: runtime.GOARCH, Cores: runtime.GOMAXPROCS(0)}
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		h.Name = unix.ByteSliceToString(name.Nodename[:])
		h.Kernel = unix.ByteSliceToString(name.Release[:])
	}
	h.CPU = cpuModel()
	h.Boot = meter.ShortKernelID()
	root := os.DirFS("/")
	h.CPUQuota = cpuQuota(root)
	h.UsableMemory = 2 * mem.DefaultBudget(1)
	h.CoreSet = meter.NewKernel().AllowedCores()
	h.Processors = runtime.NumCPU()
	if total, err := memlimit.FromSystem(); err == nil {
		h.Memory = int64(total)
	}
	var names []string
	for _, i := range InterfacesWith(ips...) {
		if names == nil {
			h.MTU = i.MTU
			h.Card = cardOf(root, i.Name)
		}
		names = append(names, i.Name)
		h.MTU = min(h.MTU, i.MTU)
		h.Members = append(h.Members, cardsBelow(root, i.Name)...)
		h.PhysicalSpeed += physicalSpeed(root, i.Name)
	}
	// What any other interface states is made up: a veth says 10 Gbit/s, whatever carries its packets.
	h.LinkSpeed = h.PhysicalSpeed
	if len(ips) > 0 {
		h.Interface = strings.Join(names, "+")
		h.Loopback = ips[0].IsLoopback()
		h.Address = ips[0].String()
	}
	return h
}

// cpuQuota returns how many cores' time the tightest of this process's cgroups allows, or zero if none sets a limit.
func cpuQuota(root fs.FS) (cores float64) {
	lowerTo := func(files ...string) {
		var text string
		for _, name := range files {
			data, _ := fs.ReadFile(root, name) // a cgroup need not have the file
			text += strings.TrimSpace(string(data)) + " "
		}
		var quota, period float64
		// A cgroup without a limit has "max" or -1 for its quota.
		if _, err := fmt.Sscan(text, &quota, &period); err != nil || quota <= 0 || period <= 0 {
			return
		}
		if cores == 0 || quota/period < cores {
			cores = quota / period
		}
	}
	for _, dir := range mem.Cgroups(root, "") {
		lowerTo(dir + "/cpu.max")
	}
	for _, dir := range mem.Cgroups(root, "cpu") {
		lowerTo(dir+"/cpu.cfs_quota_us", dir+"/cpu.cfs_period_us")
	}
	return cores
}
