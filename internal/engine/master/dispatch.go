package master

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// onTaskNews passes on to the scheduler what a worker says of its own attempts and files.
func (m *master) onTaskNews(w *member, r protocol.Report) {
	if r.Inspected != nil {
		m.onInspected(w, r.Inspected)
		return
	}
	switch a := m.ledger.Running(attemptOf(r)); {
	case a == nil || a.Worker != w.ID:
	case r.Done != nil:
		m.onDone(w, a, r.Done, 0)
	case r.Committed != nil:
		m.ledger.Commit(a, r.Committed.SinceCommit)
		m.onCommitted(w, a, r.Committed.Stamp)
	case r.Failed != nil:
		m.onFailed(w, r.Failed)
	default:
		m.onProved(w, a)
	}
}

// attemptOf returns the attempt that a report is about, or zero.
func attemptOf(r protocol.Report) sched.AttemptID {
	switch {
	case r.Done != nil:
		return r.Done.Attempt
	case r.Committed != nil:
		return r.Committed.Attempt
	case r.Failed != nil:
		return r.Failed.Attempt
	}
	return r.Proved
}

// onDone takes the result of a running attempt, which finished so many seconds ago.
func (m *master) onDone(w *member, a *ledger.Attempt, done *protocol.Done, secondsAgo float64) {
	keep := m.plan.Stages[a.Task.Stage].Keep
	// A run that is made again must be of the same input, since partitions of the earlier run may be committed.
	if earlier := m.ledger.Winner(a.Task); keep == sched.WithWorker && earlier != nil &&
		earlier.Outcome.Digest != 0 && earlier.Outcome.Digest != done.Outcome.Digest {
		changed := input.ChangedError{Path: done.Outcome.Input}
		m.finish(m.blame(w.label(), changed.Error()))
		return
	}
	if keep == sched.OnDisk {
		m.written[a.ID] = done.File
	}
	m.ledger.Finish(a, ledger.Report{
		Outcome: done.Outcome, Runs: done.Runs, Work: done.Work, NetworkBytes: done.NetworkBytes,
		SinceFirstFetch: done.SinceFirstFetch, SinceFetch: done.SinceFetch,
		SinceSync: done.SinceSync, SyncWait: done.SyncWait,
	}, secondsAgo)
	m.scheduler.Finish(a.ID)
}

func (m *master) onFailed(w *member, f *protocol.Failed) {
	failure := sched.Failure{Blame: f.Blame, Input: f.Input, Err: m.blame(w.label(), f.Error)}
	failure.Excused = slices.ContainsFunc(m.present(), func(s *session) bool { return s.member.status.Stuck })
	if f.Blame == sched.BlameTask || f.Blame == sched.BlameInput {
		m.notef("%v", failure.Err)
		m.ledger.AddFault(resultfile.Fault{
			At: m.ledger.Now(), Kind: resultfile.FaultTask, Worker: new(int(w.ID)), Detail: f.Error,
			DamagedAt: m.damagedAt(w, f),
		})
	}
	// A job with bad input can never resume. If it has no file to keep, its journal would only hinder the fix.
	if f.BadInput && m.grants.Outputs() == 0 {
		m.Journal.End()
	}
	m.ledger.End(f.Attempt, resultfile.Failed)
	m.scheduler.Fail(f.Attempt, failure)
}

// damagedAt returns the worker that held the run with a damaged block, or nil if the failure is of another kind. The
// holder of a copy, or of a run that a merge made for itself, is the worker that has failed.
func (m *master) damagedAt(w *member, f *protocol.Failed) *int {
	if !f.Damaged {
		return nil
	}
	if a := m.ledger.Running(f.Attempt); a != nil && f.Blame == sched.BlameInput && a.Task.Stage > 0 {
		stage := a.Task.Stage - 1
		if f.Input >= 0 && f.Input < len(m.plan.Stages[stage].Tasks) {
			if run := m.ledger.Winner(sched.TaskID{Stage: stage, Index: f.Input}); run != nil {
				return new(int(run.Worker))
			}
		}
	}
	return new(int(w.ID))
}

func (m *master) acceptResult(o sched.Order) {
	a := m.ledger.Running(o.Attempt)
	if a == nil { // its worker was lost in the same moment
		return
	}
	keep := m.plan.Stages[o.Task.Stage].Keep
	isNews := m.ledger.End(o.Attempt, resultfile.Done)
	if isNews && keep != sched.OnDisk {
		m.recordResult(a, nil)
	}
	m.runs.waiting = m.runs.waiting || keep == sched.WithWorker
}

// carryOut does what the roster and the scheduler ask for.
func (m *master) carryOut(ctx context.Context) {
	for _, c := range m.roster.Changes() {
		if m.over {
			return
		}
		if err := m.follow(ctx, c); err != nil {
			m.finish(err)
		}
	}
	if m.scheduler == nil || m.over {
		return
	}
	for _, o := range m.scheduler.Orders() {
		if err := m.obey(ctx, o); err != nil {
			m.finish(err)
			return
		}
	}
}

// obey carries out one of the scheduler's orders.
func (m *master) obey(ctx context.Context, o sched.Order) error {
	switch w := m.members[o.Worker]; o.Kind {
	case sched.Enter:
		m.leaveLastSteps()
		return m.enter(ctx, o.Task.Stage)
	case sched.Start:
		m.start(w, o)
	case sched.Cancel:
		m.ledger.End(o.Attempt, resultfile.Dropped)
		m.send(protocol.Order{Cancel: o.Attempt}, w.session)
	case sched.Grant:
		m.grant(w, o.Attempt)
	case sched.Inspect:
		return m.inspect(w, o)
	case sched.Accept:
		m.acceptResult(o)
	case sched.End:
		if absent, ok := errors.AsType[*sched.AbsentError](o.Err); ok {
			return fmt.Errorf("worker %s was lost and did not come back within %v; "+
				"start it again sooner, or raise --join-timeout", m.members[absent.Worker].label(), m.JoinTimeout)
		}
		m.finish(o.Err)
	}
	return nil
}

func (m *master) start(w *member, o sched.Order) {
	m.ledger.Start(o)
	stage := m.plan.Stages[o.Task.Stage]
	index := o.Task.Index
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
	_, hasShare := m.shares[index]
	makesShare := stage.Share != nil && !hasShare
	if makesShare {
		if m.shares[index], err = stage.Share(ctx, m.ledger.TakeOutcomes(index-1)); err != nil {
			return err
		}
		m.log.Append(journal.Record{Share: &journal.Share{Stage: index, Data: m.shares[index]}})
	}
	// A merge may outlive both this master and the holder of a run. The next master then knows of that run, and counts
	// its records, only if the journal has it.
	if makesShare || stage.Keep == sched.OnDisk {
		if err := m.log.Sync(); err != nil {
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
	m.stage = index
	m.stageNews = m.send(protocol.Order{Stage: news})
	for _, s := range m.present() {
		m.announceStage(s)
	}

	m.progress = progress{}
	for _, task := range stage.Tasks {
		m.progress.work += task.Bytes
	}
	m.progress.total = m.progress.work
	if stage.Untimed {
		// Validation may read both the input and the output, but its bar counts the data once.
		m.progress.total = min(m.progress.work, m.plan.Bytes)
	}
	m.Observer.Phase(stage.Phase, m.progress.total)
	return nil
}

// announceStage skips a worker that is in the stage already, since splitters are megabytes for each worker.
func (m *master) announceStage(s *session) {
	if m.stageNews != nil && s.stage != m.stage {
		s.stage = m.stage
		s.post(m.stageNews)
	}
}
