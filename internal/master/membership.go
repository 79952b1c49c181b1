package master

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
	"github.com/dsort/dsort/netshuffle"
)

// member is a worker of the job, over all its lives.
type member struct {
	job.Member
	first   *session // who it is
	session *session // nil while it is absent
	lives   int
	boot    string // of its latest life
	slots   []int  // by stage
	checked int    // the last round that it passed
	commits map[sched.TaskID]storage.Stamp
	status  protocol.Status   // of this life
	earlier []protocol.Status // of those before
}

// isSameWorker reports whether two sessions are lives of one worker. On shared storage none are.
func (m *master) isSameWorker(a, b *session) bool {
	return m.shared == nil && a.hello != nil && a.ip == b.ip && bytes.Equal(a.hello.Dir, b.hello.Dir)
}

func (m *master) memberFor(s *session) *member {
	if i := slices.IndexFunc(m.members, func(w *member) bool { return m.isSameWorker(s, w.first) }); i >= 0 {
		return m.members[i]
	}
	return nil
}

func (m *master) onReady(s *session) {
	known := m.memberFor(s)
	switch unfit := s.ready.Check(); {
	case unfit != nil:
		m.dismiss(s, unfit.Error())
	case m.scheduler != nil && known == nil && (m.shared == nil || len(m.members) == job.MaxWorkers):
		m.dismiss(s, fmt.Sprintf("the job has its %d workers; one that rejoins needs its old address and first -O", len(m.members)))
	case len(s.ready.Existing) > 0 && !m.begun && !m.Force:
		m.finish(m.blame(s.name(), s.ready.Refusal))
	case m.scheduler == nil:
		m.gather(s)
	case known != nil:
		m.readmit(known, s)
	default:
		m.notef("worker %s joined", s.name())
		m.admit(m.enrol(s), s)
		m.checkPeers()
	}
}

const replaced = "another process has joined from this address with the same first -O"

// gather holds a worker until there are enough, and then plans the job.
func (m *master) gather(s *session) {
	if i := slices.IndexFunc(m.waiting, func(other *session) bool { return m.isSameWorker(s, other) }); i >= 0 {
		m.dismiss(m.waiting[i], replaced)
	}
	if m.waiting = append(m.waiting, s); len(m.waiting) < m.Workers {
		return
	}
	m.since = time.Now()
	m.ledger.startClock(m.since)
	publicIP := publicIPs(m.waiting)
	slices.SortStableFunc(m.waiting, func(a, b *session) int {
		return cmp.Or(publicIP(a).Compare(publicIP(b)), bytes.Compare(a.hello.Dir, b.hello.Dir))
	})
	roster := job.Roster{RunsInFiles: m.Transport == netshuffle.TCP && m.Workers > 1}
	if m.shared != nil {
		roster.Shared, roster.Files = true, m.shared.Files
	}
	var ips []netip.Addr
	skipped := 0
	for _, s := range m.waiting {
		roster.Members, ips = append(roster.Members, m.enrol(s).Member), append(ips, publicIP(s))
		skipped += s.ready.Skipped
	}
	m.noteSkipped(skipped)
	if err := m.makePlan(roster, ips); err != nil {
		m.finish(err)
		return
	}
	for i, s := range m.waiting {
		m.admit(m.members[i], s)
	}
	m.waiting = nil
	m.checkPeers()
}

// publicIPs names workers as other hosts know them. Where some come from afar, one that came by
// loopback, as the master's host name often leads it to, goes by the master's address.
func publicIPs(all []*session) func(*session) netip.Addr {
	afar := slices.IndexFunc(all, func(s *session) bool { return !s.ip.IsLoopback() })
	return func(s *session) netip.Addr {
		if afar >= 0 && s.ip.IsLoopback() {
			return all[afar].conn.LocalIP()
		}
		return s.ip
	}
}

func (m *master) makePlan(roster job.Roster, ips []netip.Addr) (err error) {
	if m.Joined != nil {
		if err := m.Joined(ips); err != nil {
			return err
		}
	}
	if m.plan, err = m.Planner.Plan(roster); err != nil {
		return err
	}
	m.ledger.open(m.plan)
	m.scheduler = sched.New(SchedulerStages(m.plan), sched.Limits{
		Absence: m.JoinTimeout, Unreachable: 3 * m.WorkerTimeout, Straggle: minStraggle,
	})
	return nil
}

// SchedulerStages returns a plan as the scheduler sees it.
func SchedulerStages(plan job.Plan) []sched.Stage {
	stages := make([]sched.Stage, len(plan.Stages))
	for i, stage := range plan.Stages {
		stages[i] = sched.Stage{Keep: stage.Keep, Pins: make([]sched.WorkerID, len(stage.Tasks)), Sizes: make([]int64, len(stage.Tasks))}
		for j, task := range stage.Tasks {
			stages[i].Pins[j], stages[i].Sizes[j] = task.Pin, task.Bytes
			stages[i].Ranks = append(stages[i].Ranks, task.Rank)
		}
	}
	return stages
}

func (m *master) enrol(s *session) *member {
	w := &member{
		Member: job.Member{ID: sched.WorkerID(len(m.members)), Budget: s.ready.Budget, Files: s.ready.Files},
		first:  s, commits: map[sched.TaskID]storage.Stamp{},
	}
	m.members = append(m.members, w)
	return w
}

// readmit takes a worker back, at once, even if its earlier life still seems to be there.
func (m *master) readmit(w *member, s *session) {
	if err := sameInput(w.Files, s.ready.Files); err != nil {
		m.finish(m.blame(s.name(), err.Error()))
		return
	}
	if w.session != nil {
		m.dismiss(w.session, replaced)
	}
	m.notef("worker %s rejoined", s.name())
	w.Budget, w.earlier, w.status = s.ready.Budget, append(w.earlier, w.status), protocol.Status{}
	m.admit(w, s)
	m.checkPeers()
}

func sameInput(was, is []storage.Input) error {
	for i := range max(len(was), len(is)) {
		if i >= len(was) {
			return &storage.ChangedError{Path: is[i].Path}
		}
		if i >= len(is) || was[i] != is[i] {
			return &storage.ChangedError{Path: was[i].Path}
		}
	}
	return nil
}

// admit starts a life of a member, and brings it up to date.
func (m *master) admit(w *member, s *session) {
	s.member, w.session = w, s
	w.lives++
	w.slots = make([]int, len(m.plan.Stages))
	for i, stage := range m.plan.Stages {
		w.slots[i] = max(stage.Slots(w.Member), 1)
	}
	// A file that was never synced can lose its data in a power cut, and still look the same.
	if m.NoSync && (s.ready.Boot == "" || s.ready.Boot != w.boot) {
		clear(w.commits)
	}
	w.boot = s.ready.Boot
	var keep []storage.Stamp
	m.scheduler.Join(w.ID, w.slots, func(task sched.TaskID) bool {
		stamp, committed := w.commits[task]
		if committed = committed && slices.Contains(s.ready.Existing, stamp); committed {
			keep = append(keep, stamp)
		}
		return committed
	})
	m.send(protocol.Order{Plan: &protocol.Plan{Self: w.ID, Body: m.plan.Body}}, s)
	if m.begun {
		m.send(protocol.Order{Begin: &protocol.Begin{Keep: keep}}, s)
		m.send(protocol.Order{Runs: &protocol.Runs{Peers: m.runs.peers, Holders: m.runs.holders}}, s)
		s.post(m.stageNews)
	}
}

// dismiss turns one worker away from a job that goes on.
func (m *master) dismiss(s *session, reason string) {
	m.send(protocol.Order{End: &protocol.End{Error: reason, OnlyYou: true}}, s)
	if s.member == nil {
		m.notef("refused worker %s: %s", s.name(), reason)
	}
	m.drop(s, reason)
}

// drop ends a session's part in the job.
func (m *master) drop(s *session, reason string) {
	s.dismissed = true
	delete(m.sessions, s)
	m.waiting = slices.DeleteFunc(m.waiting, func(other *session) bool { return other == s })
	w := s.member
	if w == nil {
		return
	}
	s.member, w.session = nil, nil
	m.scheduler.Lose(w.ID)
	m.ledger.lose(w.ID)
	switch {
	case m.alone:
		m.finish(errors.New(reason))
	case m.shared != nil:
		m.notef("lost worker %s (%s); the others take over", s.name(), reason)
	default:
		m.notef("lost worker %s (%s); waiting up to %v for it to be started again", s.name(), reason, m.JoinTimeout)
	}
	m.checkPeers()
}

func (m *master) onQuit(s *session, q *protocol.Quit) {
	needed := m.scheduler == nil || m.memberFor(s) != nil || s.member != nil && !m.begun
	if q.Fatal && needed {
		m.finish(m.blame(s.name(), q.Reason))
	} else {
		m.dismiss(s, q.Reason)
	}
}

func (m *master) present() (sessions []*session) {
	for _, w := range m.members {
		if w.session != nil {
			sessions = append(sessions, w.session)
		}
	}
	return sessions
}

// checkPeers has the workers try each other, afresh after each change, until the job has begun.
func (m *master) checkPeers() {
	if m.begun {
		m.announceRuns()
		return
	}
	m.round++
	if present := m.present(); m.shared != nil || len(present) == len(m.members) {
		m.send(protocol.Order{Check: &protocol.Check{Round: m.round, Peers: m.peers()}}, present...)
	}
}

func (m *master) onChecked(w *member, c *protocol.Checked) {
	if m.begun || c.Round != m.round {
		return
	}
	if c.Error != "" {
		m.finish(m.blame(w.first.name(), c.Error))
		return
	}
	w.checked = c.Round
	if slices.ContainsFunc(m.members, func(w *member) bool { return w.session != nil && w.checked != m.round }) {
		return
	}
	m.begun = true
	if m.shared != nil {
		if err := m.shared.dirs.Clear(nil); err != nil {
			m.finish(err)
			return
		}
	}
	m.send(protocol.Order{Begin: &protocol.Begin{}}, m.present()...)
	m.scheduler.Begin()
}
