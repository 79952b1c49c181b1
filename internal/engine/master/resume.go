package master

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// isResuming reports whether an earlier master has begun the job, and this one has yet to finish waiting for the
// workers of that master.
func (m *master) isResuming() bool { return m.past != nil && m.past.Plan != nil }

// wasPresent reports whether the master, while it resumes the job, expects a worker to be running still.
func (m *master) wasPresent(id sched.WorkerID) bool {
	return m.isResuming() && int(id) < len(m.past.Workers) && m.past.Workers[id].Present
}

// readPast takes the history of the job out of its journal. A job's first master has none.
func (m *master) readPast() (err error) {
	if m.Journal == nil || len(m.Journal.Past) == 0 {
		return nil
	}
	if m.past, err = m.Journal.Replay(); err != nil {
		return err
	}
	m.Journal.Past = nil
	if m.isResuming() && !bytes.Equal(m.past.Plan.Config, m.welcome.Config) {
		return fmt.Errorf("the state %s is that of a job with other settings: they were %s, and are %s",
			m.Journal.Dir, m.past.Plan.Config, m.welcome.Config)
	}
	return nil
}

// resume makes the master what the history says, and starts the wait for the workers.
func (m *master) resume() error {
	members := m.restoreMembers()
	m.chooseTransport(m.members[:len(m.past.Plan.Members)])
	if err := m.restorePlan(); err != nil {
		return err
	}
	m.scheduler.Resume(m.welcome.Epoch, len(m.members))
	m.restoreClock(m.restoreResults())
	m.notef("resuming the job in %s, which began at %s and has committed %s", m.Journal.Dir,
		m.past.Plan.Started.Local().Format(time.DateTime), english.Plural(m.grants.Outputs(), "partition", ""))

	// If the master before is only stopped, its workers take a timeout to give up on it.
	timeout := 2 * m.WorkerTimeout
	if m.OwnsWorkers && m.shared != nil {
		timeout = 0
	}
	m.started = time.Now()
	m.welcome.Begun = true
	m.roster.Resume(members, timeout)
	// Workers that have heard of the success are gone. Files that were not synced last only until their host restarts.
	isSameBoot := m.past.WholeIn != "" && m.past.WholeIn == meter.BootID()
	if m.past.Whole != nil && !m.OwnsWorkers && (!m.NoSync || isSameBoot) {
		m.notef("the job had succeeded before its master ended, so this master only reports it; " +
			"to check the output as it is now, run dsort validate")
		m.ledger.Trial.Seconds = m.past.Whole.Seconds
		m.finish(nil)
	}
	return nil
}

func (m *master) restoreMembers() (known []sched.Member) {
	for _, past := range m.past.Workers {
		w := m.enrol(past.Member)
		w.account.Incarnations = past.Incarnations
		w.incarnation = past.Latest.ID
		w.address = sched.Identity{IP: past.Latest.IP, Dir: string(past.Latest.Dir)}
		w.lost = !past.Present
		known = append(known, sched.Member{Identity: w.address, Present: past.Present})
	}
	return known
}

// restorePlan has the planner make its stages, and gives them the tasks that the first master made.
func (m *master) restorePlan() (err error) {
	m.oneHost = m.past.Plan.OneHost
	m.replaces = m.past.Plan.Replaces
	m.shares = m.past.Shares
	roster := m.plannersRoster()
	roster.Members = roster.Members[:len(m.past.Plan.Members)]
	roster.Body = m.past.Plan.Body
	if m.plan, err = m.Planner.Plan(roster); err != nil {
		return err
	}
	if len(m.plan.Stages) != len(m.past.Tasks) {
		return errors.New("the job began with another kind of output: a path that ends in / is a directory")
	}
	for i, tasks := range m.past.Tasks {
		m.plan.Stages[i].Tasks = tasks
	}
	m.schedule()
	return nil
}

// restoreResults returns when the last of the results came, in seconds on the job's clock. A result that a worker
// keeps counts only once that worker says that it still has it.
func (m *master) restoreResults() (latest float64) {
	for _, r := range m.past.Results {
		a := &ledger.Attempt{ID: r.Attempt, Task: r.Task, Worker: r.Worker, Retry: r.Retry}
		a.Outcome = r.Outcome
		a.SetNumbers(r.Accounts)
		m.ledger.Replay(a)
		latest = max(latest, a.End())
		_, isShareMade := m.shares[r.Task.Stage+1]
		switch keep := m.plan.Stages[r.Task.Stage].Keep; {
		case keep == sched.OnDisk:
			g := m.grants.Add(a, r.File, r.By)
			g.Replayed = true
		case keep == sched.AtMaster && !r.Void && (isShareMade || !m.goesIntoShare(r.Task.Stage)):
			m.scheduler.Restore(r.Task, sched.Holder{Worker: r.Worker, Attempt: r.Attempt})
		}
	}
	m.past.Results = nil
	return latest
}

// restoreClock counts the time without a master as an outage. This host's clock may differ from the last master's, but
// the job's clock never goes back before the latest time on record.
func (m *master) restoreClock(latest float64) {
	m.ledger.Trial.Faults = m.past.Faults
	for _, f := range m.past.Faults {
		latest = max(latest, f.At)
	}
	started := m.past.Plan.Started
	now := max(time.Since(started).Seconds(), latest)
	m.ledger.StartClock(started)
	m.ledger.Zero = time.Now().Add(-time.Duration(now * float64(time.Second)))
	lastSign := m.Journal.LastSign.Sub(started).Seconds()
	m.ledger.AddFault(resultfile.Fault{Kind: resultfile.FaultMaster, At: min(max(lastSign, latest), now)})
}

// goOn ends the wait for the workers of the master before.
func (m *master) goOn(ctx context.Context) error {
	if m.shared != nil {
		if err := m.restoreShared(ctx); err != nil {
			return err
		}
	}
	for _, w := range m.members {
		if m.wasPresent(w.ID) && w.session == nil && !m.OwnsWorkers {
			const reason = "it did not come back to the new master with its runs"
			m.recordLoss(w, resultfile.FaultWorker, reason)
			m.noteAbsent(w.label(), errors.New(reason))
		}
	}
	first := m.members[:len(m.past.Plan.Members)]
	m.past = nil
	m.ledger.EndOutage(func(f resultfile.Fault) bool { return f.Kind == resultfile.FaultMaster })
	m.announceRuns()
	m.startScheduler()
	return m.announceJoined(first)
}
