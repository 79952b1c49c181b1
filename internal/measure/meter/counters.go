package meter

// The types in this file are stored in result files, so their JSON names must not change.

// Usage is what a worker's process has used.
type Usage struct {
	PeakRSS        int64   `json:"peak_rss"`
	CPUSeconds     float64 `json:"cpu_seconds"`
	DiskReadBytes  int64   `json:"disk_read_bytes"`    // from the device, as the kernel counts
	DiskWriteBytes int64   `json:"disk_written_bytes"` // bound for the device, as the kernel counts
	WireInBytes    int64   `json:"wire_in_bytes"`
	WireOutBytes   int64   `json:"wire_out_bytes"`
	LostPackets    int64   `json:"lost_packets"`
	DroppedPackets int64   `json:"dropped_packets,omitempty"` // by receivers that had no room; not among the lost
}

// DiskCounters is what was counted of one disk.
type DiskCounters struct {
	// Read and Written are the worker's own bytes, cached or not.
	Read    int64 `json:"read_bytes"`
	Written int64 `json:"written_bytes"`
	// WaitSeconds is how long at least one of its calls was under way.
	WaitSeconds float64 `json:"wait_seconds"`
	// DeviceRead, DeviceWritten and BusySeconds are the kernel's counts for the device.
	DeviceRead    int64   `json:"device_read_bytes,omitempty"`
	DeviceWritten int64   `json:"device_written_bytes,omitempty"`
	BusySeconds   float64 `json:"busy_seconds,omitempty"`
}

// Add adds other, multiplied by times, to d.
func (d *DiskCounters) Add(other DiskCounters, times float64) {
	d.Read += Scaled(other.Read, times)
	d.Written += Scaled(other.Written, times)
	d.WaitSeconds += times * other.WaitSeconds
	d.DeviceRead += Scaled(other.DeviceRead, times)
	d.DeviceWritten += Scaled(other.DeviceWritten, times)
	d.BusySeconds += times * other.BusySeconds
}

// StoreCounters is what was asked of an object store.
type StoreCounters struct {
	Read    int64 `json:"read_bytes"`
	Written int64 `json:"written_bytes"`
	// Requests are counted as stores charge for them: HEAD among the Gets, LIST among the Puts, and deletions and
	// aborts among the Others. Retries are those of them that followed a failure.
	Gets    int64 `json:"get_requests"`
	Puts    int64 `json:"put_requests"`
	Others  int64 `json:"other_requests"`
	Retries int64 `json:"retries"`
	// WaitSeconds is how long at least one request was under way.
	WaitSeconds float64 `json:"wait_seconds"`
}

// Requests returns how many there were in all.
func (s StoreCounters) Requests() int64 { return s.Gets + s.Puts + s.Others }

// Add adds other, multiplied by times, to s.
func (s *StoreCounters) Add(other StoreCounters, times float64) {
	s.Read += Scaled(other.Read, times)
	s.Written += Scaled(other.Written, times)
	s.Gets += Scaled(other.Gets, times)
	s.Puts += Scaled(other.Puts, times)
	s.Others += Scaled(other.Others, times)
	s.Retries += Scaled(other.Retries, times)
	s.WaitSeconds += times * other.WaitSeconds
}

// Scaled multiplies a count.
func Scaled(count int64, times float64) int64 { return int64(times * float64(count)) }

// Peers is what a worker fetched from each worker, in the order of Trial.Workers.
type Peers struct {
	Bytes Numbers `json:"from_bytes"` // before the codec
	// Milliseconds is how long at least one request to the peer was open.
	Milliseconds Numbers `json:"from_ms"`
}

// Add adds other to p.
func (p *Peers) Add(other Peers) {
	p.Bytes = p.Bytes.plus(other.Bytes)
	p.Milliseconds = p.Milliseconds.plus(other.Milliseconds)
}

// Numbers is a list that a result file has on one line.
type Numbers []int64

// At returns an entry, or zero beyond the list's end.
func (n Numbers) At(i int) int64 {
	if i >= len(n) {
		return 0
	}
	return n[i]
}

func (n Numbers) plus(other Numbers) Numbers {
	sum := make(Numbers, max(len(n), len(other)))
	for i := range sum {
		sum[i] = n.At(i) + other.At(i)
	}
	return sum
}
