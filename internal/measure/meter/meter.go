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
	// OtherCPU is what a merge computes on threads other than its own, which is no part of the shuffle.
	OtherCPU Timer
}

// Timer sums durations.
type Timer struct{ total atomic.Int64 }

// Add adds d.
func (t *Timer) Add(d time.Duration) { t.total.Add(int64(d)) }

// Seconds returns the sum.
func (t *Timer) Seconds() float64 { return time.Duration(t.total.Load()).Seconds() }

// Time calls io and adds the time that it slept, divided by the number of callers that work side by side. The
// division means that the sum stays comparable with the task's own time.
func (t *Timer) Time(callers int, io func() error) (err error) {
	start := time.Now()
	if cpu, slept := OnThread(func() { err = io() }); slept {
		t.Add(max(time.Since(start)-cpu, 0) / time.Duration(callers))
	}
	return err
}
