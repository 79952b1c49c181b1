package master

import (
	"math"
	"time"

	"github.com/dsort/dsort/internal/journal"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sched"
)

// recordPlan returns once another master would know the job.
func (m *master) recordPlan() error {
	if m.Journal == nil {
		return nil
	}
	plan := &journal.Plan{Started: m.ledger.zero, Config: m.welcome.Config, Body: m.plan.Body, OneHost: m.oneHost}
	for _, stage := range m.plan.Stages {
		plan.Stages = append(plan.Stages, journal.Pack(stage.Tasks))
	}
	for _, w := range m.members {
		plan.Members = append(plan.Members, journal.Member{
			Name: w.name, IP: w.ip, Host: w.host, Budget: w.Budget, OutputDisks: w.OutputDisks,
			Files: w.Files, Old: w.old,
		})
	}
	if m.shared != nil {
		plan.Files, plan.Old = m.shared.Files, m.shared.old
	}
	for _, s := range m.present() {
		plan.Lives = append(plan.Lives, lifeOf(s.member))
	}
	m.Journal.Append(journal.Record{Plan: plan})
	return m.Journal.Sync()
}

func lifeOf(w *member) journal.Life {
	return journal.Life{Worker: w.ID, ID: w.life, IP: w.address.IP, Dir: []byte(w.address.Dir), Boot: w.boot}
}

func (m *master) recordLife(w *member, added *journal.Member) {
	life := lifeOf(w)
	life.Member = added
	m.Journal.Append(journal.Record{Life: &life})
}

func (m *master) recordResult(e *entry) {
	if m.Journal == nil {
		return
	}
	r := &journal.Result{
		Attempt: e.attempt, Stage: e.task.Stage, Index: e.task.Index, Worker: e.worker, Retry: e.retry,
		Granted: m.plan.Stages[e.task.Stage].Keep == sched.OnDisk, Outcome: e.report.Outcome,
	}
	if m.goesIntoShare(e.task.Stage) {
		r.Outcome.Data = nil
	}
	if len(e.files) > 0 {
		r.File = new(e.file())
	}
	times, counts := e.accounts()
	for _, seconds := range times {
		r.Times = append(r.Times, int64(math.Round(*seconds*float64(time.Second/time.Microsecond))))
	}
	for _, count := range counts {
		r.Counts = append(r.Counts, *count)
	}
	r.Runs = e.report.Runs
	m.Journal.Append(journal.Record{Result: r})
}

// goesIntoShare reports whether the data of a stage's outcomes is of use only to the next one's Share.
func (m *master) goesIntoShare(stage int) bool {
	return stage+1 < len(m.plan.Stages) && m.plan.Stages[stage+1].Share != nil
}

// accounts lists an entry's numbers in the order of a journal.Result. New ones go at the end.
func (e *entry) accounts() (times []*float64, counts []*int64) {
	r, w := e.report, &e.report.Work
	times = []*float64{
		&e.start, &e.done, &w.CPUSeconds, &w.TaskSeconds, &w.ReadWait, &w.WriteWait, &w.NetworkWait,
		&r.SinceFirstFetch, &r.SinceFetch, &r.SinceSync, &r.SyncWait,
	}
	return times, []*int64{&w.Bytes, &w.ReadBytes, &w.WriteBytes, &r.NetworkBytes}
}

// entryOf is the inverse of recordResult.
func entryOf(r *journal.Result) *entry {
	e := &entry{
		attempt: r.Attempt, task: sched.TaskID{Stage: r.Stage, Index: r.Index}, worker: r.Worker, retry: r.Retry,
		outcome: resultfile.Done, report: &protocol.Done{Attempt: r.Attempt, Outcome: r.Outcome, Runs: r.Runs, File: r.File},
	}
	times, counts := e.accounts()
	for i, seconds := range times {
		*seconds = (time.Duration(r.Times.At(i)) * time.Microsecond).Seconds()
	}
	for i, count := range counts {
		*count = r.Counts.At(i)
	}
	e.end = e.done
	return e
}
