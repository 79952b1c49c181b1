package master

import (
	"errors"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/grants"
	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// grant lets an attempt commit its file, once any later master would know that file as the job's.
func (m *master) grant(w *member, id sched.AttemptID) {
	a := m.ledger.Running(id)
	f := m.send(protocol.Order{Grant: &protocol.Grant{Attempt: id, Earlier: m.grants.FilesAt(a.Task.Index)}})
	g := m.grants.Add(a, m.written[id], w.incarnation)
	delete(m.written, id)
	delete(m.unproved, g.Task.Index)
	m.finishing.judged = time.Time{}
	m.recordResult(g.Attempt, g.File())
	s := w.session
	m.log.AfterSync(func() { s.post(f) })
}

func (m *master) onCommitted(w *member, a *ledger.Attempt, stamp output.Stamp) {
	if g := m.grants.Of(a); g != nil && g.File() != nil {
		isNews := !g.File().Matches(stamp)
		w.committed[a.Task.Index] = stamp
		g.NoteFile(&stamp)
		if isNews {
			m.recordResult(a, &stamp)
		}
	}
	m.scheduler.Commit(a.ID)
}

// needsProof is the NeedsProof of the book of grants.
func (m *master) needsProof(g *grants.Grant) bool {
	writer := m.members[g.Worker]
	switch {
	case m.shared != nil:
		return g.Replayed && writer.session == nil
	case m.alone:
		return g.Replayed
	}
	return g.By != writer.incarnation
}

// offer reports whether a candidate counts at once. Otherwise its task will try to prove it.
func (m *master) offer(c grants.Candidate) (kept bool) {
	if m.grants.NeedsProof(c.Grant) {
		m.unproved[c.Task.Index] = c
		return false
	}
	m.keep(c)
	return true
}

func (m *master) keep(c grants.Candidate) {
	c.NoteFile(c.Found)
	if c.Found != nil && m.shared == nil {
		m.members[c.Worker].committed[c.Task.Index] = *c.Found
	}
	m.ledger.Keep(c.Attempt)
}

// proofFor returns what the task that commits a file should try to prove first, or nil.
func (m *master) proofFor(index int) *protocol.Proof {
	c, found := m.unproved[index]
	if !found {
		return nil
	}
	return &protocol.Proof{File: c.Found, Digest: c.Outcome.Digest}
}

// onProved makes a candidate its task's winner. The accounts keep only the time of the attempt that has proved it.
func (m *master) onProved(w *member, prover *ledger.Attempt) {
	c, found := m.unproved[prover.Task.Index]
	m.ledger.Forget(prover)
	if !found || c.Task != prover.Task { // an earlier master asked for the proof, and this one has found no such file
		m.scheduler.Fail(prover.ID, sched.Failure{Blame: sched.BlameDisk, Err: errors.New("its output is gone")})
		return
	}
	delete(m.unproved, c.Task.Index)
	c.Replayed = false
	c.By = w.incarnation
	m.keep(c)
	m.scheduler.Restore(c.Task, sched.Holder{Worker: w.ID, Attempt: c.ID})
}

// permissionsFor gives a partition the permissions of the file that it replaces. A partition that replaces no file is
// made like the first old one, so that a private result stays private when it gets more files. No partition is more
// open than the job's inputs.
func (m *master) permissionsFor(w *member, index int) disk.Permissions {
	permissions := disk.Permissions{Audience: m.audience}
	old := w.old
	if m.shared != nil {
		old = m.shared.old
	}
	if len(old) > 0 {
		replaced := slices.IndexFunc(old, func(s output.Stamp) bool { return s.Index == index })
		permissions.Mode = old[max(replaced, 0)].Mode
	}
	return permissions
}
