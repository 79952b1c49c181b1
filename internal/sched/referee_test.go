package sched_test

import (
	"fmt"

	"github.com/dsort/dsort/internal/sched"
)

// referee keeps its own account of a job from the events and orders, and objects unless
//
//   - a partition has at most one live grant or commit at any time;
//   - no task starts while its result is still there, so survivors redo nothing;
//   - a task starts only on a live worker that may run it and has a slot, and only when its inputs exist;
//   - the attempts on a worker, of whatever stages, fit its memory together;
//   - a merge is cancelled only for a rival that has won;
//   - nothing starts until every worker has reached the others;
//   - the job ends in success, with every partition committed, checked and found again by a live worker.
type referee struct {
	stages     []sched.Stage
	slots      map[sched.WorkerID][]int   // of the live workers
	busy       map[sched.WorkerID]float64 // the part of its memory that is taken
	inspected  map[sched.WorkerID]bool    // in its current life
	begun      bool
	live       map[sched.AttemptID]sched.Order
	attemptsAt map[sched.TaskID]int
	granted    map[sched.TaskID]sched.AttemptID
	results    map[sched.TaskID]sched.Holder
	resultsIn  []int // by stage
	inDoubt    map[sched.TaskID]sched.Holder
	current    int

	// What really happened on the workers.
	damaged, renamed map[sched.AttemptID]bool

	ended bool
	err   error
}

func newReferee(stages []sched.Stage) *referee {
	return &referee{
		stages: stages, slots: map[sched.WorkerID][]int{}, busy: map[sched.WorkerID]float64{},
		inspected: map[sched.WorkerID]bool{}, live: map[sched.AttemptID]sched.Order{},
		attemptsAt: map[sched.TaskID]int{}, granted: map[sched.TaskID]sched.AttemptID{},
		resultsIn: make([]int, len(stages)),
		results:   map[sched.TaskID]sched.Holder{}, inDoubt: map[sched.TaskID]sched.Holder{},
		damaged: map[sched.AttemptID]bool{}, renamed: map[sched.AttemptID]bool{},
	}
}

func (r *referee) failf(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

func (r *referee) pin(id sched.TaskID) sched.WorkerID { return r.stages[id.Stage].Pins[id.Index] }

func (r *referee) hold(id sched.TaskID, holder sched.Holder) {
	r.results[id] = holder
	r.resultsIn[id.Stage]++
}

func (r *referee) void(id sched.TaskID) {
	delete(r.results, id)
	r.resultsIn[id.Stage]--
}

func (r *referee) join(worker sched.WorkerID, slots []int, kept func(sched.TaskID) bool) {
	r.lose(worker)
	r.slots[worker] = slots
	for id, holder := range r.inDoubt {
		if holder.Worker != worker {
			continue
		}
		delete(r.inDoubt, id)
		if kept(id) {
			r.hold(id, holder)
			continue
		}
		for check := range r.results {
			if check.Stage == checking && r.pin(check) == worker {
				r.void(check)
			}
		}
	}
}

func (r *referee) lose(worker sched.WorkerID) {
	for attempt, o := range r.live {
		if o.Worker == worker {
			r.retire(attempt)
		}
	}
	delete(r.slots, worker)
	delete(r.inspected, worker)
	for id, holder := range r.results {
		if holder.Worker == worker && id.Stage == mapping {
			r.void(id)
		} else if id.Stage == reducing && r.pin(id) == worker {
			r.void(id)
			r.inDoubt[id] = holder
		}
	}
}

func (r *referee) retire(attempt sched.AttemptID) {
	if o, live := r.live[attempt]; live {
		delete(r.live, attempt)
		r.busy[o.Worker] -= 1 / float64(r.slots[o.Worker][o.Task.Stage])
		r.attemptsAt[o.Task]--
		if r.granted[o.Task] == attempt {
			delete(r.granted, o.Task)
		}
	}
}

func (r *referee) isMerging(worker sched.WorkerID) bool {
	for _, o := range r.live {
		if o.Worker == worker && o.Task.Stage == reducing {
			return true
		}
	}
	return false
}

func (r *referee) requireWhole(stage int) {
	if stage >= 0 && stage < len(r.stages) && r.resultsIn[stage] != len(r.stages[stage].Pins) {
		r.failf("a task of stage %d has no result", stage)
	}
}

func (r *referee) judge(o sched.Order) {
	_, live := r.live[o.Attempt]
	holder, hasResult := r.results[o.Task]
	switch o.Kind {
	case sched.Enter:
		r.current = o.Task.Stage
	case sched.Start:
		r.judgeStart(o)
	case sched.Cancel:
		switch {
		case r.granted[o.Task] == o.Attempt:
			r.failf("%+v takes back a grant", o)
		case live && o.Task.Stage >= reducing && r.attemptsAt[o.Task] == 1:
			r.failf("%+v throws away work that may still count", o)
		case live:
			r.retire(o.Attempt)
		case holder.Attempt == o.Attempt && r.damaged[o.Attempt]:
			r.void(o.Task)
		default:
			r.failf("%+v drops a good result, or nothing", o)
		}
	case sched.Grant:
		if !live || hasResult || r.granted[o.Task] != 0 {
			r.failf("%+v makes a second live commit, or one of an attempt that is over", o)
		}
		r.granted[o.Task] = o.Attempt
	case sched.Accept:
		if !live || hasResult || o.Task.Stage == reducing && !r.renamed[o.Attempt] {
			r.failf("%+v accepts a second result, a stale one or an uncommitted one", o)
		}
		r.retire(o.Attempt)
		r.hold(o.Task, sched.Holder{Worker: o.Worker, Attempt: o.Attempt})
	case sched.End:
		r.ended = true
		if o.Err != nil {
			r.failf("the job failed: %w", o.Err)
		}
		r.requireWhole(reducing)
		r.requireWhole(checking)
		for _, pin := range r.stages[reducing].Pins {
			if pin != sched.Anyone && !r.inspected[pin] {
				r.failf("worker %d has not looked for its files", pin)
			}
		}
	}
}

func (r *referee) judgeStart(o sched.Order) {
	_, hasResult := r.results[o.Task]
	slots, alive := r.slots[o.Worker]
	if !alive || !r.begun {
		r.failf("%+v is for an absent worker, or comes before the checks", o)
		return
	}
	share := 1 / float64(slots[o.Task.Stage])
	switch pin := r.pin(o.Task); {
	case hasResult || r.granted[o.Task] != 0:
		r.failf("%+v redoes a finished task", o)
	case pin != sched.Anyone && pin != o.Worker:
		r.failf("%+v is for the wrong worker", o)
	case o.Task.Stage != r.current:
		r.failf("%+v comes in stage %d", o, r.current)
	case r.busy[o.Worker]+share > 1.001:
		r.failf("%+v finds no free slot", o)
	}
	r.requireWhole(o.Task.Stage - 1)
	r.live[o.Attempt] = o
	r.busy[o.Worker] += share
	r.attemptsAt[o.Task]++
}
