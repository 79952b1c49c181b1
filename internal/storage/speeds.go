package storage

import (
	"sync"
	"time"
)

// idleCredit is the part of its idle time by which a device looks faster, so that one which was slow
// for a moment is tried again.
const idleCredit = 32

// Speeds measures how fast each device takes what is written to it. The zero value is ready for use.
type Speeds struct {
	mu      sync.Mutex
	devices map[Device]*speed
}

type speed struct {
	bytes int64
	// busy is how long at least one call was under way, until changed.
	busy    time.Duration
	changed time.Time
	calls   int
	// promised is what has been placed on the device and is not yet finished.
	promised int64
}

func (s *Speeds) of(device Device) *speed {
	if s.devices == nil {
		s.devices = map[Device]*speed{}
	}
	if s.devices[device] == nil {
		s.devices[device] = &speed{changed: time.Now()}
	}
	return s.devices[device]
}

// count notes that a call begins, or ends having written so many bytes.
func (s *Speeds) count(device Device, calls int, bytes int64, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.of(device)
	if d.calls > 0 {
		d.busy += now.Sub(d.changed)
	}
	d.changed, d.calls, d.bytes = now, d.calls+calls, d.bytes+bytes
}

// secondsFor returns when the device would be done if it were given size more bytes.
func (d *speed) secondsFor(size int64, now time.Time) float64 {
	busy, idle := d.busy, now.Sub(d.changed)
	if d.calls > 0 {
		busy, idle = busy+idle, 0
	}
	// Until it is measured, a device counts as fast, and as fast as any other.
	const priorBytes, priorTime = 1 << 20, time.Millisecond
	rate := float64(d.bytes+priorBytes) / (busy + priorTime).Seconds()
	if d.promised > 0 || d.bytes == 0 {
		idle = 0
	}
	return float64(d.promised+size)/rate - idle.Seconds()/idleCredit
}

// promise gives size bytes to the first of the devices that would be done soonest, and returns its index.
func (s *Speeds) promise(devices []Device, size int64, now time.Time) (chosen int) {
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

// kept ends a promise.
func (s *Speeds) kept(device Device, size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.of(device).promised -= size
}
