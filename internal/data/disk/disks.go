package disk

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/measure/meter"
)

// maxRoots bounds the search for a path's directory, when the user has named many input files one by one.
const maxRoots = 256

// Disks measures what a process does with each device, and notices when one stalls. The zero value is ready for
// use, and nil measures nothing.
type Disks struct {
	mu      sync.Mutex
	devices map[Device]*disk
	named   []Device
	// underWay has the unfinished bytes that Choose has given to each directory.
	underWay map[string]int64

	roots     map[string]Device // the directories that were given to Name
	open      map[*call]bool
	abandoned []string

	store objects.Counter
}

type disk struct {
	path          string
	volume        Volume
	returned      int64 // how many calls have returned
	read, written int64
	calls, writes meter.Busy
	gauges        [2]depthGauge // by Direction
	underWay      int64         // the unfinished bytes that Choose has given to the device
}

func (s *Disks) of(device Device) *disk {
	if s.devices == nil {
		s.devices = map[Device]*disk{}
		s.roots = map[string]Device{}
		s.open = map[*call]bool{}
		s.underWay = map[string]int64{}
	}
	if s.devices[device] == nil {
		s.devices[device] = &disk{}
	}
	return s.devices[device]
}

// Name names the device of each path after that path, or for a file after its directory, unless the device has a name.
// Any other device is named after the directory of the first file that is opened on it.
func (s *Disks) Name(paths ...string) {
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			path = filepath.Dir(path)
		}
		volume, err := VolumeOf(path)
		if err != nil { // the path fails later, when it is used
			continue
		}
		resolved, _ := location.Resolve(path)
		s.name(volume, path)
		s.mu.Lock()
		if len(s.roots) < maxRoots {
			s.roots[path] = volume.Device
			s.roots[cmp.Or(resolved, path)] = volume.Device
		}
		s.mu.Unlock()
	}
}

func (s *Disks) name(volume Volume, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.of(volume.Device)
	d.volume = volume
	if d.path == "" && len(s.named) < 2*MaxDevices {
		d.path = path
		s.named = append(s.named, volume.Device)
	}
}

// opened finds out which device a file is on.
func (s *Disks) opened(f *File) {
	if s == nil {
		return
	}
	info, err := f.OS.Stat()
	if err != nil { // the file is then counted as device zero's
		return
	}
	f.device = IDOf(info).Device
	s.mu.Lock()
	f.volume = s.of(f.device).volume
	s.mu.Unlock()
	if f.volume.Device != 0 {
		return
	}
	// An overlay gives the files of each layer a device number that none of its directories has.
	dir := filepath.Dir(f.path)
	if around, _ := VolumeOf(dir); around.Kind == "overlay" && isLayer(f) {
		f.volume = around
		f.device = around.Device
	} else {
		f.volume, _ = VolumeOf(f.path) // a volume that cannot be inspected counts as a disk
		f.volume.Device = f.device
	}
	s.name(f.volume, dir)
}

// isLayer reports whether a file belongs to an overlay, which one that is linked or mounted into it does not.
func isLayer(f *File) bool {
	var volume unix.Statfs_t
	return unix.Fstatfs(int(f.OS.Fd()), &volume) == nil && fileSystemName(&volume) == "overlay"
}

// Use is what a process has done with one device.
type Use struct {
	Volume
	Path string
	meter.DiskCounters
}

// Use returns the counts so far. A device keeps its place in the list.
func (s *Disks) Use() []Use {
	s.mu.Lock()
	defer s.mu.Unlock()
	use := make([]Use, len(s.named))
	now := time.Now()
	for i, device := range s.named {
		d := s.devices[device]
		use[i] = Use{d.volume, d.path, meter.DiskCounters{
			Read: d.read, Written: d.written, WaitSeconds: d.calls.Until(now).Seconds(),
		}}
	}
	return use
}

// Process is like meter.Process, but leaves out of the bytes that came from devices those that the kernel is known to
// count without reason.
func (s *Disks) Process() meter.Usage { return s.discount(meter.Process()) }

func (s *Disks) discount(usage meter.Usage) meter.Usage {
	if s == nil {
		return usage
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.devices {
		if d.volume.CountsCachedReads() {
			usage.DiskReadBytes = max(usage.DiskReadBytes-d.read, 0)
		}
	}
	return usage
}

// Store returns what has been asked of an object store so far.
func (s *Disks) Store() meter.StoreCounters { return s.store.Counts() }

// access is one call to a device.
type access struct {
	device    Device
	bytes     int
	direction Direction
}

// during makes a call, and counts its bytes and its time.
func (s *Disks) during(a access, call func() error) error {
	if s == nil {
		return call()
	}
	s.count(a, 1, time.Now())
	defer func() { s.count(a, -1, time.Now()) }()
	return call()
}

// count notes that a call begins, or with -1 that it ends having moved its bytes.
func (s *Disks) count(a access, calls int, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.of(a.device)
	d.calls.Change(calls, now)
	if a.direction == Writes {
		d.writes.Change(calls, now)
	}
	if a.bytes >= minTimed {
		d.gauges[a.direction].change(calls, a.bytes, now)
	}
	switch {
	case calls > 0:
	case a.direction == Writes:
		d.written += int64(a.bytes)
	default:
		d.read += int64(a.bytes)
	}
}
