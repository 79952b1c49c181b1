package master

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// past is what earlier masters of the job have decided.
type past struct {
	port    uint16
	plan    *journal.Plan
	records []journal.Record
	seats   []sched.Seat
	// listening says that workers can find this master.
	listening bool
}

func (p *past) hasBegun() bool { return p != nil && p.plan != nil }

// isResuming reports whether the master still waits for the workers of the one before.
func (m *master) isResuming() bool { return m.past.hasBegun() }

// readPast returns nil for a job's first master.
func (m *master) readPast() (*past, error) {
	if m.Journal == nil || len(m.Journal.Past) == 0 {
		return nil, nil
	}
	p := &past{records: m.Journal.Past}
	m.Journal.Past = nil
	for _, r := range p.records {
		if r.Port != 0 {
			p.port = r.Port
		} else if r.Plan != nil {
			p.plan = r.Plan
		}
	}
	if p.plan != nil && !bytes.Equal(p.plan.Config, m.welcome.Config) {
		return nil, fmt.Errorf("the state %s is that of a job with other settings: they were %s, and are %s",
			m.Journal.Dir, p.plan.Config, m.welcome.Config)
	}
	return p, nil
}

func (m *master) damaged(what string) error {
	return &journal.DamageError{Path: m.Journal.Dir, What: what}
}

// resume makes the master what the journal says, and starts the wait for the workers.
func (m *master) resume() error {
	p := m.past
	if err := m.resumePlan(p.plan); err != nil {
		return err
	}
	r := replayer{master: m, results: map[sched.TaskID]*entry{}}
	for _, record := range p.records {
		if err := r.apply(record); err != nil {
			return err
		}
	}
	p.records = nil
	m.scheduler.Resume(m.welcome.Epoch, len(m.members))
	for id, e := range r.results {
		if _, made := m.shares[id.Stage+1]; made || !m.goesIntoShare(id.Stage) {
			m.scheduler.Restore(id, sched.Holder{Worker: e.worker, Attempt: e.attempt})
		}
	}
	// The clock has gone on meanwhile. This host's may differ from the last master's, but time does not go back.
	now := max(time.Since(p.plan.Started).Seconds(), r.latest)
	m.ledger.startClock(p.plan.Started)
	m.ledger.zero = time.Now().Add(-time.Duration(now * float64(time.Second)))
	m.addFault(resultfile.Fault{
		Kind: resultfile.FaultMaster, At: min(max(m.Journal.LastSign.Sub(p.plan.Started).Seconds(), r.latest), now),
	})
	m.notef("resuming the job in %s, which began at %s and has committed %s", m.Journal.Dir,
		p.plan.Started.Local().Format(time.DateTime), english.Plural(m.ledger.granted, "partition", ""))
	m.awaitWorkers(r)
	return nil
}

func (m *master) awaitWorkers(r replayer) {
	patience := 2 * m.WorkerTimeout // they may be in a call to the master before, if that is only stopped
	if m.OwnsWorkers && m.shared != nil {
		patience = 0
	}
	m.started, m.welcome.Begun = time.Now(), true
	m.roster.Resume(m.past.seats, patience)
	// Workers that have heard of the success are gone.
	if r.whole != nil && !m.OwnsWorkers && (!m.NoSync || r.boot != "" && r.boot == meter.BootID()) {
		m.notef("the job had succeeded before its master ended, so this master only reports it; " +
			"to check the output as it is now, run dsort validate")
		m.ledger.trial.Seconds = r.whole.Seconds
		m.finish(nil)
	}
}

// resumePlan has the planner make its stages, and gives them the tasks that the first master made.
func (m *master) resumePlan(plan *journal.Plan) (err error) {
	if len(plan.Members) == 0 {
		return m.damaged("its job has no workers")
	}
	for _, w := range plan.Members {
		m.enrol(w)
	}
	m.oneHost = plan.OneHost
	m.replaces = plan.Replaces
	m.past.seats = make([]sched.Seat, len(m.members))
	roster := m.plannersRoster()
	roster.Body = plan.Body
	if m.plan, err = m.Planner.Plan(roster); err != nil {
		return err
	}
	if len(m.plan.Stages) != len(plan.Stages) {
		return errors.New("the job began with another kind of output: a path that ends in / is a directory")
	}
	for i, tasks := range plan.Stages {
		m.plan.Stages[i].Tasks = journal.Unpack(tasks)
	}
	m.schedule()
	return nil
}

// goOn ends the wait for the workers of the master before.
func (m *master) goOn(ctx context.Context) error {
	if m.shared != nil {
		if err := m.restoreShared(ctx); err != nil {
			return err
		}
	}
	first := m.members[:len(m.past.plan.Members)]
	for i, seat := range m.past.seats {
		if w := m.members[i]; seat.Present && w.session == nil && !m.OwnsWorkers {
			m.noteMissing(w)
		}
	}
	m.past = nil
	m.endOutage(func(f resultfile.Fault) bool { return f.Kind == resultfile.FaultMaster })
	m.announceRuns()
	m.startScheduler()
	return m.announceJoined(first)
}

func (m *master) noteMissing(w *member) {
	const reason = "it did not find the new master"
	m.noteFault(resultfile.FaultWorker, w, reason)
	m.Journal.Append(journal.Record{Lost: &w.ID})
	m.noteAbsent(w.name, errors.New(reason))
}
