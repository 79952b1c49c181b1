package ledger

import (
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Attempt is one attempt at a task.
type Attempt struct {
	ID     sched.AttemptID
	Task   sched.TaskID
	Worker sched.WorkerID
	Retry  bool
	Report

	state resultfile.Outcome
	// These are seconds since the clock started. An attempt is done when it has its result, and ends with its commit.
	start, done, end float64
}

// Report is what a worker says of an attempt that has its result. See protocol.Done.
type Report struct {
	Outcome                                          task.Outcome
	Runs                                             int
	Work                                             resultfile.Work
	NetworkBytes                                     int64
	SinceFirstFetch, SinceFetch, SinceSync, SyncWait float64
}

// End returns when the attempt ended, in seconds since the clock started.
func (a *Attempt) End() float64 { return a.end }

// timeUnit is the unit of the times among an attempt's Numbers, in seconds.
const timeUnit = 1e-6

// fields lists what follows Runs among an attempt's Numbers. Journals store those, so new ones must go at the end.
// ReadBytes and WriteBytes only keep their places, since a phase takes those counts from its workers.
func (a *Attempt) fields() (counts [4]*int64, times [11]*float64) {
	w := &a.Work
	return [...]*int64{&w.Bytes, &w.ReadBytes, &w.WriteBytes, &a.NetworkBytes}, [...]*float64{
		&a.start, &a.done, &w.CPUSeconds, &w.TaskSeconds, &w.ReadWait, &w.WriteWait, &w.NetworkWait,
		&a.SinceFirstFetch, &a.SinceFetch, &a.SinceSync, &a.SyncWait,
	}
}

// Numbers returns the attempt's counts and times, in the form that a journal keeps.
func (a *Attempt) Numbers() meter.Numbers {
	numbers := meter.Numbers{int64(a.Runs)}
	counts, times := a.fields()
	for _, count := range counts {
		numbers = append(numbers, *count)
	}
	for _, seconds := range times {
		numbers = append(numbers, int64(*seconds/timeUnit))
	}
	return numbers
}

// SetNumbers is the inverse of Numbers.
func (a *Attempt) SetNumbers(numbers meter.Numbers) {
	a.Runs = int(numbers.At(0))
	counts, times := a.fields()
	for i, count := range counts {
		*count = numbers.At(1 + i)
	}
	for i, seconds := range times {
		*seconds = float64(numbers.At(1+len(counts)+i)) * timeUnit
	}
}
