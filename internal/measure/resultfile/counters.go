package resultfile

import "github.com/dsort/dsort/internal/measure/meter"

// Pass is what one worker used while the job was in one phase: sample, sort or map, and merge or reduce.
type Pass struct {
	Phase PhaseName `json:"phase"`
	Counters
}

// Counters is what was counted over a stretch of time. Some of the kernel's counts include all programs.
// Workers that share a disk, an interface or cores each have an even part of those counts.
type Counters struct {
	Seconds      float64 `json:"seconds"`
	CPUSeconds   float64 `json:"cpu_seconds"`
	CodecSeconds float64 `json:"codec_seconds,omitempty"` // of CPUSeconds
	// BusySeconds is the CPU time of all programs on the cores that the worker may use.
	BusySeconds float64 `json:"busy_cpu_seconds,omitempty"`
	// StoppedSeconds is how long the worker was due to run, and did not.
	StoppedSeconds float64 `json:"stopped_seconds,omitempty"`
	Joules         float64 `json:"joules,omitempty"` // of processors and memory

	// WireIn and WireOut are the shuffle's bytes. LinkIn and LinkOut are the kernel's count for its interfaces.
	WireIn  int64 `json:"wire_in_bytes,omitempty"`
	WireOut int64 `json:"wire_out_bytes,omitempty"`
	LinkIn  int64 `json:"link_in_bytes,omitempty"`
	LinkOut int64 `json:"link_out_bytes,omitempty"`
	// FetchSeconds is how long at least one request to a peer was open.
	FetchSeconds float64 `json:"fetch_seconds,omitempty"`

	Store meter.StoreCounters  `json:"store,omitzero"`
	Disks []meter.DiskCounters `json:"disks,omitempty"` // in the order of the worker's disks
}

// Add adds so many times other to c.
func (c *Counters) Add(other Counters, times float64) {
	c.Seconds += times * other.Seconds
	c.CPUSeconds += times * other.CPUSeconds
	c.CodecSeconds += times * other.CodecSeconds
	c.BusySeconds += times * other.BusySeconds
	c.StoppedSeconds += times * other.StoppedSeconds
	c.Joules += times * other.Joules
	c.WireIn += meter.Scaled(other.WireIn, times)
	c.WireOut += meter.Scaled(other.WireOut, times)
	c.LinkIn += meter.Scaled(other.LinkIn, times)
	c.LinkOut += meter.Scaled(other.LinkOut, times)
	c.FetchSeconds += times * other.FetchSeconds
	c.Store.Add(other.Store, times)
	c.Disks = append(c.Disks, make([]meter.DiskCounters, max(len(other.Disks)-len(c.Disks), 0))...)
	for i, disk := range other.Disks {
		c.Disks[i].Add(disk, times)
	}
}

// Disk is a file system that a worker used or was given.
type Disk struct {
	Path string `json:"path"` // as the user gave it
	// ID is the same for all workers that share the disk.
	ID string `json:"id"`
	// Counted says that the kernel keeps counts of the disk's device. The kernel keeps none for a file server, or for
	// a pool such as ZFS.
	Counted  bool `json:"counted,omitempty"`
	InMemory bool `json:"in_memory,omitempty"`
	// DiskCounters has the totals inside the clock.
	meter.DiskCounters
}

// Traffic returns the bytes that passed the device, as well as they are known.
func (d Disk) Traffic(c meter.DiskCounters) (read, written int64) {
	switch {
	case d.InMemory:
		return 0, 0
	case d.Counted:
		return c.DeviceRead, c.DeviceWritten
	}
	return c.Read, c.Written
}

// DiskTraffic adds up the Traffic of a worker's disks.
func (c Counters) DiskTraffic(disks []Disk) (read, written int64) {
	for i := range min(len(disks), len(c.Disks)) {
		r, w := disks[i].Traffic(c.Disks[i])
		read += r
		written += w
	}
	return read, written
}

// Total adds up the worker's passes.
func (w Worker) Total() (total Counters) {
	for _, pass := range w.Passes {
		total.Add(pass.Counters, 1)
	}
	return total
}

// Timeline is a worker's counts in each step of Trial.Step seconds, from the start of the clock.
type Timeline struct {
	DiskRead    meter.Numbers `json:"disk_read_kb"`
	DiskWritten meter.Numbers `json:"disk_written_kb"`
	LinkIn      meter.Numbers `json:"link_in_kb"`
	LinkOut     meter.Numbers `json:"link_out_kb"`
	CPU         meter.Numbers `json:"cpu_ms"`
	Memory      meter.Numbers `json:"resident_kb"` // the most that was seen
}

// Energy is what a trial used inside the clock.
type Energy struct {
	Joules          float64      `json:"joules"`
	RecordsPerJoule float64      `json:"records_per_joule"`
	Source          EnergySource `json:"source"` // "rapl" or "power-command"
}

// EnergySource says what was measured.
type EnergySource string

// The sources.
const (
	RAPL         EnergySource = "rapl" // processors and memory only
	PowerCommand EnergySource = "power-command"
)

// SetEnergy records a trial's joules, if there are any.
func (t *Trial) SetEnergy(joules float64, source EnergySource) {
	if joules >= 1e-6 {
		t.Energy = &Energy{joules, float64(t.Records) / joules, source}
	}
}
