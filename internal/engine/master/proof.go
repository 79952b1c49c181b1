package master

import (
	"errors"

	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// While a job is down, its files may be moved, swapped or overwritten, and a size and a time prove nothing. So an
// output that an earlier process has committed is only a candidate. Its task runs again, and begins by reading the
// output back: if that has the digest on record, the task is done, and otherwise it writes the output anew.
// Those tasks need the runs as any others do, so the input is read again too, and must have its old digests.

// candidate is an attempt whose output seems to be there.
type candidate struct {
	*entry
	// found is its file as it was listed, or nil if it wrote its part of one output for all.
	found *output.Stamp
}

// needsProof reports whether the process that has committed an output is gone, with no other there to watch it.
func (m *master) needsProof(e *entry) bool {
	writer := m.members[e.worker]
	switch {
	case m.shared != nil:
		return e.replayed && writer.session == nil
	case m.alone:
		return e.replayed
	}
	return e.life != writer.life
}

// canKeep is false for an output that needs a proof but has no digest, as in the journals of the first release.
func (m *master) canKeep(e *entry) bool { return !m.needsProof(e) || e.report.Outcome.Digest != 0 }

// offer reports whether a candidate counts at once. Otherwise its task will try to prove it.
func (m *master) offer(c candidate) (kept bool) {
	if m.needsProof(c.entry) {
		m.unproved[c.task.Index] = c
		return false
	}
	m.keep(c)
	return true
}

func (m *master) keep(c candidate) {
	if c.found != nil {
		c.noteFile(*c.found)
		if m.shared == nil {
			m.members[c.worker].committed[c.task.Index] = *c.found
		}
	}
	m.ledger.keep(c.entry)
}

// proofFor returns what the task that commits a file should try to prove first, or nil.
func (m *master) proofFor(index int) *protocol.Proof {
	c, found := m.unproved[index]
	if !found {
		return nil
	}
	return &protocol.Proof{File: c.found, Digest: c.report.Outcome.Digest}
}

// onProved makes a candidate its task's winner. The accounts keep only the time of the attempt that proved it.
func (m *master) onProved(w *member, attempt sched.AttemptID) {
	task := m.ledger.running[attempt].task
	c, found := m.unproved[task.Index]
	m.ledger.forget(attempt)
	if !found || c.task != task { // an earlier master asked for the proof, and this one has found no such file
		m.scheduler.Fail(attempt, sched.Failure{Blame: sched.BlameDisk, Err: errors.New("its output is gone")})
		return
	}
	delete(m.unproved, task.Index)
	c.replayed = false
	c.life = w.life
	m.keep(c)
	m.scheduler.Restore(task, sched.Holder{Worker: w.ID, Attempt: c.attempt})
}
