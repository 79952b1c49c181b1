package master

import (
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// recordPlan returns once another master would know the job.
func (m *master) recordPlan() error {
	if m.Journal == nil {
		return nil
	}
	plan := &journal.Plan{
		Started: m.ledger.zero, Config: m.welcome.Config, Body: m.plan.Body, OneHost: m.oneHost, Replaces: m.replaces,
	}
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
	return journal.Life{Worker: w.ID, ID: w.life, IP: w.address.IP, Dir: []byte(w.address.Dir)}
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
		Attempt: e.attempt, Task: e.task, Worker: e.worker, Retry: e.retry,
		Granted: m.plan.Stages[e.task.Stage].Keep == sched.OnDisk, Outcome: e.report.Outcome,
	}
	if m.goesIntoShare(e.task.Stage) {
		r.Outcome.Data = nil
	}
	if len(e.files) > 0 {
		r.File = new(e.file())
	}
	r.Accounts = meter.Numbers{int64(e.report.Runs)}
	counts, times := e.accounts()
	for _, count := range counts {
		r.Accounts = append(r.Accounts, *count)
	}
	for _, seconds := range times {
		r.Accounts = append(r.Accounts, int64(*seconds/accountsUnit))
	}
	m.Journal.Append(journal.Record{Result: r})
}

// goesIntoShare reports whether the data of a stage's outcomes is of use only to the next one's Share.
func (m *master) goesIntoShare(stage int) bool {
	return stage+1 < len(m.plan.Stages) && m.plan.Stages[stage+1].Share != nil
}

// accountsUnit is that of the times in a journal.Result, in seconds.
const accountsUnit = 1e-6

// accounts lists an entry's numbers in the order in which a journal.Result has them, after its runs.
func (e *entry) accounts() (counts [4]*int64, times [11]*float64) {
	r, w := e.report, &e.report.Work
	return [...]*int64{&w.Bytes, &w.ReadBytes, &w.WriteBytes, &r.NetworkBytes}, [...]*float64{
		&e.start, &e.done, &w.CPUSeconds, &w.TaskSeconds, &w.ReadWait, &w.WriteWait, &w.NetworkWait,
		&r.SinceFirstFetch, &r.SinceFetch, &r.SinceSync, &r.SyncWait,
	}
}

// entryOf is the inverse of recordResult.
func entryOf(r *journal.Result) *entry {
	e := &entry{
		attempt: r.Attempt, task: r.Task, worker: r.Worker, retry: r.Retry, outcome: resultfile.Done, replayed: true,
		report: &protocol.Done{Attempt: r.Attempt, Outcome: r.Outcome, Runs: int(r.Accounts.At(0)), File: r.File},
	}
	counts, times := e.accounts()
	for i, count := range counts {
		*count = r.Accounts.At(1 + i)
	}
	for i, seconds := range times {
		*seconds = float64(r.Accounts.At(1+len(counts)+i)) * accountsUnit
	}
	e.end = e.done
	return e
}
