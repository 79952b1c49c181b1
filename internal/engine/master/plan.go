package master

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// makePlan divides the job among its first workers.
func (m *master) makePlan(first []sched.Applicant) error {
	m.ledger.StartClock(time.Now())
	var sessions []*session
	skipped := 0
	m.oneHost = true
	for _, a := range first {
		s := m.sessions[a.Session]
		m.enrol(m.describe(s, a.IP))
		sessions = append(sessions, s)
		m.oneHost = m.oneHost && s.sharesHostWith(sessions[0])
		skipped += s.ready.Skipped
	}
	m.chooseTransport(m.members)
	m.noteSkipped(skipped)
	m.replaces = m.findsResult(sessions)
	warnings, err := m.findOverlaps(sessions)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		m.Observer.Note(warning)
	}
	if err := m.announceJoined(m.members); err != nil {
		return err
	}
	if m.plan, err = m.Planner.Plan(m.plannersRoster()); err != nil {
		return err
	}
	m.schedule()
	return nil
}

// findsResult reports whether the output holds the result of an earlier job that finished.
func (m *master) findsResult(sessions []*session) bool {
	if m.shared != nil {
		return m.shared.hasResult
	}
	return slices.ContainsFunc(sessions, func(s *session) bool { return s.ready.HasResult })
}

func (m *master) announceJoined(first []*member) error {
	if m.Joined == nil {
		return nil
	}
	var ips []netip.Addr
	for _, w := range first {
		ips = append(ips, w.ip)
	}
	return m.Joined(ips)
}

func (m *master) plannersRoster() job.Roster {
	roster := job.Roster{Warm: !m.Cold, OneHost: m.oneHost, Resumable: m.Journal != nil}
	if m.shared != nil {
		roster.Shared = true
		roster.Files = m.shared.Files
		roster.ToStore = location.IsObject(m.Output)
	}
	for _, w := range m.members {
		roster.Members = append(roster.Members, w.Member)
	}
	return roster
}

func (m *master) schedule() {
	m.ledger.Trial.Records = m.plan.Records
	m.ledger.Trial.Bytes = m.plan.Bytes
	for _, stage := range m.plan.Stages {
		m.ledger.AddStage(ledger.TaskSet{
			Phase: stage.Phase, Keep: stage.Keep, Untimed: stage.Untimed, Tasks: stage.Tasks,
		})
		if stage.Keep == sched.OnDisk {
			m.outputs = len(stage.Tasks)
		}
	}
	m.grants.Expect(m.outputs)
	m.scheduler = sched.New(schedulerStages(m.plan), sched.Limits{
		Absence: m.JoinTimeout, Unreachable: 3 * m.WorkerTimeout, Straggle: minStraggle,
	})
	m.advance()
}

func schedulerStages(plan job.Plan) []sched.TaskSet {
	stages := make([]sched.TaskSet, len(plan.Stages))
	for i, stage := range plan.Stages {
		s := &stages[i]
		s.Keep = stage.Keep
		s.Pins = make([]sched.WorkerID, len(stage.Tasks))
		s.Sizes = make([]int64, len(stage.Tasks))
		s.Ranks = make([]int, len(stage.Tasks))
		for index, task := range stage.Tasks {
			s.Pins[index] = task.Pin
			s.Sizes[index] = task.Bytes
			s.Ranks[index] = task.Rank
		}
	}
	return stages
}

// begin lets tasks start, now that all checks have passed.
func (m *master) begin(ctx context.Context) error {
	m.replaces = m.findsResult(m.present()) // a worker may have been started again since the plan
	if err := m.recordPlan(); err != nil {
		return err
	}
	m.welcome.Begun = true
	if m.shared != nil {
		start := shared.Start{Remove: m.leftovers(m.shared.old), Hidden: m.replaces}
		if err := m.Storage.Begin(ctx, start); err != nil {
			return err
		}
	}
	for _, s := range m.present() {
		m.send(protocol.Order{Begin: &protocol.Begin{Remove: m.leftovers(s.member.old), Hidden: m.replaces}}, s)
	}
	m.startScheduler()
	return nil
}

// leftovers returns the files that were there before the job, if they are only those of a job that did not finish.
func (m *master) leftovers(old []output.Stamp) []output.Stamp {
	if m.replaces {
		return nil
	}
	return old
}

func (m *master) startScheduler() {
	m.scheduler.SetInspections(len(output.Steps(m.replaces)))
	m.scheduler.Begin()
}
