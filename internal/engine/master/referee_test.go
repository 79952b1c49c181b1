package master

import (
	"fmt"

	"github.com/dsort/dsort/internal/engine/sched"
)

// referee keeps its own account of a job from the events and orders, and objects unless
//
//   - a partition has at most one live grant or commit at any time;
//   - no task starts while its result is still there, so survivors redo nothing;
//   - a task starts only on a live worker that may run it and has a slot, and only when its inputs exist;
//   - the attempts on a worker, of whatever stages, fit its memory together until they have their grants;
//   - a worker has at most two attempts for each slot, with those that have only their commits to do;
//   - a merge is cancelled only for a rival that has won;
//   - nothing starts until every worker has reached the others;
//   - all of this holds across masters, whose journal knows every file that has been committed;
//   - a partition counts only while its file is there and right, whatever befell it while its writer was down;
//   - the job ends in success, with every partition committed, checked and found again by a live worker.
type referee struct {
	stages     []sched.TaskSet
	slots      map[sched.WorkerID][]int   // of the live workers
	busy       map[sched.WorkerID]float64 // the part of its memory that is taken
	committing map[sched.WorkerID]float64 // the part that attempts with a grant had taken
	inspected  map[sched.WorkerID]bool    // in its current incarnation
	begun      bool
	live       map[sched.AttemptID]sched.Order
	attemptsAt map[sched.TaskID]int
	granted    map[sched.TaskID]sched.AttemptID
	results    map[sched.TaskID]sched.Holder
	resultsIn  []int                             // by stage
	filesOf    map[sched.WorkerID][]sched.TaskID // the pinned merges
	current    int

	// What really happened on the workers.
	damaged, renamed map[sched.AttemptID]bool
	finished         map[sched.TaskID]bool

	ended bool
	err   error
}

func newReferee(stages []sched.TaskSet) *referee {
	r := &referee{
		stages: stages, filesOf: map[sched.WorkerID][]sched.TaskID{}, finished: map[sched.TaskID]bool{},
		damaged: map[sched.AttemptID]bool{}, renamed: map[sched.AttemptID]bool{},
	}
	for index, pin := range stages[reducing].Pins {
		r.filesOf[pin] = append(r.filesOf[pin], sched.TaskID{Stage: reducing, Index: index})
	}
	return r
}

// newMaster forgets all that only the master before knew.
func (r *referee) newMaster() {
	r.slots, r.busy, r.inspected = map[sched.WorkerID][]int{}, map[sched.WorkerID]float64{}, map[sched.WorkerID]bool{}
	r.committing = map[sched.WorkerID]float64{}
	r.live, r.attemptsAt = map[sched.AttemptID]sched.Order{}, map[sched.TaskID]int{}
	r.granted, r.results = map[sched.TaskID]sched.AttemptID{}, map[sched.TaskID]sched.Holder{}
	r.resultsIn, r.begun, r.current = make([]int, len(r.stages)), false, sampling
}

// restore takes a result that needs no worker, unless its task's commit is under way.
func (r *referee) restore(id sched.TaskID, holder sched.Holder) {
	if _, has := r.results[id]; !has && r.granted[id] == 0 {
		r.hold(id, holder)
	}
}

// adopt takes an attempt that has started, whether or not the scheduler will want it.
func (r *referee) adopt(o sched.Order) {
	r.live[o.Attempt] = o
	r.busy[o.Worker] += r.share(o)
	r.attemptsAt[o.Task]++
}

// share returns the part of its worker's memory that an attempt takes.
func (r *referee) share(o sched.Order) float64 { return 1 / float64(r.slots[o.Worker][o.Task.Stage]) }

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

// voidChecks forgets what has been found out about files of which one is being made anew.
func (r *referee) voidChecks(pin sched.WorkerID) {
	hasChecked := len(r.stages) > checking && r.resultsIn[checking] > 0
	for index := 0; hasChecked && index < len(r.stages[checking].Pins); index++ {
		id := sched.TaskID{Stage: checking, Index: index}
		if _, has := r.results[id]; has && r.pin(id) == pin {
			r.void(id)
		}
	}
}

func (r *referee) lose(worker sched.WorkerID) {
	if r.slots[worker] == nil {
		return
	}
	for attempt, o := range r.live {
		if o.Worker == worker {
			r.retire(attempt)
		}
	}
	delete(r.slots, worker)
	delete(r.inspected, worker)
	for id, holder := range r.results {
		if holder.Worker == worker && id.Stage == mapping || id.Stage == reducing && r.pin(id) == worker {
			r.void(id)
		}
	}
}

func (r *referee) retire(attempt sched.AttemptID) {
	if o, live := r.live[attempt]; live {
		delete(r.live, attempt)
		r.attemptsAt[o.Task]--
		if r.granted[o.Task] == attempt {
			delete(r.granted, o.Task)
			r.committing[o.Worker] -= r.share(o)
		} else {
			r.busy[o.Worker] -= r.share(o)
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

// mayCount is false for a run, which may turn out not to be needed, and for the check of files that are not all there.
func (r *referee) mayCount(id sched.TaskID) bool {
	return id.Stage == reducing || id.Stage == checking && r.resultsIn[reducing] == len(r.stages[reducing].Pins)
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
		case live && r.mayCount(o.Task) && !hasResult && r.attemptsAt[o.Task] == 1 && !r.damaged[o.Attempt]:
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
		r.busy[o.Worker] -= r.share(o)
		r.committing[o.Worker] += r.share(o)
		r.voidChecks(r.pin(o.Task))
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
	if r.slots[o.Worker] == nil || !r.begun {
		r.failf("%+v is for an absent worker, or comes before the checks", o)
		return
	}
	share := r.share(o)
	switch pin := r.pin(o.Task); {
	case hasResult || r.granted[o.Task] != 0:
		r.failf("%+v redoes a finished task", o)
	case pin != sched.Anyone && pin != o.Worker:
		r.failf("%+v is for the wrong worker", o)
	case o.Task.Stage != r.current:
		r.failf("%+v comes in stage %d", o, r.current)
	case r.busy[o.Worker]+share > 1.001 || r.busy[o.Worker]+r.committing[o.Worker]+share > 2.001:
		r.failf("%+v finds no free slot", o)
	}
	r.requireWhole(o.Task.Stage - 1)
	r.adopt(o)
}
