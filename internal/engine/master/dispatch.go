package master

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// onTaskNews passes on to the scheduler what a worker says of its own attempts and files.
func (m *master) onTaskNews(w *member, r protocol.Report) {
	switch {
	case r.Done != nil && m.ledger.isRunning(r.Done.Attempt, w.ID):
		m.onDone(w, r.Done, 0)
	case r.Committed != nil && m.ledger.isRunning(r.Committed.Attempt, w.ID):
		if e := m.ledger.running[r.Committed.Attempt]; len(e.files) > 0 {
			isNews := !e.file().Matches(r.Committed.Stamp)
			w.committed[e.task.Index] = r.Committed.Stamp
			e.noteFile(r.Committed.Stamp)
			if isNews {
				m.recordResult(e)
			}
		}
		m.scheduler.Commit(r.Committed.Attempt)
	case r.Failed != nil && m.ledger.isRunning(r.Failed.Attempt, w.ID):
		f := r.Failed
		failure := sched.Failure{Blame: f.Blame, Input: f.Input, Err: m.blame(w.name, f.Error)}
		failure.Excused = slices.ContainsFunc(m.present(), func(s *session) bool { return s.member.status.Stuck })
		if f.Blame == sched.BlameTask || f.Blame == sched.BlameInput {
			m.notef("%v", failure.Err)
			m.noteFault(resultfile.FaultTask, w, f.Error)
		}
		// Such a job can never resume, and has no file to keep. Its journal would only stand in the way of the fix.
		if f.BadInput && m.ledger.granted == 0 {
			m.Journal.End()
		}
		m.ledger.end(f.Attempt, resultfile.Failed)
		m.scheduler.Fail(f.Attempt, failure)
	case r.Proved != 0 && m.ledger.isRunning(r.Proved, w.ID):
		m.onProved(w, r.Proved)
	case r.Inspected != nil:
		m.onInspected(w, r.Inspected)
	}
}

// onDone takes the result of a running attempt, which finished so many seconds ago.
func (m *master) onDone(w *member, done *protocol.Done, ago float64) {
	// Partitions that were made of the earlier run may be committed already.
	if earlier := m.ledger.inputDigest(done.Attempt); earlier != 0 && earlier != done.Outcome.Digest {
		changed := input.ChangedError{Path: done.Outcome.Input}
		m.finish(m.blame(w.name, changed.Error()))
		return
	}
	m.ledger.finish(done, ago)
	m.scheduler.Finish(done.Attempt)
}

// grant lets an attempt commit its file, once any later master would know that file for the job's.
func (m *master) grant(w *member, id sched.AttemptID) {
	e := m.ledger.running[id]
	f := m.send(protocol.Order{Grant: &protocol.Grant{Attempt: id, Earlier: m.ledger.grantedAt(e.task.Index)}})
	m.ledger.grant(e, w.life)
	delete(m.unproved, e.task.Index)
	m.finishing.judged = time.Time{}
	m.recordResult(e)
	s := w.session
	m.Journal.AfterSync(func() { s.post(f) })
}

func (m *master) acceptResult(o sched.Order) {
	e, keep := m.ledger.running[o.Attempt], m.plan.Stages[o.Task.Stage].Keep
	if e == nil { // its worker was lost in the same moment
		return
	}
	isNews := m.ledger.end(o.Attempt, resultfile.Done)
	if isNews && keep != sched.OnDisk {
		m.recordResult(e)
	}
	m.runs.waiting = m.runs.waiting || keep == sched.WithWorker
}

// carryOut does what the roster and the scheduler ask for.
func (m *master) carryOut(ctx context.Context) {
	m.followRoster(ctx)
	if m.scheduler == nil || m.over {
		return
	}
	for _, o := range m.scheduler.Orders() {
		w := m.members[o.Worker]
		switch o.Kind {
		case sched.Enter:
			if err := m.enter(ctx, o.Task.Stage); err != nil {
				m.finish(err)
				return
			}
		case sched.Start:
			m.start(w, o)
		case sched.Cancel:
			m.ledger.end(o.Attempt, resultfile.Dropped)
			m.send(protocol.Order{Cancel: o.Attempt}, w.session)
		case sched.Grant:
			m.grant(w, o.Attempt)
		case sched.Inspect:
			if err := m.inspect(w, o); err != nil {
				m.finish(err)
				return
			}
		case sched.Accept:
			m.acceptResult(o)
		case sched.End:
			if absent, ok := errors.AsType[*sched.AbsentError](o.Err); ok {
				name := m.members[absent.Worker].name
				o.Err = fmt.Errorf("worker %s was lost and did not come back within %v; "+
					"start it again sooner, or raise --join-timeout", name, m.JoinTimeout)
			}
			m.finish(o.Err)
		}
	}
}

func (m *master) start(w *member, o sched.Order) {
	m.ledger.start(o)
	stage, index := m.plan.Stages[o.Task.Stage], o.Task.Index
	start := &protocol.Start{
		Attempt: o.Attempt, Index: index, Slots: w.slots[o.Task.Stage], Payload: stage.Tasks[index].Payload,
	}
	if stage.Keep == sched.OnDisk {
		start.Permissions = m.permissionsFor(w, index)
		start.Proof = m.proofFor(index)
	}
	m.send(protocol.Order{Start: start}, w.session)
}

// enter tells every worker what the tasks of a stage have in common, so that each task's order stays small.
func (m *master) enter(ctx context.Context, index int) (err error) {
	stage := m.plan.Stages[index]
	if _, made := m.shares[index]; !made && stage.Share != nil {
		if m.shares[index], err = stage.Share(ctx, m.ledger.takeOutcomes(index-1)); err != nil {
			return err
		}
		m.Journal.Append(journal.Record{Share: &journal.Share{Stage: index, Data: m.shares[index]}})
		if err := m.Journal.Sync(); err != nil {
			return err
		}
	}
	if stage.Keep == sched.OnDisk && m.shared != nil {
		if err := m.Storage.VerifyInput(ctx); err != nil {
			return err
		}
	}
	if stage.Keep != sched.AtMaster {
		m.announceRuns()
	}
	news := &protocol.StageEntry{
		Phase: stage.Phase, Index: index, Keep: stage.Keep, Untimed: stage.Untimed, Shared: m.shares[index],
	}
	m.stage, m.stageNews = index, m.send(protocol.Order{Stage: news})
	for _, s := range m.present() {
		m.announceStage(s)
	}

	m.progress = progress{}
	for _, task := range stage.Tasks {
		m.progress.work += task.Bytes
	}
	m.progress.total = m.progress.work
	if stage.Untimed {
		// Validation may read both the input and the output, and is still about the data once.
		m.progress.total = min(m.progress.work, m.plan.Bytes)
	}
	m.Observer.Phase(stage.Phase, m.progress.total)
	return nil
}

// announceStage spares a life that is in the stage already, since splitters are megabytes for each worker.
func (m *master) announceStage(s *session) {
	if m.stageNews != nil && s.stage != m.stage {
		s.stage = m.stage
		s.post(m.stageNews)
	}
}
