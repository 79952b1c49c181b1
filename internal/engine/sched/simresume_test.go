package sched_test

import (
	"maps"
	"time"

	"github.com/dsort/dsort/internal/engine/sched"
)

// journal is what outlasts a master.
type journal struct {
	records []record
	synced  int
	// These two are synced as they are set.
	hasPlan, hasSplitters bool
	granted               map[sched.TaskID]bool // on record
}

// record is a grant or a result that the master keeps, or else where a worker is.
type record struct {
	result *sched.Order
	worker sched.WorkerID
	seat   *sched.Member
}

func (j *journal) add(r record) {
	j.records = append(j.records, r)
	if r.result != nil && r.result.Kind == sched.Grant {
		j.granted[r.result.Task] = true
	}
}

func (j *journal) sync()                           { j.synced = len(j.records) }
func (j *journal) hasGrant(task sched.TaskID) bool { return j.granted[task] }

// strikeMaster kills it, stops it, or cuts the power of all.
func (w *world) strikeMaster() {
	m := w.master
	switch fault := w.IntN(4); {
	case !m.isAwake():
	case fault < 2 || w.sparesWorkers:
		w.seen["master killed"]++
		w.killMaster(w.within(2 * workerTimeout))
	case fault == 2:
		w.seen["master stopped"]++
		w.stopMaster(1 + w.within(4*workerTimeout))
	default:
		w.seen["power cut"]++
		for _, h := range w.hosts {
			if l := h.current; l != nil && !l.dead && !l.stranger {
				l.dead = true
				w.at(w.now+w.within(2*workerTimeout), func() { w.boot(h) })
			}
		}
		w.killMaster(w.within(2 * workerTimeout))
	}
}

// killMaster may lose any part of the journal's end that was not synced.
func (w *world) killMaster(down time.Duration) {
	j := &w.journal
	kept := j.synced + w.IntN(len(j.records)-j.synced+1)
	w.seen["record lost"] += len(j.records) - kept
	j.records, w.master.dead = j.records[:kept], true
	for _, c := range w.master.lines {
		c.hangUp(c.latency())
	}
	w.downUntil = w.now + down
	w.at(w.downUntil, w.startMaster)
}

// stopMaster has a successor take over in half of the stops that outlast the timeout.
func (w *world) stopMaster(d time.Duration) {
	m := w.master
	m.stoppedUntil, w.downUntil = w.now+d, w.now+d
	if d <= workerTimeout {
		return
	}
	for _, c := range m.lines {
		c.hangUp(workerTimeout)
	}
	if w.IntN(2) == 0 {
		w.downUntil = w.now + workerTimeout + w.within(d-workerTimeout)
		w.at(w.downUntil, w.startMaster)
	}
}

func (w *world) startMaster() {
	m := &master{
		world: w, epoch: 1, started: w.now, sessions: map[sched.WorkerID]*line{},
		scheduler: sched.New(w.stages, limits),
		roster: sched.NewRoster(sched.Rules{
			Workers: w.workers, Shared: w.shared, MaxWorkers: 10_000, Timeout: limits.Absence,
		}),
	}
	if w.master != nil {
		m.epoch = w.master.epoch + 1
	}
	w.master = m
	w.referee.newMaster()
	if w.journal.hasPlan {
		m.resume()
	} else {
		w.seen["master lost before the plan"] += min(int(m.epoch-1), 1)
		w.journal = journal{granted: map[sched.TaskID]bool{}}
	}
	m.tick()
}

// resume reads the journal.
func (m *master) resume() {
	var seats []sched.Member
	var hasChecks bool
	results, records := map[sched.TaskID]sched.Holder{}, m.journal.records
	m.journal.records, m.journal.granted = nil, map[sched.TaskID]bool{}
	for _, r := range records {
		m.journal.add(r)
		switch o := r.result; {
		case o == nil:
			seats = append(seats, make([]sched.Member, max(int(r.worker)+1-len(seats), 0))...)
			seats[r.worker] = *r.seat
		case o.Kind == sched.Accept && (o.Task.Stage != sampling || m.journal.hasSplitters):
			results[o.Task] = sched.Holder{Worker: o.Worker, Attempt: o.Attempt}
			hasChecks = hasChecks || o.Task.Stage == checking
		case o.Kind == sched.Grant && hasChecks:
			maps.DeleteFunc(results, func(id sched.TaskID, _ sched.Holder) bool {
				return id.Stage == checking && m.referee.pin(id) == m.referee.pin(o.Task)
			})
		}
	}
	m.journal.sync()
	m.scheduler.Resume(m.epoch, len(seats))
	for id, holder := range results {
		m.referee.restore(id, holder)
		m.scheduler.Restore(id, holder)
	}
	patience := 2 * workerTimeout
	if m.bug == waitsForNobody {
		patience = 0
	}
	m.resuming = true
	m.roster.Resume(seats, patience)
}

// goOn looks for the files on shared storage, and lets tasks start.
func (m *master) goOn() {
	m.requireGrants(m.sharedFiles)
	m.carryOut() // the referee must know of grants
	for index := range m.stages[reducing].Pins {
		if id := (sched.TaskID{Stage: reducing, Index: index}); m.sharedFiles[id] {
			m.referee.restore(id, sched.Holder{})
			m.scheduler.Restore(id, sched.Holder{})
		}
	}
	m.resuming, m.referee.begun = false, true
	m.announceHolders()
	m.scheduler.Begin()
}

// requireGrants objects to a file that the master would take for another job's.
func (m *master) requireGrants(files map[sched.TaskID]bool) {
	for task := range files {
		if !m.journal.hasGrant(task) {
			m.referee.failf("the file of %v is in no journal", task)
		}
	}
}
