package master

import (
	"net/netip"
	"slices"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/grants"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// describe returns the record of a new worker.
func (m *master) describe(s *session, ip netip.Addr) journal.Member {
	return journal.Member{
		Name: s.name(), IP: ip, Host: s.ready.Host, Budget: m.budgetOf(s), OutputDisks: s.ready.OutputDisks,
		Files: s.ready.Files,
	}
}

func (m *master) enrol(described journal.Member) *member {
	m.HostNames.Give(&described.Host) // a job may be resumed with other names for the same hosts
	w := &member{
		Member: job.Member{
			ID: sched.WorkerID(len(m.members)), Budget: described.Budget, Files: described.Files,
			OutputDisks: described.OutputDisks,
		},
		account: m.ledger.AddWorker(described.Name, described.Host, described.Budget),
		ip:      described.IP, old: described.Old,
	}
	m.members = append(m.members, w)
	return w
}

// admit takes in an incarnation of a worker, with all that it holds, and brings it up to date.
func (m *master) admit(id sched.WorkerID, s *session) error {
	if err := m.attach(id, s); err != nil {
		return err
	}
	w := m.members[id]
	begun := m.roster.HasBegun()
	w.slots = make([]int, len(m.plan.Stages))
	for i, stage := range m.plan.Stages {
		w.slots[i] = max(stage.Slots(w.Member), 1)
	}
	if !begun {
		w.old = s.ready.Existing
	}
	m.audience = m.audience.Join(s.ready.Audience)
	remove := m.join(w, s.ready.Existing)
	if h := s.ready.Holding; h != nil {
		s.stage = h.Stage
		m.adopt(w, h)
	} else {
		plan := &protocol.Assignment{Self: id, Threads: w.Budget.Threads, Memory: w.Budget.Memory, Body: m.plan.Body}
		plan.Transport = m.welcome.Transport
		if m.replaces {
			plan.Kept = w.old
		}
		m.send(protocol.Order{Plan: plan}, s)
	}
	if begun {
		m.send(protocol.Order{Begin: &protocol.Begin{Remove: remove, Hidden: m.replaces}}, s)
	}
	if begun && !m.isResuming() {
		m.announceRuns()
		m.send(protocol.Order{Runs: &protocol.Runs{Peers: m.runs.peers, Holders: m.runs.holders}}, s)
		m.announceStage(s)
	}
	return nil
}

// attach makes a session a worker's.
func (m *master) attach(id sched.WorkerID, s *session) error {
	var added *journal.Member
	if int(id) == len(m.members) {
		added = new(m.describe(s, s.ip))
		m.enrol(*added)
		if !m.alone {
			m.notef("worker %s joined", s.label())
		}
	}
	w := m.members[id]
	isKnown := w.account.Incarnations > 0
	isNew := !isKnown || w.incarnation != s.ready.Incarnation
	if isKnown {
		if err := sameInput(w.Files, s.ready.Files); err != nil {
			return m.blame(s.label(), err.Error())
		}
		m.noteReturn(w, s)
	}
	if isKnown && isNew {
		w.account.Restart()
		w.Budget = m.budgetOnReturn(w, s)
		w.status = protocol.Status{}
	} else if s.ready.Holding != nil {
		w.Budget = s.ready.Budget
	}
	w.defaultMemory = s.ready.DefaultMemory
	hasMoved := w.address != s.identity()
	if isNew || w.lost {
		w.account.Incarnations++
	}
	w.account.Budget = w.Budget
	w.incarnation = s.ready.Incarnation
	w.address = s.identity()
	w.lost = false
	w.session = s
	s.member = w
	if !m.roster.HasBegun() {
		return nil
	}
	m.log.Append(journal.Record{Incarnation: new(incarnationOf(w, added))})
	if added != nil || hasMoved && m.shared == nil { // the next master must be able to recognise the worker
		return m.log.Sync()
	}
	return nil
}

func (m *master) noteReturn(w *member, s *session) {
	isItsLoss := func(f resultfile.Fault) bool {
		return f.Worker != nil && *f.Worker == int(w.ID) && f.Kind != resultfile.FaultTask
	}
	wasThere := m.wasPresent(w.ID)
	switch {
	case wasThere && w.incarnation == s.ready.Incarnation:
		return
	case !wasThere:
		m.ledger.EndOutage(isItsLoss)
	case !m.OwnsWorkers:
		m.ledger.NoteFault(resultfile.FaultWorker, w.ID, "it ended while there was no master")
	}
	if !m.alone {
		m.notef("worker %s rejoined", s.label())
	}
}

// join tells the scheduler of a worker and the files that it has, and returns the files that it is to remove.
func (m *master) join(w *member, existing []output.Stamp) (remove []output.Stamp) {
	candidates, remove := m.grants.Review(grants.Listing{Existing: existing, Old: w.old, KeepOld: m.replaces, By: w.ID})
	w.committed = make(map[int]output.Stamp, len(candidates))
	m.scheduler.Join(w.ID, w.slots, func(task sched.TaskID) bool {
		delete(m.unproved, task.Index)
		c, isThere := candidates[task.Index]
		if !isThere {
			c.Grant = m.grants.WrittenInPlace(task.Index)
		}
		return c.Grant != nil && m.offer(c)
	})
	return remove
}

// adopt takes up the attempts that an incarnation was given on an earlier connection.
func (m *master) adopt(w *member, h *protocol.Holding) {
	var readings []ledger.Reading
	for _, status := range h.Statuses {
		w.status = status
		readings = append(readings, readingOf(&status))
	}
	m.ledger.CatchUp(w.account, h.Disks, readings)
	for _, held := range h.Attempts {
		if m.ledger.Running(held.Attempt) != nil || !m.scheduler.Adopt(w.ID, held.Attempt, held.Task) {
			continue
		}
		a := &ledger.Attempt{ID: held.Attempt, Task: held.Task, Worker: w.ID}
		m.ledger.Adopt(a, held.SinceStart)
		if held.Done != nil && held.Done.Attempt == held.Attempt {
			m.onDone(w, a, held.Done, held.SinceDone)
		}
	}
}

// sameInput names the file by which two lists differ. A path may be spelt in another way. The content is not compared
// here, but by the digest of each task that reads it again.
func sameInput(was, is []input.File) error {
	for i := range max(len(was), len(is)) {
		switch {
		case i == len(was):
			return &input.ChangedError{Path: is[i].Path}
		case i == len(is):
			return &input.ChangedError{Path: was[i].Path}
		case was[i].IsSame(is[i]):
		case slices.ContainsFunc(is[i:], was[i].IsSame): // a new file has come before it
			return &input.ChangedError{Path: is[i].Path}
		default:
			return &input.ChangedError{Path: was[i].Path}
		}
	}
	return nil
}
