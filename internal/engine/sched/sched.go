// Package sched makes the master's decisions. A Roster decides who takes part in a job, and a
// Scheduler which worker runs which task. Both are pure state machines: the caller reports events by
// calling methods, and carries out what Changes and Orders return. They have no clock, socket or
// goroutine, and know nothing of what the tasks do.
//
// A job is a list of stages. Tasks start only in the earliest stage that is unfinished and still
// needed. When results are lost the job falls back to their stage. Attempts at later stages go on,
// until they finish or find that they need what was lost, and keep their part of a worker's memory.
// An attempt needs no memory for its commit, so the next may start with its grant.
// When no stage is left, the workers that keep files are inspected, in one or more rounds. A round begins only when
// every one of them has answered the round before, and the loss of one starts the rounds afresh.
//
// A new master starts with a new Scheduler, and tells it what the journal and the workers have: see Restore and Adopt.
//
// Events about attempts that are over, from whatever incarnation of a worker, are ignored.
package sched

import (
	"cmp"
	"slices"
	"time"
)

type (
	// WorkerID numbers workers from 0. A worker keeps its number over all its incarnations.
	WorkerID int
	// AttemptID numbers attempts from 1.
	AttemptID int64
	// Version counts the changes of stage. The holders of earlier stages' results are fixed within one.
	Version int
)

// Anyone is the pin of a task that any worker can run.
const Anyone WorkerID = -1

// WholeMemory is a worker's memory for tasks, in shares. Each of a stage's n slots takes an nth.
const WholeMemory = 1 << 30

// TaskID names a task.
type TaskID struct{ Stage, Index int }

// Keep says where a stage's results live, and so what loses them.
type Keep int

const (
	// AtMaster results are never lost.
	AtMaster Keep = iota
	// WithWorker results die with the incarnation of the worker that made them. They are needed only until
	// the next stage is complete.
	WithWorker
	// OnDisk results are committed on a grant. Those of pinned tasks count after their worker's
	// death only if it has them when it comes back.
	OnDisk
)

// TaskSet is the tasks of one stage, which can run at the same time.
type TaskSet struct {
	Keep Keep
	Pins []WorkerID // one per task
	// Sizes are what each task adds to Progress. They may be left out.
	Sizes []int64
	// Ranks say which tasks start first: the lowest. They may be left out, and ties go by index.
	Ranks []int
}

// Limits bounds the scheduler's waiting.
type Limits struct {
	// Absence is how long the job waits for a worker that it cannot do without.
	Absence time.Duration
	// Unreachable is how long a worker may fail to reach a peer that the master still hears.
	Unreachable time.Duration
	// Straggle is the least age at which an attempt gets a backup.
	Straggle time.Duration
}

// State is a task's state.
type State int

// The states. A task is in progress until its commit is confirmed.
const (
	Idle State = iota
	InProgress
	Completed
)

// Holder says whose result of a task counts.
type Holder struct {
	Worker  WorkerID
	Attempt AttemptID
}

type task struct {
	state   State
	pin     WorkerID
	size    int64
	running []*attempt
	holder  Holder
	// heldSince is the last attempt that started before the holder was known.
	heldSince AttemptID
	tried     bool
}

// setbacks is what has gone wrong with a task. Few of a million tasks have any, so they are kept apart.
type setbacks struct {
	failures int
	failedOn []WorkerID
	// damaged results may be offered again, by a holder that missed the order to drop them.
	damaged []AttemptID
}

type attempt struct {
	id      AttemptID
	task    TaskID
	worker  WorkerID
	started time.Duration
	version Version
	granted bool
	// slotless says that it has left its slot to the next attempt, and has only its commit to do.
	slotless bool
}

type stage struct {
	keep      Keep
	tasks     []task
	remaining int
	progress  int64
	movable   bool // some task can run anywhere
	touched   bool // some task has been tried
	// idle holds task indexes by pin. Entries that have stopped being idle are skipped when drawn.
	idle map[WorkerID][]int
	// spent and finished give the mean time of the attempts that won.
	spent    time.Duration
	finished int
}

type worker struct {
	alive       bool
	absentSince time.Duration
	pinned      bool
	files       []TaskID // its pinned tasks whose results are on disk
	slots       []int
	running     []*attempt
	taken       int      // the shares of its memory that those attempts have
	slotless    int      // how many of them have left their slots
	holds       []TaskID // results that its death puts in doubt; some may have moved on since
	outage      outage
	// excusedUntil is when it joined, or last waited for a disk. The time before that does not count
	// towards Limits.Unreachable.
	excusedUntil time.Duration
}

// share returns how much of the worker's memory an attempt at a stage takes.
func (w *worker) share(stage int) int { return WholeMemory / w.slots[stage] }

const noStage = -1

// Scheduler is the state of one job.
type Scheduler struct {
	limits  Limits
	stages  []stage
	workers []worker

	now      time.Duration
	current  int
	version  Version
	attempts Table[attempt]
	setbacks map[*task]setbacks
	lastID   AttemptID
	delayed  []TaskID // idle again at the next tick
	// nextBackups is when to look for stragglers again.
	nextBackups time.Duration
	// hungry workers may have a free slot and a task for it.
	hungry    []WorkerID
	allHungry bool
	// uninspected workers have yet to confirm their files, in the version that follows the last stage.
	uninspected      map[WorkerID]bool
	round, lastRound int
	orders           []Order
	begun            bool
	ended            bool
}

// New returns the scheduler of a job whose workers are all still absent.
func New(stages []TaskSet, limits Limits) *Scheduler {
	s := &Scheduler{limits: limits, current: noStage, setbacks: map[*task]setbacks{}}
	for _, spec := range stages {
		count := len(spec.Pins)
		st := stage{keep: spec.Keep, tasks: make([]task, count), remaining: count, idle: map[WorkerID][]int{}}
		for i, pin := range spec.Pins {
			st.tasks[i].pin = pin
			st.idle[pin] = append(st.idle[pin], i)
			if pin == Anyone {
				st.movable = true
			} else {
				w := s.worker(pin)
				w.pinned = true
				if spec.Keep == OnDisk {
					w.files = append(w.files, TaskID{len(s.stages), i})
				}
			}
		}
		if spec.Ranks != nil {
			for _, line := range st.idle {
				slices.SortStableFunc(line, func(a, b int) int { return cmp.Compare(spec.Ranks[a], spec.Ranks[b]) })
			}
		}
		for i, size := range spec.Sizes {
			st.tasks[i].size = size
		}
		s.stages = append(s.stages, st)
	}
	return s
}

// Begin lets tasks start. Until then the scheduler only follows who is present.
func (s *Scheduler) Begin() { s.begun = true }

// SetInspections sets the number of rounds that end the job, which is one by default.
func (s *Scheduler) SetInspections(rounds int) { s.lastRound = rounds - 1 }

// Advance sets the time of the events that follow. Time starts at zero.
func (s *Scheduler) Advance(now time.Duration) { s.now = now }

// Task returns a task's state and, if it is completed, its holder.
func (s *Scheduler) Task(id TaskID) (State, Holder) {
	t := s.task(id)
	return t.state, t.holder
}

// Progress returns the sum of the sizes of a stage's completed tasks.
func (s *Scheduler) Progress(stage int) int64 { return s.stages[stage].progress }

func (s *Scheduler) task(id TaskID) *task { return &s.stages[id.Stage].tasks[id.Index] }

func (s *Scheduler) worker(id WorkerID) *worker {
	for int(id) >= len(s.workers) {
		s.workers = append(s.workers, worker{})
	}
	return &s.workers[id]
}

// makeIdle puts a task in line, whatever its state was.
func (s *Scheduler) makeIdle(id TaskID) {
	st, t := &s.stages[id.Stage], s.task(id)
	if t.state == Completed {
		st.remaining++
		st.progress -= t.size
	}
	t.state = Idle
	st.idle[t.pin] = append(st.idle[t.pin], id.Index)
	if t.pin == Anyone {
		s.allHungry = true
	} else {
		s.hungry = append(s.hungry, t.pin)
	}
}

func (s *Scheduler) complete(id TaskID, holder Holder) {
	st, t := &s.stages[id.Stage], s.task(id)
	t.state = Completed
	t.holder = holder
	t.heldSince = s.lastID
	t.tried = true
	st.touched = true
	st.remaining--
	st.progress += t.size
	if st.keep == WithWorker || st.keep == OnDisk && t.pin != Anyone {
		w := s.worker(holder.Worker)
		w.holds = append(w.holds, id)
	}
}

// add gives an attempt its slot.
func (s *Scheduler) add(a *attempt) {
	t, w := s.task(a.task), s.worker(a.worker)
	t.state = InProgress
	t.tried = true
	s.stages[a.task.Stage].touched = true
	t.running = append(t.running, a)
	w.running = append(w.running, a)
	w.taken += w.share(a.task.Stage)
	s.attempts.Put(a.id, a)
}

// retire forgets an attempt and frees its slot.
func (s *Scheduler) retire(a *attempt) {
	s.attempts.Delete(a.id)
	t, w := s.task(a.task), s.worker(a.worker)
	t.running = without(t.running, a)
	w.running = without(w.running, a)
	if a.slotless {
		w.slotless--
		return
	}
	s.freeSlot(a)
}

func (s *Scheduler) freeSlot(a *attempt) {
	w := s.worker(a.worker)
	w.taken -= w.share(a.task.Stage)
	s.hungry = append(s.hungry, a.worker)
}

// without removes an attempt from a list that has it. An empty list keeps no memory, since every task has one.
func without(attempts []*attempt, a *attempt) []*attempt {
	if len(attempts) == 1 {
		return nil
	}
	i := slices.Index(attempts, a)
	return slices.Delete(attempts, i, i+1)
}

// abandon retires an attempt that will give no result, and frees its task if it was the last.
func (s *Scheduler) abandon(a *attempt) {
	s.retire(a)
	if len(s.task(a.task).running) == 0 {
		s.makeIdle(a.task)
	}
}

func (s *Scheduler) cancel(a *attempt) {
	s.orders = append(s.orders, Order{Kind: Cancel, Worker: a.worker, Attempt: a.id, Task: a.task})
	s.abandon(a)
}
