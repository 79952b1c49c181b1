package master

import (
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// recorder is the part of a journal that takes the master's decisions.
type recorder interface {
	Append(journal.Record)
	AfterSync(act func())
	Sync() error
}

// recordPlan returns once another master would know the job.
func (m *master) recordPlan() error {
	if m.Journal == nil {
		return nil
	}
	plan := &journal.Division{
		Started: m.ledger.Zero, Config: m.welcome.Config, Body: m.plan.Body, OneHost: m.oneHost, Replaces: m.replaces,
	}
	for _, stage := range m.plan.Stages {
		plan.Stages = append(plan.Stages, journal.Pack(stage.Tasks))
	}
	for _, w := range m.members {
		plan.Members = append(plan.Members, journal.Member{
			Name: w.account.Name, IP: w.ip, Host: w.account.Host, Budget: w.Budget, OutputDisks: w.OutputDisks,
			Files: w.Files, Old: w.old,
		})
	}
	if m.shared != nil {
		plan.Files = m.shared.Files
		plan.Old = m.shared.old
	}
	for _, s := range m.present() {
		plan.Incarnations = append(plan.Incarnations, incarnationOf(s.member, nil))
	}
	m.log.Append(journal.Record{Plan: plan})
	return m.log.Sync()
}

// incarnationOf returns the record of a worker's latest incarnation. added describes a worker that is not in the plan.
func incarnationOf(w *member, added *journal.Member) journal.Incarnation {
	return journal.Incarnation{
		Worker: w.ID, ID: w.incarnation, IP: w.address.IP, Dir: []byte(w.address.Dir), Member: added,
	}
}

func (m *master) recordLoss(w *member, kind resultfile.FaultKind, reason string) {
	m.ledger.NoteFault(kind, w.ID, reason)
	m.log.Append(journal.Record{Lost: &w.ID})
}

func (m *master) recordResult(a *ledger.Attempt, file *output.Stamp) {
	if m.Journal == nil {
		return
	}
	r := &journal.Result{
		Attempt: a.ID, Task: a.Task, Worker: a.Worker, Retry: a.Retry, Outcome: a.Outcome, File: file,
		Granted: m.plan.Stages[a.Task.Stage].Keep == sched.OnDisk, Accounts: a.Numbers(),
	}
	if m.goesIntoShare(a.Task.Stage) {
		r.Outcome.Data = nil
	}
	m.log.Append(journal.Record{Result: r})
}

// goesIntoShare reports whether the data of a stage's outcomes is of use only to the next one's Share.
func (m *master) goesIntoShare(stage int) bool {
	return stage+1 < len(m.plan.Stages) && m.plan.Stages[stage+1].Share != nil
}
