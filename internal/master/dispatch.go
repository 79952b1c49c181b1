package master

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

// onTaskNews passes on to the scheduler what a worker says of its own attempts and files.
func (m *master) onTaskNews(w *member, r protocol.Report) {
	switch {
	case r.Done != nil && m.ledger.isRunning(r.Done.Attempt, w.ID):
		// Partitions that were made of the earlier run may be committed already.
		earlier := m.ledger.earlierOutcome(r.Done.Attempt)
		if earlier != nil && earlier.Digest != r.Done.Outcome.Digest {
			changed := storage.ChangedError{Path: r.Done.Outcome.Input}
			m.finish(m.blame(w.first, changed.Error()))
			return
		}
		m.ledger.finish(r.Done)
		m.scheduler.Finish(r.Done.Attempt)
	case r.Committed != nil && m.ledger.isRunning(r.Committed.Attempt, w.ID):
		e := m.ledger.running[r.Committed.Attempt]
		if e.report != nil && e.report.File != nil {
			w.files.committed[e.task.Index] = r.Committed.Stamp
			m.noteFile(w, e.task.Index, r.Committed.Stamp)
		}
		m.scheduler.Commit(r.Committed.Attempt)
	case r.Failed != nil && m.ledger.isRunning(r.Failed.Attempt, w.ID):
		f := r.Failed
		failure := sched.Failure{Blame: f.Blame, Input: f.Input, Err: m.blame(w.first, f.Error)}
		if f.Blame == sched.BlameTask || f.Blame == sched.BlameInput {
			m.notef("%v", failure.Err)
		}
		m.ledger.end(f.Attempt, resultfile.Failed)
		m.scheduler.Fail(f.Attempt, failure)
	case r.Inspected != nil:
		var err error
		if r.Inspected.Error != "" {
			err = m.blame(w.first, r.Inspected.Error)
		}
		m.scheduler.Inspected(w.ID, r.Inspected.Version, err)
	}
}

// carryOut does what the roster and the scheduler ask for.
func (m *master) carryOut(ctx context.Context) {
	m.followRoster()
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
			grant := &protocol.Grant{Attempt: o.Attempt, Earlier: m.granted[o.Task.Index]}
			m.send(protocol.Order{Grant: grant}, w.session)
			if file := m.ledger.running[o.Attempt].report.File; file != nil {
				m.noteFile(w, o.Task.Index, *file)
			}
		case sched.Inspect:
			files := slices.Collect(maps.Values(w.files.committed))
			slices.SortFunc(files, func(a, b storage.Stamp) int { return a.Index - b.Index })
			inspect := &protocol.Inspect{Version: o.Version, Files: files, Count: m.fileCount()}
			m.send(protocol.Order{Inspect: inspect}, w.session)
		case sched.Accept:
			m.ledger.end(o.Attempt, resultfile.Done)
			m.runs.waiting = m.runs.waiting || m.plan.Stages[o.Task.Stage].Keep == sched.WithWorker
		case sched.End:
			if absent, ok := errors.AsType[*sched.AbsentError](o.Err); ok {
				name := m.members[absent.Worker].first.name()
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
		start.Mode = m.modeFor(w, index)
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
	}
	if stage.Keep == sched.OnDisk && m.shared != nil {
		if err := m.shared.verifyInput(ctx); err != nil {
			return err
		}
	}
	if stage.Keep != sched.AtMaster {
		m.announceRuns()
	}
	news := &protocol.Stage{
		Phase: stage.Phase, Index: index, Keep: stage.Keep, Untimed: stage.Untimed, Shared: m.shares[index],
	}
	m.stage, m.stageNews = index, m.send(protocol.Order{Stage: news}, m.present()...)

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

// progress is the bar of the current stage, in bytes.
type progress struct {
	work  int64 // of all its tasks
	total int64 // what the bar calls that
	shown int64
	due   time.Duration
}

// furthest returns how far the running tasks of the current stage have got, by their index.
func (m *master) furthest() map[int]int64 {
	furthest := map[int]int64{}
	for _, w := range m.members {
		for id, done := range w.status.Progress {
			if e := m.ledger.running[id]; e != nil && e.worker == w.ID && e.task.Stage == m.stage {
				index := e.task.Index
				furthest[index] = max(furthest[index], min(done, m.plan.Stages[m.stage].Tasks[index].Bytes))
			}
		}
	}
	return furthest
}

// showProgress counts each task once, and no further than its size. The bar waits where work is lost.
func (m *master) showProgress() {
	if m.progress.work == 0 {
		return
	}
	done := m.scheduler.Progress(m.stage)
	for _, bytes := range m.furthest() {
		done += bytes
	}
	p := &m.progress
	p.shown = max(p.shown, int64(float64(done)*(float64(p.total)/float64(p.work))))
	m.Observer.Progress(p.shown)
}
