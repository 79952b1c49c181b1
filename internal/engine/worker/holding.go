package worker

import (
	"maps"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// work is what a master that has not heard of an attempt must be told of it.
type work struct {
	task              sched.TaskID
	keep              sched.Keep
	started, finished time.Time
	done              *protocol.Done // nil while it runs
}

// attach tells a master what the life is and holds, and has reports go to it from then on. A report that is made
// meanwhile comes after, so it may repeat what this says, but nothing is missed.
func (l *life) attach(conn *protocol.Conn) error {
	l.accounts.reporting.Lock()
	defer l.accounts.reporting.Unlock()
	l.attaching.Lock()
	defer l.attaching.Unlock()
	r := l.ready
	if l.begun.Load() {
		r.Holding, r.Budget = l.holding(), l.site.Budget
	}
	// The files come second, so that an attempt which commits now is in one list at least.
	if err := l.listOutput(&r); err != nil {
		return err
	}
	send(conn, protocol.Report{Ready: &r})
	l.attached.Store(conn)
	return nil
}

func (l *life) holding() *protocol.Holding {
	a := &l.accounts
	h := &protocol.Holding{Self: l.self, Stage: protocol.NoStage, Statuses: append(slices.Clone(a.kept), *l.status())}
	h.Disks = a.disks
	if l.stage != nil {
		h.Stage = l.stage.Index
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(l.held)) {
		w := l.held[id]
		held := protocol.Held{Attempt: id, Task: w.task, Done: w.done, SinceStart: time.Since(w.started).Seconds()}
		if w.done != nil {
			held.SinceDone = time.Since(w.finished).Seconds()
		}
		h.Attempts = append(h.Attempts, held)
	}
	return h
}

func (l *life) listOutput(r *protocol.Ready) (err error) {
	outputs := l.site.Outputs
	if l.site.Shared {
		return nil
	}
	if r.Existing, err = outputs.Replaceable(l.site.Files); err != nil {
		return err
	}
	for _, id := range l.findIDs(l.welcome.Job) {
		r.IDs = append(r.IDs, id.worker)
	}
	for _, stamp := range r.Existing {
		l.need(outputs.Paths[stamp.Dir])
	}
	l.noteListed()
	if len(r.Existing) == 0 {
		return nil
	}
	if r.HasResult, err = outputs.HasResult(r.Existing); err != nil {
		return err
	}
	r.Refusal = outputs.Refusal(r.Existing[0]).Error()
	// A file counts from here on, though the process that named it may have died before it synced the name.
	return outputs.SyncNames()
}

// hold notes an attempt's result, before any master is told of it.
func (l *life) hold(id sched.AttemptID, done *protocol.Done) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w := l.held[id]; w != nil {
		w.done, w.finished = done, time.Now()
	}
}

// forgetResultsBefore drops the results that went to the master, once it has made a later stage of them.
func (l *life) forgetResultsBefore(stage int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.held, func(_ sched.AttemptID, w *work) bool {
		return w.keep == sched.AtMaster && w.task.Stage < stage && w.done != nil
	})
}
