package sched

import (
	"slices"
	"time"
)

// Epoch numbers the masters of one job, from 1.
type Epoch int

const (
	// epochBits of an attempt's id count within its epoch, so that no two masters give out the same.
	epochBits = 40
	// adopted is the version of an attempt that was started by another master, or before a connection broke.
	adopted Version = -1
	// returnGap is time enough for all workers that wait for a master to find it.
	returnGap = 1500 * time.Millisecond
)

// Resume makes a new scheduler that of a later master, whose job has so many workers, all still absent.
func (s *Scheduler) Resume(epoch Epoch, workers int) {
	s.lastID = AttemptID(epoch-1) << epochBits
	s.worker(WorkerID(workers - 1))
}

// Restore gives a task a result that needs no worker: one that the master has on record, or a file on shared storage.
func (s *Scheduler) Restore(id TaskID, holder Holder) {
	t := s.task(id)
	if t.state == Completed || t.isGranted() {
		return
	}
	for len(t.running) > 0 {
		s.cancel(t.running[0])
	}
	s.complete(id, holder)
}

func (t *task) isGranted() bool {
	return slices.ContainsFunc(t.running, func(a *attempt) bool { return a.granted })
}

// Adopt reports that a worker which has just joined still has an attempt, or its result. If the task has use for
// that, it counts as running, and Finish may follow at once. Otherwise it is cancelled.
func (s *Scheduler) Adopt(worker WorkerID, id AttemptID, taskID TaskID) (wanted bool) {
	exists := taskID.Stage >= 0 && taskID.Stage < len(s.stages) &&
		taskID.Index >= 0 && taskID.Index < len(s.stages[taskID.Stage].tasks)
	if !exists || id <= 0 || s.attempts.Get(id) != nil {
		return false
	}
	t := s.task(taskID)
	isDamaged := slices.Contains(s.setbacks[t].damaged, id)
	if t.state == Completed || t.isGranted() || t.pin != Anyone && t.pin != worker || isDamaged {
		s.orders = append(s.orders, Order{Kind: Cancel, Worker: worker, Attempt: id, Task: taskID})
		return false
	}
	s.add(&attempt{id: id, task: taskID, worker: worker, started: s.now, version: adopted})
	return true
}

// Member is a worker as an earlier master knew it.
type Member struct {
	Identity
	Present bool
}

// Resume makes a new roster that of a job which has begun. It waits up to timeout for the workers that were
// present, since they may hold results, and then announces Resumed.
func (r *Roster) Resume(members []Member, timeout time.Duration) {
	r.sessions = make([]SessionID, len(members))
	r.begun = true
	r.resumption = &resumption{timeout: timeout, awaited: map[WorkerID]bool{}}
	for i, member := range members {
		if !r.rules.Shared {
			r.identities[member.Identity] = WorkerID(i)
		}
		if member.Present {
			r.resumption.awaited[WorkerID(i)] = true
		}
	}
	r.resumption.expected = len(r.resumption.awaited)
}

// resumption is a new master's wait for the workers of the one before.
type resumption struct {
	timeout  time.Duration
	awaited  map[WorkerID]bool
	expected int
}

// resumeIfDue also ends the wait if new workers have taken the place of the missing, as on shared storage they do.
func (r *Roster) resumeIfDue(now time.Duration) {
	w := r.resumption
	if w != nil && (len(w.awaited) == 0 || now >= w.timeout || now >= returnGap && len(r.present) >= w.expected) {
		r.resumption = nil
		r.announce(Change{Kind: Resumed})
	}
}
