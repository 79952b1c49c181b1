package sched

import (
	"slices"
	"time"
)

// OrderKind is what an order asks for.
type OrderKind int

const (
	// Enter announces that Task.Stage is now the one that runs, under a new Version.
	Enter OrderKind = iota
	// Start asks a worker to run an attempt.
	Start
	// Cancel asks a worker to stop an attempt and to drop whatever it has made.
	Cancel
	// Grant lets a worker commit an attempt's result.
	Grant
	// Accept announces that an attempt's result is its task's.
	Accept
	// Inspect asks a worker for one Round of the last steps on the files that it has committed, under a new Version.
	Inspect
	// End announces the job's end, which is a success if Err is nil. Nothing follows it.
	End
)

// Order is something for the caller to do.
type Order struct {
	Kind    OrderKind
	Worker  WorkerID
	Attempt AttemptID
	Task    TaskID
	Version Version
	Round   int  // with Inspect, from 0
	Retry   bool // with Start: an earlier attempt at this task came to nothing
	Err     error
}

const (
	// maxRunning bounds the attempts at one task at one time.
	maxRunning = 3
	// An attempt is a straggler once it has taken straggleFactor times the mean of its stage.
	straggleFactor = 3
	// While no task of the stage has finished, the limit is blindFactor times Limits.Straggle.
	blindFactor = 15
)

// Orders returns what the events since the last call ask for. It is called after every event, and its
// result is valid until the next one.
func (s *Scheduler) Orders() []Order {
	s.decide()
	orders := s.orders
	s.orders = s.orders[:0]
	if end := slices.IndexFunc(orders, func(o Order) bool { return o.Kind == End }); end >= 0 {
		return orders[:end+1]
	}
	if s.ended {
		return nil
	}
	return orders
}

func (s *Scheduler) end(err error) {
	if !s.ended {
		s.ended = true
		s.orders = append(s.orders, Order{Kind: End, Err: err})
	}
}

// decide moves to the stage that is due, and fills free slots.
func (s *Scheduler) decide() {
	if !s.begun || s.ended {
		return
	}
	if due := s.dueStage(); due != s.current {
		s.enter(due)
	}
	if s.current == len(s.stages) {
		for len(s.uninspected) == 0 && s.round < s.lastRound {
			s.version++
			s.inspect(s.round + 1)
		}
		if len(s.uninspected) == 0 {
			s.end(nil)
		}
		return
	}
	if s.allHungry {
		s.hungry = s.hungry[:0]
		for id := range s.workers {
			s.hungry = append(s.hungry, WorkerID(id))
		}
	}
	// One task each per round spreads a few tasks over many workers.
	s.allHungry = false
	for len(s.hungry) > 0 {
		s.hungry = slices.DeleteFunc(s.hungry, func(id WorkerID) bool { return !s.feed(id) })
	}
}

func (s *Scheduler) dueStage() int {
	for i, st := range s.stages {
		served := st.keep == WithWorker && i+1 < len(s.stages) && s.stages[i+1].remaining == 0
		if st.remaining > 0 && !served {
			return i
		}
	}
	return len(s.stages)
}

func (s *Scheduler) enter(stage int) {
	for a := range s.attempts.All() {
		if a.task.Stage < stage {
			s.cancel(a)
		}
	}
	s.current = stage
	s.allHungry = true
	s.version++
	if stage < len(s.stages) {
		s.orders = append(s.orders, Order{Kind: Enter, Task: TaskID{Stage: stage}, Version: s.version})
		return
	}
	s.inspect(0)
}

func (s *Scheduler) inspect(round int) {
	s.round = round
	s.uninspected = map[WorkerID]bool{}
	for id := range WorkerID(len(s.workers)) {
		if len(s.workers[id].files) > 0 {
			s.uninspected[id] = true
			s.orders = append(s.orders, Order{Kind: Inspect, Worker: id, Version: s.version, Round: round})
		}
	}
}

// freeSlots returns how many more tasks of the current stage fit beside a worker's attempts at any.
func (s *Scheduler) freeSlots(id WorkerID) int {
	w := s.worker(id)
	if !w.alive {
		return 0
	}
	return (WholeMemory - w.taken) / w.share(s.current)
}

// feed starts one idle task on a worker, if it has a slot and there is one.
func (s *Scheduler) feed(id WorkerID) bool {
	if s.freeSlots(id) <= 0 {
		return false
	}
	st := &s.stages[s.current]
	for _, pin := range [...]WorkerID{id, Anyone} {
		line := st.idle[pin]
		for len(line) > 0 && st.tasks[line[0]].state != Idle {
			line = line[1:]
		}
		st.idle[pin] = line
		for _, index := range line {
			if t := &st.tasks[index]; t.state == Idle && !s.shuns(t, id) {
				s.start(TaskID{s.current, index}, id)
				return true
			}
		}
	}
	return false
}

// shuns reports whether a task has failed on a worker and can still try another, so that one bad
// host does not use up its attempts.
func (s *Scheduler) shuns(t *task, id WorkerID) bool {
	failedOn := s.setbacks[t].failedOn
	if !slices.Contains(failedOn, id) {
		return false
	}
	for other := range s.workers {
		if s.workers[other].alive && !slices.Contains(failedOn, WorkerID(other)) {
			return true
		}
	}
	return false
}

func (s *Scheduler) start(id TaskID, on WorkerID) {
	s.lastID++
	a := &attempt{id: s.lastID, task: id, worker: on, started: s.now, version: s.version}
	t := s.task(id)
	s.orders = append(s.orders, Order{
		Kind: Start, Worker: on, Attempt: a.id, Task: id, Version: s.version, Retry: t.tried && t.state == Idle,
	})
	s.add(a)
}

// backUpStragglers gives slow tasks another attempt, on workers that have nothing else to do.
func (s *Scheduler) backUpStragglers() {
	if !s.begun || s.ended || s.now < s.nextBackups || s.current == len(s.stages) || !s.stages[s.current].movable {
		return
	}
	s.nextBackups = s.now + s.limits.Straggle/2
	timeout := blindFactor * s.limits.Straggle
	if st := &s.stages[s.current]; st.finished > 0 {
		timeout = max(s.limits.Straggle, straggleFactor*st.spent/time.Duration(st.finished))
	}
	var slow []TaskID
	for a := range s.attempts.All() {
		t := s.task(a.task)
		mayBackUp := a.task.Stage == s.current && t.pin == Anyone && !a.granted && len(t.running) < maxRunning
		if mayBackUp && t.running[len(t.running)-1] == a && s.now-a.started > timeout {
			slow = append(slow, a.task)
		}
	}
	slices.SortFunc(slow, func(a, b TaskID) int { return a.Index - b.Index })
	var spares []WorkerID
	for id := range WorkerID(len(s.workers)) {
		if s.freeSlots(id) > 0 {
			spares = append(spares, id)
		}
	}
	for _, id := range slow {
		if spare, ok := s.freest(spares, s.task(id)); ok {
			s.start(id, spare)
		}
	}
}

// freest returns the worker with the most free slots among those that are not running t and have not failed it.
func (s *Scheduler) freest(among []WorkerID, t *task) (best WorkerID, ok bool) {
	most := 0
	for _, id := range among {
		if free := s.freeSlots(id); free > most && !slices.Contains(s.setbacks[t].failedOn, id) &&
			!slices.ContainsFunc(t.running, func(a *attempt) bool { return a.worker == id }) {
			best = id
			most = free
		}
	}
	return best, most > 0
}
