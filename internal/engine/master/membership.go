package master

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// member is a worker of the job, over all its incarnations.
type member struct {
	job.Member
	account *ledger.Worker
	ip      netip.Addr     // with which it first joined
	old     []output.Stamp // the files of an earlier job, as listed before this one began

	session *session // nil while it is absent
	// lost says that a master has seen it go, and it has not joined since.
	lost bool
	// These describe its latest incarnation.
	incarnation task.IncarnationID
	address     sched.Identity
	slots       []int // by stage
	committed   map[int]output.Stamp
	status      protocol.Status
	// defaultMemory is the DefaultMemory of its latest Ready.
	defaultMemory bool
}

// label returns what messages call the worker.
func (w *member) label() string {
	return resultfile.Worker{Name: w.account.Name, Host: w.account.Host}.Label()
}

// apply puts a worker that is ready before the roster.
func (m *master) apply(s *session) {
	a := sched.Applicant{Session: s.id, Identity: s.identity(), Via: s.conn.LocalIP(), Unfit: s.ready.Check()}
	if len(s.ready.Existing) > 0 && !m.Force {
		a.Obstacle = errors.New(s.ready.Refusal)
	}
	if a.Unfit == nil {
		a.Was, a.Unfit = m.whoIs(s.ready)
	}
	if a.Unfit == nil && s.ready.Holding == nil {
		_, overlap := m.findOverlaps(append(m.present(), s))
		if overlap != nil && !m.roster.HasBegun() {
			m.finish(overlap)
			return
		}
		a.Unfit = overlap
	}
	m.roster.Apply(a)
}

// whoIs returns the workers of which an applicant may be an incarnation.
func (m *master) whoIs(r *protocol.Ready) (was []sched.WorkerID, err error) {
	isMember := func(id sched.WorkerID) bool { return id >= 0 && int(id) < len(m.members) }
	if h := r.Holding; h != nil {
		if !m.roster.HasBegun() || !isMember(h.Self) ||
			m.shared != nil && m.members[h.Self].incarnation != r.Incarnation {
			return nil, errors.New("it holds results that the master has no record of; start it again")
		}
		return []sched.WorkerID{h.Self}, nil
	}
	for _, id := range r.IDs {
		if m.shared == nil && isMember(id) && sameInput(m.members[id].Files, r.Files) == nil {
			was = append(was, id)
		}
	}
	return was, nil
}

// follow does what the roster asks for.
func (m *master) follow(ctx context.Context, c sched.Change) error {
	s := m.sessions[c.Session]
	switch c.Kind {
	case sched.Awaiting:
		m.noteAwaited(c.Applicants)
	case sched.Gathered:
		return m.makePlan(c.Applicants)
	case sched.Admitted:
		return m.admit(c.Worker, s)
	case sched.Dismissed:
		m.dismiss(s, c.Err)
	case sched.Lost:
		m.lose(m.members[c.Worker], c.Err)
	case sched.Checking:
		m.send(protocol.Order{Check: &protocol.Check{Round: c.Round, Peers: m.peers()}}, m.present()...)
	case sched.Begun:
		return m.begin(ctx)
	case sched.Resumed:
		return m.goOn(ctx)
	case sched.Aborted:
		if s == nil {
			return c.Err
		}
		if s.member != nil {
			m.recordLoss(s.member, s.faultKind(), c.Err.Error())
		}
		return m.blame(s.label(), c.Err.Error())
	}
	return nil
}

// namesInNote is how many of the latest arrivals a note names.
const namesInNote = 8

func (m *master) noteAwaited(arrived []sched.Applicant) {
	var names []string
	for _, a := range arrived[max(len(arrived)-namesInNote, 0):] {
		names = append(names, m.sessions[a.Session].label())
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

// dismiss turns one worker away from a job that goes on.
func (m *master) dismiss(s *session, reason error) {
	m.send(protocol.Order{End: &protocol.End{Error: reason.Error(), OnlyYou: true}}, s)
	switch {
	case s.comesAgain():
	case m.alone: // no other worker will come
		m.finish(reason)
	case s.member == nil:
		m.notef("refused worker %s: %v", s.label(), reason)
	}
	delete(m.sessions, s.id)
}

// lose ends a worker's incarnation.
func (m *master) lose(w *member, reason error) {
	s := w.session
	m.recordLoss(w, s.faultKind(), reason.Error())
	s.member = nil
	w.session = nil
	w.lost = true
	m.scheduler.Lose(w.ID)
	m.ledger.Lose(w.ID)
	switch {
	case s.comesAgain():
		m.notef("warning: %v", m.blame(s.label(), reason.Error()))
	case m.alone:
		m.finish(reason)
	case m.shared != nil && s.quit != nil && s.quit.Fault != "" && len(m.present()) == 0:
		m.finish(m.blame(s.label(), reason.Error())) // the disk is most likely the one that they share
	default:
		m.noteAbsent(s.label(), reason)
	}
	// Merges that wait for this worker would otherwise hold their memory until its connections time out.
	if m.roster.HasBegun() {
		m.announceRuns()
	}
}

func (m *master) noteAbsent(name string, reason error) {
	if m.shared != nil {
		m.notef("lost worker %s (%v); the others take over", name, reason)
	} else {
		m.notef("lost worker %s (%v); waiting up to %v for it to be started again", name, reason, m.JoinTimeout)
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
