package master

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// ledger keeps the accounts of a job, on the master's clock alone.
type ledger struct {
	trial   resultfile.Trial
	zero    time.Time
	stages  []job.Stage
	running map[sched.AttemptID]*entry
	ended   []*entry
	winners [][]*entry // by stage and task
	// grants has the attempts that have been allowed to commit, by index, and granted counts the indexes with any.
	grants  [][]*entry
	granted int
	retries map[sched.WorkerID]int
	sharers sharers
}

// entry is one attempt. Its times are seconds since the clock started.
type entry struct {
	attempt          sched.AttemptID
	task             sched.TaskID
	worker           sched.WorkerID
	start, done, end float64
	outcome          resultfile.Outcome
	report           *protocol.Done
	retry            bool
	// From its grant on, files is how its file has been seen, and life is the one that has written or proved it.
	files []output.Stamp
	life  job.LifeID
	// replayed says that this master knows of the attempt only from the journal.
	replayed bool
}

// Settings returns what is known of a job before any worker has joined.
func (config Config) Settings(alone bool) resultfile.Settings {
	settings := resultfile.Settings{
		Job: config.Planner.Kind().Name, Workers: config.Workers, Data: "input", Transport: string(config.Transport),
		Compress: string(config.Compress), Sync: !config.NoSync, Cold: config.Cold, Shared: config.Output != "",
		InStore: location.IsObject(config.Output) || slices.ContainsFunc(config.Inputs, location.IsObject),
	}
	if alone {
		settings.Workers, settings.Transport, settings.Compress = 1, "none", "none"
	}
	return settings
}

func newLedger(config Config, alone bool) *ledger {
	return &ledger{
		trial:   resultfile.Trial{Settings: config.Settings(alone)},
		running: map[sched.AttemptID]*entry{},
		retries: map[sched.WorkerID]int{}, sharers: sharers{},
	}
}

// startClock starts the clock, unless it is running.
func (l *ledger) startClock(now time.Time) {
	if l.zero.IsZero() {
		l.zero, l.trial.Started = now, now.UTC().Format(time.RFC3339)
	}
}

func (l *ledger) now() float64 { return time.Since(l.zero).Seconds() }

func (l *ledger) open(plan job.Plan) {
	l.stages, l.trial.Records, l.trial.Bytes = plan.Stages, plan.Records, plan.Bytes
	for _, stage := range plan.Stages {
		l.winners = append(l.winners, make([]*entry, len(stage.Tasks)))
		if stage.Keep == sched.OnDisk {
			l.grants = make([][]*entry, len(stage.Tasks))
		}
	}
}

func (l *ledger) start(o sched.Order) {
	// A new scheduler does not know what was tried before its time.
	retry := o.Retry || l.winners[o.Task.Stage][o.Task.Index] != nil
	e := &entry{attempt: o.Attempt, task: o.Task, worker: o.Worker, start: l.now(), retry: retry}
	l.running[o.Attempt] = e
	l.countRetry(e)
}

func (l *ledger) countRetry(e *entry) {
	if e.retry {
		l.retries[e.worker]++
		l.trial.Retries++
	}
}

// adopt books an attempt that was started on an earlier connection.
func (l *ledger) adopt(worker sched.WorkerID, h protocol.Held) {
	l.running[h.Attempt] = &entry{attempt: h.Attempt, task: h.Task, worker: worker, start: l.ago(h.SinceStart)}
}

// ago returns the time that was so many seconds before now, within the job's.
func (l *ledger) ago(seconds float64) float64 { return max(l.now()-max(seconds, 0), 0) }

func (l *ledger) grant(e *entry, by job.LifeID) {
	if e.report.File != nil {
		e.noteFile(*e.report.File)
	}
	if len(l.grants[e.task.Index]) == 0 {
		l.granted++
	}
	e.life = by
	l.grants[e.task.Index] = append(l.grants[e.task.Index], e)
}

// keep makes an attempt whose file has been found its task's winner.
func (l *ledger) keep(e *entry) {
	if l.running[e.attempt] == e {
		return // its commit is on the way
	}
	e.outcome, l.winners[e.task.Stage][e.task.Index] = resultfile.Done, e
}

func (l *ledger) isRunning(attempt sched.AttemptID, on sched.WorkerID) bool {
	e := l.running[attempt]
	return e != nil && e.worker == on
}

// inputDigest returns the digest of what a running attempt's task read when it last made runs, or zero.
func (l *ledger) inputDigest(attempt sched.AttemptID) disk.Digest {
	task := l.running[attempt].task
	winner := l.winners[task.Stage][task.Index]
	if winner == nil || l.stages[task.Stage].Keep != sched.WithWorker {
		return 0
	}
	return winner.report.Outcome.Digest
}

// forget takes a running attempt out of the accounts. The clock keeps its time.
func (l *ledger) forget(attempt sched.AttemptID) {
	e := l.running[attempt]
	delete(l.running, attempt)
	if e.retry {
		l.retries[e.worker]--
		l.trial.Retries--
	}
	l.trial.Seconds = max(l.trial.Seconds, l.now())
}

func (l *ledger) finish(report *protocol.Done, ago float64) {
	e := l.running[report.Attempt]
	e.done, e.report = l.ago(ago), report
}

// end books the end of a running attempt, and reports whether that is news. One that is adopted may have won before.
func (l *ledger) end(attempt sched.AttemptID, outcome resultfile.Outcome) (isNews bool) {
	e := l.running[attempt]
	if e == nil {
		return false
	}
	delete(l.running, attempt)
	e.end, e.outcome = l.now(), outcome
	if outcome == resultfile.Done && l.stages[e.task.Stage].Keep != sched.OnDisk {
		e.end = e.done
	}
	return l.book(e)
}

func (l *ledger) book(e *entry) (isNews bool) {
	if !l.stages[e.task.Stage].Untimed {
		l.trial.Seconds = max(l.trial.Seconds, e.end)
	}
	winner := &l.winners[e.task.Stage][e.task.Index]
	if e.outcome == resultfile.Done && *winner != nil && (*winner).attempt == e.attempt {
		(*winner).report.Outcome = e.report.Outcome
		return false
	}
	l.ended = append(l.ended, e)
	if e.outcome == resultfile.Done {
		*winner = e
	}
	return true
}

func (l *ledger) lose(worker sched.WorkerID) {
	for attempt, e := range l.running {
		if e.worker == worker {
			l.end(attempt, resultfile.Dropped)
		}
	}
}

func (l *ledger) stageOutcomes(stage int) []job.Outcome {
	outcomes := make([]job.Outcome, len(l.winners[stage]))
	for i, e := range l.winners[stage] {
		if e != nil {
			outcomes[i] = e.report.Outcome
		}
	}
	return outcomes
}

// takeOutcomes returns a finished stage's outcomes and forgets their data, which may be large.
func (l *ledger) takeOutcomes(stage int) []job.Outcome {
	outcomes := l.stageOutcomes(stage)
	for _, e := range l.winners[stage] {
		e.report.Outcome.Data = nil
	}
	return outcomes
}

func (l *ledger) outcomes() [][]job.Outcome {
	all := make([][]job.Outcome, len(l.winners))
	for stage := range all {
		all[stage] = l.stageOutcomes(stage)
	}
	return all
}

// close returns the trial as far as the job got.
func (l *ledger) close(members []*member, err error) resultfile.Trial {
	for _, attempt := range slices.Sorted(maps.Keys(l.running)) {
		l.end(attempt, resultfile.Dropped)
	}
	t := &l.trial
	for _, w := range members {
		l.addWorker(w)
	}
	l.addTimelines(members)
	l.addCosts()
	for stage := range l.stages {
		l.addTotals(stage)
		t.Phases = append(t.Phases, l.phasesOf(stage, members)...)
	}
	for _, e := range l.ended {
		task := resultfile.Task{
			Phase: l.stages[e.task.Stage].Phase, Index: e.task.Index, Worker: int(e.worker),
			Start: e.start, End: e.end, Outcome: e.outcome,
		}
		if e.report != nil {
			task.Bytes = e.report.Outcome.Bytes
		}
		t.Tasks = append(t.Tasks, task)
	}
	if err != nil {
		t.Fail(err)
	} else {
		l.addEnergy()
	}
	return *t
}

// describe returns a worker without its counts.
func (l *ledger) describe(m *member) resultfile.Worker {
	return resultfile.Worker{
		Name: m.name, Memory: m.Budget.Memory, Threads: m.Budget.UsableThreads(), Host: m.host,
		Retries: l.retries[m.ID], Restarts: max(m.lives-1, 0),
	}
}

func (l *ledger) addWorker(m *member) {
	t, w := &l.trial, l.describe(m)
	l.addUsage(&w, &m.usage)
	t.Store.Add(w.Total().Store, 1)
	t.Settings.InStore = t.Settings.InStore || t.Store.Read+t.Store.Written > 0
	for _, life := range append(m.earlier, m.status) {
		w.PeakRSS = max(w.PeakRSS, life.Usage.PeakRSS)
		w.CPUSeconds += life.Usage.CPUSeconds
		w.DiskReadBytes += life.Usage.DiskReadBytes
		w.DiskWriteBytes += life.Usage.DiskWriteBytes
		w.WireInBytes += life.Usage.WireInBytes
		w.WireOutBytes += life.Usage.WireOutBytes
		w.LostPackets += life.Usage.LostPackets
		w.DroppedPackets += life.Usage.DroppedPackets
		t.Shuffle.Bytes += life.Shuffle.Bytes
		t.Shuffle.WireBytes += life.Shuffle.WireBytes
		t.Shuffle.CodecBytes += life.Shuffle.CodecBytes
		t.Shuffle.SendfileBytes += life.Shuffle.SendfileBytes
		t.Shuffle.CodecSeconds += life.Shuffle.CodecSeconds
	}
	t.Settings.Memory = min(cmp.Or(t.Settings.Memory, w.Memory), w.Memory)
	t.Settings.Threads = min(cmp.Or(t.Settings.Threads, w.Threads), w.Threads)
	t.Workers = append(t.Workers, w)
}

func (l *ledger) addTotals(stage int) {
	t := &l.trial
	for _, e := range l.winners[stage] {
		switch spec := l.stages[stage]; {
		case e == nil || spec.Untimed:
		case spec.Keep == sched.WithWorker:
			t.Workers[e.worker].RecordsIn += e.report.Outcome.Records
			t.Runs += e.report.Runs
		case spec.Keep == sched.OnDisk:
			t.Workers[e.worker].RecordsOut += e.report.Outcome.Records
			t.Partitions = append(t.Partitions, e.report.Outcome.Bytes)
		}
	}
}
