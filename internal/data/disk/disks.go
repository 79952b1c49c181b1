package disk

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/measure/meter"
)

// idleCredit is the part of its idle time by which a device looks faster, so that one which was slow
// for a moment is tried again.
const idleCredit = 32

// maxRoots bounds the search for a path's directory, where each of many input files was named.
const maxRoots = 256

// Disks measures what a process does with each device, and notices when one stalls. The zero value is ready for
// use, and nil measures nothing.
type Disks struct {
	mu      sync.Mutex
	devices map[Device]*disk
	named   []Device

	roots     map[string]Device // the directories that were given to Name
	open      map[*call]bool
	abandoned []string

	store objects.Counter
}

type disk struct {
	path          string
	volume        Volume
	returned      int64 // calls
	read, written int64
	calls, writes meter.Busy
	// promised is what has been placed on the device and is not yet finished.
	promised int64
}

func (s *Disks) of(device Device) *disk {
	if s.devices == nil {
		s.devices, s.roots, s.open = map[Device]*disk{}, map[string]Device{}, map[*call]bool{}
	}
	if s.devices[device] == nil {
		s.devices[device] = &disk{}
	}
	return s.devices[device]
}

// Name gives each path's device that name, or a file's directory's, unless it has one. Other devices are named after
// the directory of the first file that is opened there.
func (s *Disks) Name(paths ...string) {
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			path = filepath.Dir(path)
		}
		volume, err := VolumeOf(path)
		if err != nil { // it fails when it is used
			continue
		}
		resolved, _ := location.Resolve(path)
		s.name(volume, path)
		s.mu.Lock()
		if len(s.roots) < maxRoots {
			s.roots[path], s.roots[cmp.Or(resolved, path)] = volume.Device, volume.Device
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
		d.path, s.named = path, append(s.named, volume.Device)
	}
}

// opened tells which device a file is on.
func (s *Disks) opened(f *File) {
	if s == nil {
		return
	}
	info, err := f.OS.Stat()
	if err != nil { // it is measured as some other device's
		return
	}
	f.device = IDOf(info).Device
	s.mu.Lock()
	known := s.of(f.device).volume.Device != 0
	s.mu.Unlock()
	if !known {
		volume, _ := VolumeOf(f.path) // one that will not tell is taken for a disk
		volume.Device = f.device
		s.name(volume, filepath.Dir(f.path))
	}
}

// DiskUse is what a process has done with one device.
type DiskUse struct {
	Volume
	Path string
	meter.DiskCounters
}

// Use returns the counts so far. A device keeps its place in the list.
func (s *Disks) Use() []DiskUse {
	s.mu.Lock()
	defer s.mu.Unlock()
	use, now := make([]DiskUse, len(s.named)), time.Now()
	for i, device := range s.named {
		d := s.devices[device]
		use[i] = DiskUse{d.volume, d.path, meter.DiskCounters{
			Read: d.read, Written: d.written, WaitSeconds: d.calls.Until(now).Seconds(),
		}}
	}
	return use
}

// Store returns what has been asked of an object store so far.
func (s *Disks) Store() meter.StoreCounters { return s.store.Counts() }

// access is one call to a device.
type access struct {
	device Device
	bytes  int
	writes bool
}

// during counts a call.
func (s *Disks) during(a access, call func() error) error {
	if s == nil {
		return call()
	}
	s.count(access{a.device, 0, a.writes}, 1, time.Now())
	defer func() { s.count(a, -1, time.Now()) }()
	return call()
}

// count notes that a call begins, or ends having moved its bytes.
func (s *Disks) count(a access, calls int, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.of(a.device)
	d.calls.Change(calls, now)
	if a.writes {
		d.writes.Change(calls, now)
		d.written += int64(a.bytes)
	} else {
		d.read += int64(a.bytes)
	}
}

// secondsFor returns when the device would be done if it were given size more bytes to write.
func (d *disk) secondsFor(size int64, now time.Time) float64 {
	// Until it is measured, a device counts as fast, and as fast as any other.
	const priorBytes, priorTime = 1 << 20, time.Millisecond
	rate, idle := float64(d.written+priorBytes)/(d.writes.Until(now)+priorTime).Seconds(), d.writes.Idle(now)
	if d.promised > 0 || d.written == 0 {
		idle = 0
	}
	return float64(d.promised+size)/rate - idle.Seconds()/idleCredit
}

// Promise gives size bytes to the first of the devices that would be done soonest, and returns its index.
func (s *Disks) Promise(devices []Device, size int64, now time.Time) (chosen int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, device := range devices {
		if s.of(device).secondsFor(size, now) < s.of(devices[chosen]).secondsFor(size, now) {
			chosen = i
		}
	}
	s.of(devices[chosen]).promised += size
	return chosen
}

// Kept ends a promise.
func (s *Disks) Kept(device Device, size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.of(device).promised -= size
}
