package master

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/sched"
)

// replayer goes through the journal's records in order.
type replayer struct {
	*master
	// results are those that the master keeps, as far as they still count.
	results map[sched.TaskID]*entry
	// anyAfterFiles says that some of them are about the output's files.
	anyAfterFiles bool
	latest        float64
	boot          string // of the master that wrote the record
	whole         *journal.Whole
}

func (r *replayer) apply(record journal.Record) (err error) {
	t := &r.ledger.trial
	switch {
	case record.Header != nil && r.whole == nil:
		r.boot = record.Header.Boot
	case record.Plan != nil:
		for i := range record.Plan.Lives {
			err = errors.Join(err, r.applyLife(&record.Plan.Lives[i]))
		}
	case record.Life != nil:
		return r.applyLife(record.Life)
	case record.Lost != nil && r.isWorker(*record.Lost):
		r.past.seats[*record.Lost].Present, r.members[*record.Lost].lost = false, true
	case record.Share != nil:
		r.shares[record.Share.Stage] = record.Share.Data
	case record.Result != nil:
		return r.applyResult(entryOf(record.Result))
	case record.Fault != nil && record.Fault.Index >= 0 && record.Fault.Index <= len(t.Faults):
		i := record.Fault.Index
		t.Faults = slices.Replace(t.Faults, i, min(i+1, len(t.Faults)), record.Fault.Fault)
		r.latest = max(r.latest, record.Fault.At)
	case record.Whole != nil:
		r.whole = record.Whole
	}
	return err
}

func (r *replayer) isWorker(id sched.WorkerID) bool { return id >= 0 && int(id) < len(r.members) }

func (r *replayer) applyLife(life *journal.Life) error {
	if life.Member != nil && int(life.Worker) == len(r.members) {
		r.enrol(*life.Member)
		r.past.seats = append(r.past.seats, sched.Seat{})
	}
	if !r.isWorker(life.Worker) {
		return r.damaged(fmt.Sprintf("it has no worker %d", life.Worker))
	}
	address := sched.Identity{IP: life.IP, Dir: string(life.Dir)}
	r.members[life.Worker].beginLife(life.ID, address)
	r.past.seats[life.Worker] = sched.Seat{Identity: address, Present: true}
	return nil
}

func (r *replayer) applyResult(e *entry) error {
	stages, id := r.plan.Stages, e.task
	if id.Stage < 0 || id.Stage >= len(stages) || id.Index < 0 || id.Index >= len(stages[id.Stage].Tasks) ||
		!r.isWorker(e.worker) {
		return r.damaged(fmt.Sprintf("attempt %d is at no task of the job", e.attempt))
	}
	if r.ledger.book(e) {
		r.ledger.countRetry(e)
	}
	r.latest = max(r.latest, e.end)
	switch stages[id.Stage].Keep {
	case sched.AtMaster:
		r.results[id] = e
		r.anyAfterFiles = r.anyAfterFiles || r.ledger.granted > 0
	case sched.OnDisk:
		if e.report.File != nil {
			e.report.File.Hidden = r.replaces
		}
		r.ledger.grant(e, r.members[e.worker].life)
		r.whole = nil
		r.voidLater(id)
	}
	return nil
}

// voidLater does what the scheduler did at a grant: it forgets what was found out about an earlier file.
func (r *replayer) voidLater(granted sched.TaskID) {
	if !r.anyAfterFiles {
		return
	}
	pinOf := func(id sched.TaskID) sched.WorkerID { return r.plan.Stages[id.Stage].Tasks[id.Index].Pin }
	for id := range r.results {
		if id.Stage > granted.Stage && pinOf(id) == pinOf(granted) {
			delete(r.results, id)
		}
	}
}
