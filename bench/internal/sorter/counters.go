package sorter

import (
	"context"
	"net/netip"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// DescribeRequest names what a sorter may use on a host.
type DescribeRequest struct {
	IPs   []netip.Addr
	Paths []string
}

// Gauges says which of a host's counters to read.
type Gauges struct {
	Host    resultfile.Host
	Disks   []resultfile.Disk
	Devices []disk.Device // of Disks
	// CountsCachedReads says that a process's count of block reads proves nothing on one of the file systems.
	CountsCachedReads bool
}

// Describe finds the host's interfaces, and the devices behind the paths.
func Describe(_ context.Context, r DescribeRequest) (Gauges, error) {
	g := Gauges{Host: hostinfo.Describe(r.IPs...)}
	kernel := meter.NewKernel()
	for i, path := range r.Paths {
		volume, err := disk.VolumeOf(path)
		if err != nil {
			return g, err
		}
		if i == 0 {
			g.Host.FileSystem = volume.Kind
		}
		g.CountsCachedReads = g.CountsCachedReads || volume.CountsCachedReads()
		if slices.Contains(g.Devices, volume.Device) {
			continue
		}
		_, counted := kernel.Disk(uint64(volume.Device))
		g.Devices = append(g.Devices, volume.Device)
		g.Disks = append(g.Disks, resultfile.Disk{
			Path: path, ID: meter.DiskID(uint64(volume.Device)), Counted: counted, InMemory: volume.InMemory(),
		})
	}
	return g, nil
}

// Reading is the kernel's counts for all programs on a host.
type Reading struct {
	Counters resultfile.Counters
	// Memory is the bytes that programs hold, without the page cache.
	Memory int64
}

// Read reads the counters.
func (a *Agent) Read(_ context.Context, g Gauges) (r Reading, _ error) {
	// An agent's cores change when it is moved to another NUMA node.
	if a.kernel == nil || !a.kernel.Covers(g.Host.CoreSet) {
		a.kernel = meter.NewKernel()
	}
	r.Memory = a.kernel.HeldMemory()
	r.Counters.BusySeconds = a.kernel.BusySeconds()
	r.Counters.Joules = a.kernel.Joules()
	r.Counters.LinkIn, r.Counters.LinkOut = a.kernel.Link(g.Host.Interface)
	for _, device := range g.Devices {
		counts, _ := a.kernel.Disk(uint64(device))
		r.Counters.Disks = append(r.Counters.Disks, counts)
	}
	return r, nil
}
