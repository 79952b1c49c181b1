package disk

import "time"

// idleCredit is the part of its idle time by which a device looks faster, so that a device which was slow for a moment
// is tried again.
const idleCredit = 32

// Target is a directory that a write may go to.
type Target struct {
	Dir    string
	Device Device
}

// Goal is what Choose aims for. Under either goal, a slow disk gets few writes.
type Goal int

const (
	// AllBusy chooses the directory with the fewest bytes under way. It suits a stream of small writes, whose total
	// rate is highest if even a slow disk is never idle. It does not look at devices.
	AllBusy Goal = iota
	// SoonestDone chooses the device that would finish first at its measured rate. It suits large writes, where one on
	// a slow disk would hold up the end of the job.
	SoonestDone
)

// Choose returns the index of the best target for a write of size bytes, and the first of several equal ones. The bytes
// count as under way there until done is called.
func (s *Disks) Choose(targets []Target, size int64, goal Goal, now time.Time) (chosen int, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cost := func(t Target) float64 {
		if goal == AllBusy {
			return float64(s.underWay[t.Dir])
		}
		return s.of(t.Device).secondsFor(size, now)
	}
	for i, target := range targets {
		if cost(target) < cost(targets[chosen]) {
			chosen = i
		}
	}
	target := targets[chosen]
	s.of(target.Device).underWay += size
	s.underWay[target.Dir] += size
	return chosen, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.of(target.Device).underWay -= size
		s.underWay[target.Dir] -= size
	}
}

// secondsFor returns how long the device would take to finish if it were given size more bytes to write.
func (d *disk) secondsFor(size int64, now time.Time) float64 {
	// Until it is measured, a device counts as fast, and as fast as any other.
	const priorBytes, priorTime = 1 << 20, time.Millisecond
	rate := float64(d.written+priorBytes) / (d.writes.Until(now) + priorTime).Seconds()
	seconds := float64(d.underWay+size) / rate
	if d.underWay == 0 && d.written > 0 {
		seconds -= d.writes.Idle(now).Seconds() / idleCredit
	}
	return seconds
}
