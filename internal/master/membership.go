package master

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

// member is a worker of the job, over all its lives.
type member struct {
	job.Member
	first   *session // who it is
	session *session // nil while it is absent
	lives   int
	slots   []int // by stage
	files   memberFiles
	status  protocol.Status   // of this life
	earlier []protocol.Status // of those before
	usage   usage
}

// apply puts a worker that is ready before the roster.
func (m *master) apply(s *session) {
	a := sched.Applicant{Life: s.life, Identity: s.identity(), Via: s.conn.LocalIP(), Unfit: s.ready.Check()}
	if len(s.ready.Existing) > 0 && !m.Force {
		a.Obstacle = errors.New(s.ready.Refusal)
	}
	if a.Unfit == nil {
		_, overlap := m.findOverlaps(append(m.present(), s))
		if overlap != nil && !m.roster.HasBegun() {
			m.finish(overlap)
			return
		}
		a.Unfit = overlap
	}
	m.roster.Apply(a)
}

// followRoster does what the roster asks for.
func (m *master) followRoster() {
	for _, c := range m.roster.Changes() {
		if m.over {
			return
		}
		s := m.sessions[c.Life]
		var err error
		switch c.Kind {
		case sched.Awaiting:
			m.noteAwaited(c.Applicants)
		case sched.Gathered:
			err = m.makePlan(c.Applicants)
		case sched.Admitted:
			err = m.admit(c.Worker, s)
		case sched.Dismissed:
			m.dismiss(s, c.Err)
		case sched.Lost:
			m.lose(m.members[c.Worker], c.Err)
		case sched.Checking:
			m.send(protocol.Order{Check: &protocol.Check{Round: c.Round, Peers: m.peers()}}, m.present()...)
		case sched.Begun:
			err = m.begin()
		case sched.Aborted:
			err = c.Err
			if s != nil {
				err = m.blame(s, err.Error())
			}
		}
		if err != nil {
			m.finish(err)
		}
	}
}

// namesInNote is how many of the latest arrivals a note names.
const namesInNote = 8

func (m *master) noteAwaited(arrived []sched.Applicant) {
	var names []string
	for _, a := range arrived[max(len(arrived)-namesInNote, 0):] {
		names = append(names, m.sessions[a.Life].name())
	}
	who := ""
	switch list := strings.Join(names, ", "); {
	case len(names) < len(arrived):
		who = fmt.Sprintf("; %d are here, the latest being %s", len(arrived), list)
	case len(names) > 0:
		who = "; here so far: " + list
	}
	left := max(m.JoinTimeout-time.Since(m.started), time.Second).Round(time.Second)
	all := english.Plural(m.Workers, "worker", "")
	m.notef("waiting up to %v for %d of %s%s", left, m.Workers-len(arrived), all, who)
}

// makePlan divides the job among its first workers.
func (m *master) makePlan(first []sched.Applicant) error {
	m.ledger.startClock(time.Now())
	roster := job.Roster{Warm: !m.Cold, OneHost: true}
	if m.shared != nil {
		roster.Shared, roster.Files = true, m.shared.Files
	}
	var sessions []*session
	var ips []netip.Addr
	skipped := 0
	for _, a := range first {
		s := m.sessions[a.Life]
		roster.Members = append(roster.Members, m.enrol(s).Member)
		sessions, ips = append(sessions, s), append(ips, a.IP)
		roster.OneHost = roster.OneHost && s.sharesHostWith(sessions[0])
		skipped += s.ready.Skipped
	}
	m.noteSkipped(skipped)
	warnings, err := m.findOverlaps(sessions)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		m.Observer.Note(warning)
	}
	if m.Joined != nil {
		if err := m.Joined(ips); err != nil {
			return err
		}
	}
	if m.plan, err = m.Planner.Plan(roster); err != nil {
		return err
	}
	m.ledger.open(m.plan)
	m.scheduler = sched.New(schedulerStages(m.plan), sched.Limits{
		Absence: m.JoinTimeout, Unreachable: 3 * m.WorkerTimeout, Straggle: minStraggle,
	})
	m.advance()
	return nil
}

func schedulerStages(plan job.Plan) []sched.Stage {
	stages := make([]sched.Stage, len(plan.Stages))
	for i, stage := range plan.Stages {
		s := &stages[i]
		s.Keep = stage.Keep
		for _, task := range stage.Tasks {
			s.Pins, s.Sizes, s.Ranks = append(s.Pins, task.Pin), append(s.Sizes, task.Bytes), append(s.Ranks, task.Rank)
		}
	}
	return stages
}

func (m *master) enrol(s *session) *member {
	w := &member{
		Member: job.Member{
			ID: sched.WorkerID(len(m.members)), Budget: s.ready.Budget, Files: s.ready.Files,
			OutputDisks: s.ready.OutputDisks,
		},
		first: s, files: memberFiles{committed: map[int]storage.Stamp{}},
		usage: newUsage(m.Workers),
	}
	m.ledger.sharers.addHost(s.ready.Host)
	w.Budget.Threads = m.threadsOf(s)
	m.members = append(m.members, w)
	return w
}

// threadsOf divides a host's cores among those of its workers that would each take them all.
func (m *master) threadsOf(s *session) int {
	sharers := 1
	for _, other := range m.sessions {
		if s.ready.AllCores && other != s && other.ready != nil && other.ready.AllCores && s.sharesHostWith(other) {
			sharers++
		}
	}
	return (s.ready.Budget.Threads-1)/sharers + 1
}

// admit starts a life of a worker, and brings it up to date.
func (m *master) admit(id sched.WorkerID, s *session) error {
	if int(id) == len(m.members) {
		m.enrol(s)
		m.notef("worker %s joined", s.name())
	}
	w := m.members[id]
	if w.lives > 0 {
		if err := sameInput(w.Files, s.ready.Files); err != nil {
			return m.blame(s, err.Error())
		}
		m.notef("worker %s rejoined", s.name())
		threads := w.Budget.Threads
		w.usage.life = lifeUsage{}
		w.Budget, w.earlier, w.status = s.ready.Budget, append(w.earlier, w.status), protocol.Status{}
		w.Budget.Threads = min(w.Budget.Threads, threads) // more would take memory that its chunks were cut for
	}
	s.member, w.session = w, s
	w.lives++
	w.slots = make([]int, len(m.plan.Stages))
	for i, stage := range m.plan.Stages {
		w.slots[i] = max(stage.Slots(w.Member), 1)
	}
	remove := w.files.review(s.ready, !m.NoSync, m.roster.HasBegun())
	m.scheduler.Join(w.ID, w.slots, func(task sched.TaskID) bool {
		_, kept := w.files.committed[task.Index]
		return kept
	})
	m.send(protocol.Order{Plan: &protocol.Plan{Self: w.ID, Threads: w.Budget.Threads, Body: m.plan.Body}}, s)
	if m.roster.HasBegun() {
		m.send(protocol.Order{Begin: &protocol.Begin{Remove: remove}}, s)
		m.send(protocol.Order{Runs: &protocol.Runs{Peers: m.runs.peers, Holders: m.runs.holders}}, s)
		s.post(m.stageNews)
		m.announceRuns()
	}
	return nil
}

// sameInput leaves out devices and inodes, whose numbers may change when a host restarts.
func sameInput(was, is []storage.Input) error {
	for i, old := range was {
		if i >= len(is) || old.Path != is[i].Path || old.Size != is[i].Size || old.ModTime != is[i].ModTime {
			return &storage.ChangedError{Path: old.Path}
		}
	}
	if len(is) > len(was) {
		return &storage.ChangedError{Path: is[len(was)].Path}
	}
	return nil
}

// begin removes the earlier result, now that all checks have passed, and lets tasks start.
func (m *master) begin() error {
	if m.shared != nil {
		if err := m.shared.dirs.Remove(m.shared.old); err != nil {
			return err
		}
	}
	for _, s := range m.present() {
		m.send(protocol.Order{Begin: &protocol.Begin{Remove: s.member.files.old}}, s)
	}
	m.scheduler.Begin()
	return nil
}

// dismiss turns one worker away from a job that goes on.
func (m *master) dismiss(s *session, reason error) {
	m.send(protocol.Order{End: &protocol.End{Error: reason.Error(), OnlyYou: true}}, s)
	switch {
	case m.alone: // no other will come
		m.finish(reason)
	case s.member == nil:
		m.notef("refused worker %s: %v", s.name(), reason)
	}
	delete(m.sessions, s.life)
}

// lose ends the life of a worker.
func (m *master) lose(w *member, reason error) {
	s := w.session
	s.member, w.session = nil, nil
	m.scheduler.Lose(w.ID)
	m.ledger.lose(w.ID)
	switch {
	case m.alone:
		m.finish(reason)
	case m.shared != nil:
		m.notef("lost worker %s (%v); the others take over", s.name(), reason)
	default:
		m.notef("lost worker %s (%v); waiting up to %v for it to be started again", s.name(), reason, m.JoinTimeout)
	}
	// Merges that wait for this life would otherwise hold their memory until its connections time out.
	if m.roster.HasBegun() {
		m.announceRuns()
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
