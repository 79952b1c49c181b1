// Package ledger keeps the accounts of a job, which become its trial in the result file. All its times are on the
// master's clock.
package ledger

import (
	"slices"
	"time"

	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Ledger is the accounts of one job.
type Ledger struct {
	// Trial is complete after Close.
	Trial resultfile.Trial
	// Zero is when the clock started.
	Zero time.Time
	// OnFault is told of each fault that is added or changed.
	OnFault func(index int, fault resultfile.Fault)

	stages   []TaskSet
	workers  []*Worker
	running  sched.Table[Attempt]
	ended    []*Attempt
	winners  [][]*Attempt // by stage and task
	sharers  sharers
	attempts Slab[Attempt]
}

// TaskSet is what the accounts need of a stage.
type TaskSet struct {
	Phase   resultfile.PhaseName
	Keep    sched.Keep
	Untimed bool
	Tasks   []task.Spec
}

// New returns the accounts of a job that has no workers and no plan yet.
func New(settings resultfile.Settings) *Ledger {
	return &Ledger{Trial: resultfile.Trial{Settings: settings}, sharers: sharers{}}
}

// AddStage adds the job's next stage.
func (l *Ledger) AddStage(stage TaskSet) {
	l.stages = append(l.stages, stage)
	l.winners = append(l.winners, make([]*Attempt, len(stage.Tasks)))
}

// StartClock starts the clock, unless it is running.
func (l *Ledger) StartClock(now time.Time) {
	if l.Zero.IsZero() {
		l.Zero = now
		l.Trial.Started = now.UTC().Format(time.RFC3339)
	}
}

// Now returns the seconds since the clock started.
func (l *Ledger) Now() float64 { return time.Since(l.Zero).Seconds() }

// ago returns the time so many seconds before now, but none before the clock started.
func (l *Ledger) ago(seconds float64) float64 { return max(l.Now()-max(seconds, 0), 0) }

// Running returns an attempt that has started and not ended, or nil.
func (l *Ledger) Running(id sched.AttemptID) *Attempt { return l.running.Get(id) }

// Winner returns the attempt that has last won a task, or nil. Its result may have been lost since.
func (l *Ledger) Winner(id sched.TaskID) *Attempt { return l.winners[id.Stage][id.Index] }

// Start books the attempt that an order starts.
func (l *Ledger) Start(o sched.Order) {
	// A new scheduler does not know what earlier masters have tried.
	retry := o.Retry || l.Winner(o.Task) != nil
	a := l.attempts.New()
	*a = Attempt{ID: o.Attempt, Task: o.Task, Worker: o.Worker, Retry: retry, start: l.Now()}
	l.running.Put(a.ID, a)
	l.countRetry(a, 1)
}

func (l *Ledger) countRetry(a *Attempt, count int) {
	if a.Retry {
		l.workers[a.Worker].retries += count
		l.Trial.Retries += count
	}
}

// Adopt books an attempt that was started so many seconds ago, on an earlier connection.
func (l *Ledger) Adopt(a *Attempt, secondsAgo float64) {
	a.start = l.ago(secondsAgo)
	l.running.Put(a.ID, a)
}

// Replay books an attempt that has won under an earlier master.
func (l *Ledger) Replay(a *Attempt) {
	a.end = a.done
	a.state = resultfile.Done
	if l.book(a) {
		l.countRetry(a, 1)
	}
}

// Keep makes an attempt whose output has been found its task's winner.
func (l *Ledger) Keep(a *Attempt) {
	if l.running.Get(a.ID) != a { // otherwise its commit is on the way
		a.state = resultfile.Done
		l.winners[a.Task.Stage][a.Task.Index] = a
	}
}

// Forget takes a running attempt out of the accounts. The clock keeps its time.
func (l *Ledger) Forget(a *Attempt) {
	l.running.Delete(a.ID)
	l.countRetry(a, -1)
	l.Trial.Seconds = max(l.Trial.Seconds, l.Now())
}

// Finish books the report of a running attempt that finished so many seconds ago. Its commit may be yet to come.
func (l *Ledger) Finish(a *Attempt, report Report, secondsAgo float64) {
	a.done = l.ago(secondsAgo)
	a.Report = report
}

// Commit books that a running attempt has given its file the final name, so many seconds ago.
func (l *Ledger) Commit(a *Attempt, secondsAgo float64) { a.end = max(l.ago(secondsAgo), a.done) }

// End books the end of an attempt, if that is running. One that is done ends with its result, or with its Commit.
// End returns false for an adopted attempt that has won before.
func (l *Ledger) End(id sched.AttemptID, state resultfile.Outcome) (isNews bool) {
	a := l.running.Get(id)
	if a == nil {
		return false
	}
	l.running.Delete(id)
	a.state = state
	switch {
	case state != resultfile.Done:
		a.end = l.Now()
	case l.stages[a.Task.Stage].Keep != sched.OnDisk:
		a.end = a.done
	}
	return l.book(a)
}

func (l *Ledger) book(a *Attempt) (isNews bool) {
	if !l.stages[a.Task.Stage].Untimed {
		l.Trial.Seconds = max(l.Trial.Seconds, a.end)
	}
	if a.state == resultfile.Done {
		if winner := l.Winner(a.Task); winner != nil && winner.ID == a.ID {
			winner.Outcome = a.Outcome
			return false
		}
		l.winners[a.Task.Stage][a.Task.Index] = a
	}
	l.ended = append(l.ended, a)
	return true
}

// Lose ends the running attempts of a worker.
func (l *Ledger) Lose(worker sched.WorkerID) {
	for a := range l.running.All() {
		if a.Worker == worker {
			l.End(a.ID, resultfile.Dropped)
		}
	}
}

func (l *Ledger) stageOutcomes(stage int) []task.Outcome {
	outcomes := make([]task.Outcome, len(l.winners[stage]))
	for i, a := range l.winners[stage] {
		if a != nil {
			outcomes[i] = a.Outcome
		}
	}
	return outcomes
}

// TakeOutcomes returns a finished stage's outcomes and forgets their data, which may be large.
func (l *Ledger) TakeOutcomes(stage int) []task.Outcome {
	outcomes := l.stageOutcomes(stage)
	for _, a := range l.winners[stage] {
		a.Outcome.Data = nil
	}
	return outcomes
}

// Outcomes returns the winners' outcomes, by stage and task.
func (l *Ledger) Outcomes() [][]task.Outcome {
	all := make([][]task.Outcome, len(l.winners))
	for stage := range all {
		all[stage] = l.stageOutcomes(stage)
	}
	return all
}

// Close returns the trial as far as the job got.
func (l *Ledger) Close(err error) resultfile.Trial {
	for a := range l.running.All() {
		l.End(a.ID, resultfile.Dropped)
	}
	t := &l.Trial
	for _, w := range l.workers {
		l.addTotalsOf(w)
	}
	l.addTimelines()
	l.addCosts()
	for stage := range l.stages {
		l.addRecords(stage)
		t.Phases = append(t.Phases, l.phasesOf(stage)...)
	}
	t.Tasks = slices.Grow(t.Tasks, len(l.ended))
	for _, a := range l.ended {
		t.Tasks = append(t.Tasks, resultfile.Task{
			Phase: l.stages[a.Task.Stage].Phase, Index: a.Task.Index, Worker: int(a.Worker),
			Start: a.start, End: a.end, Outcome: a.state, Bytes: a.Outcome.Bytes,
		})
	}
	if err != nil {
		t.Fail(err)
	} else {
		l.addEnergy()
	}
	return *t
}

func (l *Ledger) addRecords(stage int) {
	t := &l.Trial
	for _, a := range l.winners[stage] {
		switch spec := l.stages[stage]; {
		case a == nil || spec.Untimed:
		case spec.Keep == sched.WithWorker:
			t.Workers[a.Worker].RecordsIn += a.Outcome.Records
			t.Runs += a.Runs
		case spec.Keep == sched.OnDisk:
			t.Workers[a.Worker].RecordsOut += a.Outcome.Records
			t.Partitions = append(t.Partitions, a.Outcome.Bytes)
		}
	}
}
