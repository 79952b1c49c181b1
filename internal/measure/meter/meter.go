// Package meter counts what a task, a process or a host has used.
package meter

import (
	"sync/atomic"
	"time"
)

// Meter belongs to one attempt at a task. Any goroutine may add to it. The bytes that pass files and
// objects are not counted here, but for the whole process, by disk.Disks.
type Meter struct {
	Done         atomic.Int64 // bytes of the task's own progress
	NetworkBytes atomic.Int64

	ReadWait    Timer
	WriteWait   Timer
	NetworkWait Timer
	// CPU, unless it is nil, sums the time of the calls to Compute.
	CPU *Timer
}

// Compute calls fn, and counts its CPU time as the task's own rather than the shuffle's. It ties fn to a thread, which
// makes every wait in fn cost two more context switches.
func (m *Meter) Compute(fn func()) {
	if m.CPU == nil {
		fn()
		return
	}
	m.CPU.Add(OnThread(fn))
}

// Timer sums durations.
type Timer struct{ total atomic.Int64 }

// Add adds d.
func (t *Timer) Add(d time.Duration) { t.total.Add(int64(d)) }

// Seconds returns the sum.
func (t *Timer) Seconds() float64 { return time.Duration(t.total.Load()).Seconds() }

// Time calls wait and adds the time that it took, divided by the number of callers that work side by side. The division
// means that the sum stays comparable with the task's own time.
func (t *Timer) Time(callers int, wait func() error) error {
	start := time.Now()
	err := wait()
	t.Add(time.Since(start) / time.Duration(callers))
	return err
}

// TimeSleep is like Time for a call that may compute rather than wait, as the page cache's do. It adds only the time
// that the call slept.
func (t *Timer) TimeSleep(callers int, io func() error) (err error) {
	start := time.Now()
	var slept bool
	cpu := OnThread(func() { slept = sleeps(func() { err = io() }) })
	if slept {
		t.Add(max(time.Since(start)-cpu, 0) / time.Duration(callers))
	}
	return err
}
