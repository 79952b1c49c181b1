package sched

import (
	"fmt"
	"slices"
)

// MaxFailures is how often one task may fail before the job does. A passing fault rarely strikes
// twice, and a lasting one should be reported soon.
const MaxFailures = 4

// Join reports that a worker is there, and has no attempts until it is given some or Adopt finds them.
// It runs slots[i] tasks of stage i at once. For each file of its own, kept says whether it has that already.
func (s *Scheduler) Join(id WorkerID, slots []int, kept func(TaskID) bool) {
	s.Lose(id)
	w := s.worker(id)
	w.alive = true
	w.slots = slots
	w.excusedUntil = s.now
	w.outage = outage{}
	s.hungry = append(s.hungry, id)
	for _, taskID := range w.files {
		if kept(taskID) {
			s.complete(taskID, Holder{Worker: id})
		}
	}
}

// redoLater voids what later stages have found out about a task's file, since another file is about to replace it.
func (s *Scheduler) redoLater(id TaskID) {
	pin := s.task(id).pin
	for later := id.Stage + 1; later < len(s.stages); later++ {
		for i := 0; s.stages[later].touched && i < len(s.stages[later].tasks); i++ {
			t := &s.stages[later].tasks[i]
			for t.pin == pin && len(t.running) > 0 {
				s.cancel(t.running[0])
			}
			if t.pin == pin && t.state == Completed {
				s.makeIdle(TaskID{later, i})
			}
		}
	}
}

// Lose reports the end of a worker's incarnation.
func (s *Scheduler) Lose(id WorkerID) {
	w := s.worker(id)
	if !w.alive {
		return
	}
	w.alive = false
	w.absentSince = s.now
	if s.current == len(s.stages) && len(w.files) > 0 {
		s.current = noStage // the inspection starts afresh
	}
	s.allHungry = true // tasks that were waiting for it may have to go back to where they failed
	for len(w.running) > 0 {
		s.abandon(w.running[0])
	}
	for _, taskID := range w.holds {
		if t := s.task(taskID); t.state == Completed && t.holder.Worker == id {
			s.makeIdle(taskID)
		}
	}
	w.holds = nil
}

// Finish reports that an attempt has its result. The first to finish wins.
func (s *Scheduler) Finish(id AttemptID) {
	a := s.attempts.Get(id)
	if a == nil || a.granted {
		return
	}
	s.worker(a.worker).outage = outage{}
	if running := s.task(a.task).running; len(running) > 1 {
		for _, rival := range slices.Clone(running) {
			if rival != a {
				s.cancel(rival)
			}
		}
	}
	if s.stages[a.task.Stage].keep != OnDisk {
		s.accept(a)
		return
	}
	a.granted = true
	s.redoLater(a.task)
	s.orders = append(s.orders, Order{Kind: Grant, Worker: a.worker, Attempt: id, Task: a.task})
	// The slot would otherwise stand empty for a sync of the journal and a round trip. The limit keeps a worker from
	// piling up files whose commits are slow.
	if w := s.worker(a.worker); w.slotless < w.slots[a.task.Stage] {
		a.slotless = true
		w.slotless++
		s.freeSlot(a)
	}
}

// Commit reports that a granted result stands under its final name.
func (s *Scheduler) Commit(id AttemptID) {
	if a := s.attempts.Get(id); a != nil && a.granted {
		s.accept(a)
	}
}

func (s *Scheduler) accept(a *attempt) {
	s.retire(a)
	s.complete(a.task, Holder{a.worker, a.id})
	if st := &s.stages[a.task.Stage]; a.version != adopted {
		st.spent += s.now - a.started
		st.finished++
	}
	s.orders = append(s.orders, Order{Kind: Accept, Worker: a.worker, Attempt: a.id, Task: a.task})
}

// Inspected reports a worker's answer to Inspect. A file that is missing ends the job.
func (s *Scheduler) Inspected(id WorkerID, version Version, err error) {
	if version != s.version || !s.uninspected[id] {
		return
	}
	if err != nil {
		s.end(err)
	}
	delete(s.uninspected, id)
}

// Blame says what made an attempt fail.
type Blame int

const (
	// BlameTask is a failure that another attempt may not have.
	BlameTask Blame = iota
	// BlameJob is a failure that no attempt can fix.
	BlameJob
	// BlamePeer is a peer out of reach. The peer is probably dead, which the master will soon see.
	BlamePeer
	// BlameInput is a damaged or missing result of the stage before.
	BlameInput
	// BlameDisk is a disk that the worker does without from now on.
	BlameDisk
)

// Failure is why an attempt failed.
type Failure struct {
	Blame Blame
	Input int // with BlameInput, the index of that task
	// Excused says, with BlamePeer, that some worker is waiting for a disk. That wait ends by itself, or as a stall.
	Excused bool
	Err     error
}

// Fail reports that an attempt has failed.
func (s *Scheduler) Fail(id AttemptID, failure Failure) {
	a := s.attempts.Get(id)
	if a == nil {
		return
	}
	if failure.Blame == BlamePeer && a.version == s.version {
		s.block(a, failure)
		return
	}
	s.abandon(a)
	t, culprit := s.task(a.task), a.worker
	input := TaskID{a.task.Stage - 1, failure.Input}
	past := s.setbacks[t]
	switch {
	case failure.Blame == BlamePeer || failure.Blame == BlameDisk:
		return // the attempt has met a loss that the master knows of
	case failure.Blame == BlameInput && s.canRedo(input):
		t = s.task(input)
		if t.state != Completed || t.heldSince >= a.id {
			return // the result that it read has been given up already
		}
		culprit = t.holder.Worker
		past = s.setbacks[t]
		past.damaged = append(past.damaged, t.holder.Attempt)
		s.orders = append(s.orders, Order{Kind: Cancel, Worker: culprit, Attempt: t.holder.Attempt, Task: input})
		s.makeIdle(input)
	}
	past.failures++
	switch {
	case failure.Blame == BlameJob:
		s.end(failure.Err)
	case past.failures >= MaxFailures:
		s.end(fmt.Errorf("%w (after %d attempts)", failure.Err, past.failures))
	case t.pin == Anyone:
		past.failedOn = append(past.failedOn, culprit)
	}
	s.setbacks[t] = past
}

func (s *Scheduler) canRedo(id TaskID) bool {
	return id.Stage >= 0 && s.stages[id.Stage].keep == WithWorker &&
		id.Index >= 0 && id.Index < len(s.stages[id.Stage].tasks)
}

// AbsentError ends a job that has waited too long for a worker.
type AbsentError struct{ Worker WorkerID }

func (e *AbsentError) Error() string { return fmt.Sprintf("worker %d did not come back", e.Worker) }

// Tick does what depends on time alone. It should be called a few times a second.
func (s *Scheduler) Tick() {
	for _, id := range s.delayed {
		if t := s.task(id); t.state == InProgress && len(t.running) == 0 { // or else an attempt was adopted
			s.makeIdle(id)
		}
	}
	s.delayed = nil

	anyAlive, last := false, Anyone
	for i, w := range s.workers {
		switch id := WorkerID(i); {
		case w.alive:
			anyAlive = true
		case w.pinned && s.now-w.absentSince > s.limits.Absence:
			s.end(&AbsentError{id})
		case last == Anyone || w.absentSince > s.workers[last].absentSince:
			last = id
		}
	}
	if !anyAlive && last != Anyone && s.now-s.workers[last].absentSince > s.limits.Absence {
		s.end(&AbsentError{last})
	}
	s.decide()
	s.backUpStragglers()
}
