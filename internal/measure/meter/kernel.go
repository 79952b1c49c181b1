package meter

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	sectorBytes = 512
	// ticksPerSecond is the unit of /proc/stat on every architecture that Go runs on.
	ticksPerSecond = 100
)

// Kernel reads Linux's counters. What a system does not have stays zero.
type Kernel struct {
	root  fs.FS
	cores map[string]bool // that this process may use, by their names in /proc/stat
	zones []powerZone
	// joules is the sum over the zones since the first reading.
	joules float64
}

// powerZone is one of RAPL's counters, in microjoules.
type powerZone struct {
	dir         string
	last, wraps int64
}

// NewKernel returns a reader of this system's counters.
func NewKernel() *Kernel { return kernelAt(os.DirFS("/")) }

func kernelAt(root fs.FS) *Kernel {
	k := &Kernel{root: root, cores: map[string]bool{}}
	for _, core := range ParseCoreList(k.AllowedCores()) {
		k.cores[fmt.Sprint("cpu", core)] = true
	}
	dirs, _ := fs.Glob(root, "sys/class/powercap/intel-rapl:*") // AMD's have this name too
	for _, dir := range dirs {
		// Other zones are parts of a package, or the whole board.
		if name := k.text(dir + "/name"); strings.HasPrefix(name, "package") || name == "dram" {
			k.zones = append(k.zones,
				powerZone{dir, k.number(dir + "/energy_uj"), k.number(dir + "/max_energy_range_uj")})
		}
	}
	return k
}

// text returns a file without the space around it, or nothing if it cannot be read.
func (k *Kernel) text(name string) string {
	data, _ := fs.ReadFile(k.root, name)
	return strings.TrimSpace(string(data))
}

func (k *Kernel) number(name string) int64 { return numbersIn(k.text(name)).At(0) }

// numbersIn returns the words of text as numbers, with zero for those that are none.
func numbersIn(text string) (numbers Numbers) {
	for word := range strings.FieldsSeq(text) {
		n, _ := strconv.ParseInt(word, 10, 64)
		numbers = append(numbers, n)
	}
	return numbers
}

// AllowedCores returns a list such as 0-3,8.
func (k *Kernel) AllowedCores() string {
	_, rest, _ := strings.Cut(k.text("proc/self/status"), "Cpus_allowed_list:")
	list, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(list)
}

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
func (k *Kernel) BusySeconds() float64 {
	const user, nice, system, irq, softIRQ, steal = 0, 1, 2, 5, 6, 7
	var ticks int64
	for line := range strings.Lines(k.text("proc/stat")) {
		if name, rest, _ := strings.Cut(line, " "); k.cores[name] {
			n := numbersIn(rest)
			ticks += n.At(user) + n.At(nice) + n.At(system) + n.At(irq) + n.At(softIRQ) + n.At(steal)
		}
	}
	return float64(ticks) / ticksPerSecond
}

// Resident returns the bytes that this process has in memory.
func (k *Kernel) Resident() int64 {
	return numbersIn(k.text("proc/self/statm")).At(1) * int64(os.Getpagesize())
}

// Link returns the bytes that have passed the interfaces of a Host.
func (k *Kernel) Link(interfaces string) (in, out int64) {
	for name := range strings.SplitSeq(interfaces, "+") {
		dir := path.Join("sys/class/net", name, "statistics")
		in, out = in+k.number(dir+"/rx_bytes"), out+k.number(dir+"/tx_bytes")
	}
	return in, out
}

// Disk returns the counts of a block device, or false if there is none of that number.
func (k *Kernel) Disk(device uint64) (_ DiskCounters, counted bool) {
	const sectorsRead, sectorsWritten, busyMilliseconds = 2, 6, 9
	n := numbersIn(k.text("sys/dev/block/" + deviceName(device) + "/stat"))
	return DiskCounters{
		DeviceRead: n.At(sectorsRead) * sectorBytes, DeviceWritten: n.At(sectorsWritten) * sectorBytes,
		BusySeconds: float64(n.At(busyMilliseconds)) / 1000,
	}, len(n) > busyMilliseconds
}

// ThreadActivity returns a text that changes whenever a thread of this process runs. One that the kernel holds back
// for its dirty pages is woken whether or not they are written, so that shows nothing.
func (k *Kernel) ThreadActivity(thread int) string {
	dir := fmt.Sprint("proc/self/task/", thread)
	if strings.HasPrefix(k.text(dir+"/wchan"), "balance_dirty_pages") {
		return ""
	}
	_, switches, _ := strings.Cut(k.text(dir+"/status"), "voluntary_ctxt_switches:")
	return switches + k.text(dir+"/schedstat")
}

func deviceName(device uint64) string {
	return fmt.Sprintf("%d:%d", unix.Major(device), unix.Minor(device))
}

// DiskID returns a name for a device of this host, which no device of another host has.
func DiskID(device uint64) string { return ShortKernelID() + "/" + deviceName(device) }

// Joules returns what the processors and their memory have used so far. Most systems show that only to root.
// It must be called every minute or so, since the counters start again at zero when they are full.
func (k *Kernel) Joules() float64 {
	for i := range k.zones {
		z := &k.zones[i]
		now := k.number(z.dir + "/energy_uj")
		if now == 0 { // it could not be read
			continue
		}
		if now < z.last {
			z.last -= z.wraps
		}
		k.joules, z.last = k.joules+float64(now-z.last)/1e6, now
	}
	return k.joules
}
