package master

import (
	"net/netip"
	"slices"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// describe returns a new worker.
func (m *master) describe(s *session, ip netip.Addr) journal.Member {
	return journal.Member{
		Name: s.name(), IP: ip, Host: s.ready.Host, Budget: m.budgetOf(s), OutputDisks: s.ready.OutputDisks,
		Files: s.ready.Files,
	}
}

func (m *master) enrol(w journal.Member) {
	m.ledger.sharers.addHost(w.Host)
	m.members = append(m.members, &member{
		Member: job.Member{
			ID: sched.WorkerID(len(m.members)), Budget: w.Budget, Files: w.Files, OutputDisks: w.OutputDisks,
		},
		name: w.Name, ip: w.IP, host: w.Host, old: w.Old, usage: newUsage(m.Workers),
	})
}

// admit takes a life of a worker in, with all that it holds, and brings it up to date.
func (m *master) admit(id sched.WorkerID, s *session) error {
	if err := m.seat(id, s); err != nil {
		return err
	}
	w, begun := m.members[id], m.roster.HasBegun()
	w.slots = make([]int, len(m.plan.Stages))
	for i, stage := range m.plan.Stages {
		w.slots[i] = max(stage.Slots(w.Member), 1)
	}
	if !begun {
		w.old = s.ready.Existing
	}
	m.audience = m.audience.Join(s.ready.Audience)
	remove := m.join(w, finding{existing: s.ready.Existing, old: w.old, by: id})
	if h := s.ready.Holding; h != nil {
		s.stage = h.Stage
		m.adopt(w, h)
	} else {
		plan := &protocol.Assignment{Self: id, Threads: w.Budget.Threads, Memory: w.Budget.Memory, Body: m.plan.Body}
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

// seat makes a session a worker's.
func (m *master) seat(id sched.WorkerID, s *session) error {
	var added *journal.Member
	if int(id) == len(m.members) {
		added = new(m.describe(s, s.ip))
		m.enrol(*added)
		if !m.alone {
			m.notef("worker %s joined", s.name())
		}
	}
	w := m.members[id]
	if w.lives > 0 {
		if err := sameInput(w.Files, s.ready.Files); err != nil {
			return m.blame(s.name(), err.Error())
		}
		m.noteReturn(w, s)
	}
	if w.lives > 0 && w.life != s.ready.Incarnation {
		w.usage.life = lifeUsage{}
		w.Budget = m.budgetOnReturn(w, s)
		w.earlier = append(w.earlier, w.status)
		w.status = protocol.Status{}
	} else if s.ready.Holding != nil {
		w.Budget = s.ready.Budget
	}
	w.defaultMemory = s.ready.DefaultMemory
	hasMoved := w.address != s.identity()
	s.member, w.session = w, s
	w.beginLife(s.ready.Incarnation, s.identity())
	if !m.roster.HasBegun() {
		return nil
	}
	m.recordLife(w, added)
	if added != nil || hasMoved && m.shared == nil { // another master must know who it is
		return m.Journal.Sync()
	}
	return nil
}

func (w *member) beginLife(life job.LifeID, address sched.Identity) {
	if w.lives == 0 || w.life != life || w.lost {
		w.lives++
	}
	w.life = life
	w.address = address
	w.lost = false
}

func (m *master) noteReturn(w *member, s *session) {
	isItsLoss := func(f resultfile.Fault) bool {
		return f.Worker != nil && *f.Worker == int(w.ID) && f.Kind != resultfile.FaultTask
	}
	wasThere := m.isResuming() && int(w.ID) < len(m.past.seats) && m.past.seats[w.ID].Present
	switch {
	case wasThere && w.life == s.ready.Incarnation:
		return
	case !wasThere:
		m.endOutage(isItsLoss)
	case !m.OwnsWorkers:
		m.noteFault(resultfile.FaultWorker, w, "it ended while there was no master")
	}
	if !m.alone {
		m.notef("worker %s rejoined", s.name())
	}
}

// join tells the scheduler of a worker and the files that it has, and returns those that it is to remove.
func (m *master) join(w *member, found finding) (remove []output.Stamp) {
	candidates, remove := m.review(found)
	w.committed = make(map[int]output.Stamp, len(candidates))
	m.scheduler.Join(w.ID, w.slots, func(task sched.TaskID) bool {
		delete(m.unproved, task.Index)
		c, isThere := candidates[task.Index]
		if !isThere {
			c.entry = m.writtenInPlace(task.Index)
		}
		return c.entry != nil && m.offer(c)
	})
	return remove
}

// adopt takes up what a life has done, or is doing, on the word of an earlier connection.
func (m *master) adopt(w *member, h *protocol.Holding) {
	m.ledger.catchUp(w, h)
	for _, held := range h.Attempts {
		if m.ledger.running[held.Attempt] != nil || !m.scheduler.Adopt(w.ID, held.Attempt, held.Task) {
			continue
		}
		m.ledger.adopt(w.ID, held)
		if held.Done != nil && held.Done.Attempt == held.Attempt {
			m.onDone(w, held.Done, held.SinceDone)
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
