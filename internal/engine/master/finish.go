package master

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// After its last task, a job takes the steps of output.Steps. On local storage each step is one round of the
// scheduler's inspections, and on shared storage the master takes the steps itself. The planner judges the result after
// the first step, which changes nothing.

// finishing is how far those steps have got.
type finishing struct {
	// judged is when the planner accepted the result. It is zero again if a file has been committed since.
	judged time.Time
	// irrevocable says that the earlier result may be gone, or the new one in use, so that no file may be removed.
	irrevocable bool
	// uninterruptible says that the result has been accepted, and is being put in place. To stop now would leave the
	// output marked as unfinished. It is false again if the loss of a worker sends the job back to its tasks, since
	// the end is then far off, and may never come.
	uninterruptible bool
	// refusals are what the workers have found wrong in the inspection of one version. The job goes on until all have
	// answered, so that its error names every file that the user must see to.
	refusals []error
	version  sched.Version
}

// approve decides whether a step may be taken.
func (m *master) approve(step output.Step) error {
	if step == output.Check {
		m.finishing.uninterruptible = m.finishing.uninterruptible || m.finishing.irrevocable
		return nil
	}
	if err := errors.Join(m.finishing.refusals...); err != nil {
		return err
	}
	if err := m.judge(); err != nil {
		return err
	}
	m.finishing.uninterruptible = true
	m.finishing.irrevocable = m.finishing.irrevocable || step >= output.Clear
	return nil
}

// leaveLastSteps lets a signal take effect again, because the job goes back to its tasks. The workers learn of that
// from the stage, which they are therefore told again even if they are in it.
func (m *master) leaveLastSteps() {
	if !m.finishing.uninterruptible {
		return
	}
	m.finishing.uninterruptible = false
	for _, s := range m.present() {
		s.stage = protocol.NoStage
	}
}

// judge has the planner conclude, and commits an output that all tasks have written, unless that has been done.
// Whatever the planner says of the result is final.
func (m *master) judge() error {
	if !m.finishing.judged.IsZero() {
		return nil
	}
	// A master that has been fenced finds that out here.
	if err := m.log.Sync(); err != nil {
		return err
	}
	err := m.Planner.Conclude(m.ledger.Outcomes(), &m.ledger.Trial)
	judged := time.Now()
	if err == nil && m.Commit != nil {
		err = m.Commit()
	}
	if _, stalled := errors.AsType[*disk.StallError](err); err != nil && !stalled {
		m.Journal.End()
	}
	if err == nil {
		m.finishing.judged = judged
	}
	return err
}

// request returns what a step needs to know of some directories.
func (m *master) request(step output.Step, committed, old []output.Stamp) output.Finishing {
	f := output.Finishing{Step: step, Count: m.outputs}
	if step == output.Check || step == output.Move {
		f.Files = committed
	}
	if m.replaces && (step == output.Check || step == output.Clear) {
		f.Old = old
	}
	return f
}

// inspect has a worker take a step in its own directories.
func (m *master) inspect(w *member, o sched.Order) error {
	step := output.Steps(m.replaces)[o.Round]
	if err := m.approve(step); err != nil {
		return err
	}
	if step == output.Check && o.Version != m.finishing.version {
		m.finishing.version = o.Version
		m.finishing.refusals = nil
	}
	files := slices.SortedFunc(maps.Values(w.committed), func(a, b output.Stamp) int { return a.Index - b.Index })
	inspect := &protocol.Inspect{Version: o.Version, Finishing: m.request(step, files, w.old)}
	m.send(protocol.Order{Inspect: inspect}, w.session)
	return nil
}

func (m *master) onInspected(w *member, answer *protocol.Inspected) {
	var err error
	if answer.Error != "" {
		err = m.blame(w.label(), answer.Error)
	} else if stray := m.findStray(answer.Foreign); stray != nil {
		err = m.blame(w.label(), stray.Error())
	}
	if err != nil && answer.Version == m.finishing.version {
		m.finishing.refusals = append(m.finishing.refusals, err)
		err = nil
	}
	m.scheduler.Inspected(w.ID, answer.Version, err)
}

// findStray refuses a file in a worker's directory that is another worker's to commit, unless that other worker has the
// same directory. Otherwise its records would be in the output twice.
func (m *master) findStray(found []output.Foreign) error {
	naming := m.Planner.Kind().Naming
	var strays []string
	for _, dir := range found {
		isHere := func(scratch string) bool { return slices.Contains(dir.Scratch, scratch) }
		sharers := map[sched.WorkerID]bool{}
		for _, s := range m.present() {
			sharers[s.member.ID] = slices.ContainsFunc(s.ready.Scratch, isHere)
		}
		for _, index := range dir.Indexes {
			granted := m.grants.At(index)
			if len(granted) == 0 || !sharers[granted[0].Worker] {
				strays = append(strays, location.Join(string(dir.Dir), naming.Name(index)))
			}
		}
	}
	return output.Strays(strays)
}

// finishShared takes all the steps on shared storage.
func (m *master) finishShared(ctx context.Context) error {
	granted := m.grants.Files()[sched.Anyone]
	stopNoting := context.AfterFunc(ctx, func() {})
	defer func() { stopNoting() }()
	for _, step := range output.Steps(m.replaces) {
		wasInterruptible := !m.finishing.uninterruptible
		if err := errors.Join(m.log.Sync(), m.approve(step)); err != nil {
			return err
		}
		if wasInterruptible && m.finishing.uninterruptible {
			stopNoting = context.AfterFunc(ctx, func() { m.Observer.Note(protocol.FinishingNote) })
			ctx = context.WithoutCancel(ctx)
		}
		if err := m.Storage.Finish(ctx, m.request(step, granted, m.shared.old)); err != nil {
			return err
		}
	}
	return nil
}

// conclude follows the scheduler's last order.
func (m *master) conclude(ctx context.Context) error {
	if m.shared != nil {
		if err := m.finishShared(ctx); err != nil {
			return err
		}
	}
	if err := m.judge(); err != nil {
		return err
	}
	m.ledger.Trial.Seconds += time.Since(m.finishing.judged).Seconds()
	m.log.Append(journal.Record{Whole: &journal.Whole{Seconds: m.ledger.Trial.Seconds}})
	if err := m.log.Sync(); err != nil {
		return err
	}
	m.Journal.End()
	return nil
}

// keepsFiles reports whether a job that has failed leaves its files as they are.
func (m *master) keepsFiles() bool { return m.Journal.IsResumable() || m.finishing.irrevocable }

// explainUnfinished tells where the result is, if the job has failed after the point of no return.
func (m *master) explainUnfinished(err error) error {
	if err == nil || !m.finishing.irrevocable || m.Journal.IsResumable() {
		return err
	}
	where := "the output is complete, but may still be marked as unfinished"
	if m.replaces {
		where = "the new output is complete, but some of it may still be hidden in .dsort-job-* there"
	}
	return fmt.Errorf("%w\n%s; run the job again with --force", err, where)
}
