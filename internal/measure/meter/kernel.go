package meter

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const sectorBytes = 512

// Kernel reads Linux's counters. A counter that the system does not have, or will not show, reads as zero.
//
// Package procfs parses /proc. The few files of /sys are read by hand, since each is only a list of numbers, and since
// procfs's own readers of them build only on Linux and cannot find a device by its number.
type Kernel struct {
	root  string
	proc  procfs.FS
	cores []int // that this process may use
	zones []powerZone
	// joules is the sum over the zones since the first reading.
	joules float64
}

// powerZone is one of RAPL's energy counters, in microjoules.
type powerZone struct {
	dir         string
	last, wraps int64
}

// NewKernel returns a reader of this system's counters.
func NewKernel() *Kernel { return kernelAt("/") }

func kernelAt(root string) *Kernel {
	k := &Kernel{root: root}
	var err error
	if k.proc, err = procfs.NewFS(filepath.Join(root, "proc")); err != nil {
		k.proc, _ = procfs.NewFS(root) // every reading fails there, whereas the zero FS reads the working directory
	}
	k.cores = ParseCoreList(k.AllowedCores())
	dirs, _ := fs.Glob(os.DirFS(root), "sys/class/powercap/intel-rapl:*") // AMD's have this name too
	for _, dir := range dirs {
		// Other zones are parts of a package, or the whole board.
		if name := k.text(dir + "/name"); strings.HasPrefix(name, "package") || name == "dram" {
			k.zones = append(k.zones,
				powerZone{dir, k.number(dir + "/energy_uj"), k.number(dir + "/max_energy_range_uj")})
		}
	}
	return k
}

// text returns a file's content without the space around it, or nothing if the file cannot be read. A worker reads
// several files for each status, and os.ReadFile would offer each to the poller, with six more system calls.
func (k *Kernel) text(name string) string {
	// The name is not cleaned, since .. after a link is for the kernel to follow.
	fd, err := unix.Open(strings.TrimSuffix(k.root, "/")+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	file := os.NewFile(uintptr(fd), name)
	data, _ := io.ReadAll(file)
	_ = file.Close() // it was only read
	return strings.TrimSpace(string(data))
}

func (k *Kernel) numbers(name string) (numbers Numbers) {
	for word := range strings.FieldsSeq(k.text(name)) {
		n, _ := strconv.ParseInt(word, 10, 64)
		numbers = append(numbers, n)
	}
	return numbers
}

func (k *Kernel) number(name string) int64 { return k.numbers(name).At(0) }

// AllowedCores returns the cores that this process may use, such as 0-3,8. Result files hold the kernel's own spelling
// of the list, which procfs does not keep.
func (k *Kernel) AllowedCores() string {
	_, rest, _ := strings.Cut(k.text("proc/self/status"), "Cpus_allowed_list:")
	list, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(list)
}

// Covers reports whether BusySeconds counts the cores of a list, and no others.
func (k *Kernel) Covers(list string) bool { return slices.Equal(k.cores, ParseCoreList(list)) }

// ParseCoreList returns the cores in one of the kernel's lists, such as 0-3,8.
func ParseCoreList(list string) (cores []int) {
	const most = 8192 // that Linux can be built for
	for part := range strings.SplitSeq(list, ",") {
		first, last := 0, -1
		if n, _ := fmt.Sscanf(part, "%d-%d", &first, &last); n == 1 {
			last = first
		}
		for core := first; core <= min(last, most); core++ {
			cores = append(cores, core)
		}
	}
	return cores
}

// BusySeconds returns the time that this process's cores have spent on any program, or on other virtual machines.
func (k *Kernel) BusySeconds() (seconds float64) {
	stat, _ := k.proc.Stat()
	for _, core := range k.cores {
		c := stat.CPU[int64(core)]
		seconds += c.User + c.Nice + c.System + c.IRQ + c.SoftIRQ + c.Steal
	}
	return seconds
}

// Processors returns how many processors the host has, whether or not this process may use them.
func Processors() int {
	stat, _ := NewKernel().proc.Stat()
	return cmp.Or(len(stat.CPU), runtime.NumCPU())
}

// Resident returns the bytes that this process has in memory.
func (k *Kernel) Resident() int64 {
	const residentPages = 1
	return k.numbers("proc/self/statm").At(residentPages) * int64(os.Getpagesize())
}

// HeldMemory returns the bytes that all programs hold, without the page cache.
func (k *Kernel) HeldMemory() int64 {
	info, _ := k.proc.Meminfo()
	none := new(uint64)
	return int64(*cmp.Or(info.AnonPagesBytes, none) + *cmp.Or(info.ShmemBytes, none))
}

// Link returns the bytes that have passed some network interfaces, whose names are joined by +.
func (k *Kernel) Link(interfaces string) (in, out int64) {
	for name := range strings.SplitSeq(interfaces, "+") {
		in += k.number("sys/class/net/" + name + "/statistics/rx_bytes")
		out += k.number("sys/class/net/" + name + "/statistics/tx_bytes")
	}
	return in, out
}

// Disk returns the kernel's counts for a block device. It returns false if no block device has that number, or if the
// kernel does not count that one.
func (k *Kernel) Disk(device uint64) (_ DiskCounters, counted bool) {
	dir := "sys/dev/block/" + deviceName(device)
	counts, found := k.diskAt(dir)
	switch {
	case !found:
		return counts, false
	case counts == DiskCounters{}: // to mount a file system is to read it, so these counters do not run
		return k.nvmePaths(dir)
	case k.isSwitchedOff(dir):
		return DiskCounters{}, false
	}
	return counts, true
}

func (k *Kernel) diskAt(dir string) (_ DiskCounters, found bool) {
	const sectorsRead, sectorsWritten, busyMilliseconds = 2, 6, 9
	n := k.numbers(dir + "/stat")
	return DiskCounters{
		DeviceRead: n.At(sectorsRead) * sectorBytes, DeviceWritten: n.At(sectorsWritten) * sectorBytes,
		BusySeconds: float64(n.At(busyMilliseconds)) / 1000,
	}, len(n) > busyMilliseconds
}

// isSwitchedOff reports whether a drive's counting has been turned off, as some guides to tuning advise. A device
// without queues of requests, such as an array, may be counted whatever its switch says.
func (k *Kernel) isSwitchedOff(dir string) bool {
	// A partition lies in its drive's directory.
	drive := dir
	if k.text(dir+"/partition") != "" {
		drive += "/.."
	}
	return k.text(drive+"/queue/iostats") == "0" && k.text(drive+"/mq/0/nr_tags") != ""
}

var nvmeNamespace = regexp.MustCompile(`(?m)^DEVNAME=(nvme\d+)(n\d+)$`)

// nvmePaths adds up the paths to an NVMe namespace that has several controllers, or could have. Older kernels count
// only those: nvme0c0n1 and nvme0c1n1 for nvme0n1. The paths do not tell one partition from another.
func (k *Kernel) nvmePaths(dir string) (sum DiskCounters, counted bool) {
	name := nvmeNamespace.FindStringSubmatch(k.text(dir + "/uevent"))
	if name == nil {
		return sum, false
	}
	paths, _ := fs.Glob(os.DirFS(k.root), "sys/block/"+name[1]+"c*"+name[2]) // the pattern is sound
	for _, path := range paths {
		counts, _ := k.diskAt(path)
		sum.DeviceRead += counts.DeviceRead
		sum.DeviceWritten += counts.DeviceWritten
		sum.BusySeconds = max(sum.BusySeconds, counts.BusySeconds) // paths are busy side by side
	}
	return sum, sum != DiskCounters{}
}

// ThreadActivity returns a number that grows whenever a thread of this process runs. It returns zero for a thread that
// the kernel holds back for its dirty pages, since that thread is woken whether or not the pages are being written.
func (k *Kernel) ThreadActivity(id int) uint64 {
	self, err := k.proc.Self()
	if err != nil {
		return 0
	}
	thread, err := self.Thread(id)
	if err != nil {
		return 0
	}
	if waitsIn, _ := thread.Wchan(); strings.HasPrefix(waitsIn, "balance_dirty_pages") {
		return 0
	}
	status, _ := thread.NewStatus()
	scheduled, _ := thread.Schedstat()
	return status.TotalCtxtSwitches() + scheduled.RunningNanoseconds
}

func deviceName(device uint64) string {
	return fmt.Sprintf("%d:%d", unix.Major(device), unix.Minor(device))
}

// DiskID returns a name for a device of this host, which no device of another host has.
func DiskID(device uint64) string { return ShortKernelID() + "/" + deviceName(device) }

// Joules returns the energy that the processors and their memory have used so far. Most systems show that only to root.
// Joules must be called every minute or so, since the counters start again at zero when they are full.
func (k *Kernel) Joules() float64 {
	for i := range k.zones {
		z := &k.zones[i]
		now := k.number(z.dir + "/energy_uj")
		if now == 0 { // the counter could not be read
			continue
		}
		if now < z.last {
			z.last -= z.wraps
		}
		k.joules += float64(now-z.last) / 1e6
		z.last = now
	}
	return k.joules
}
