package master

import (
	"context"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/sched"
)

// simJournal is what outlasts a master.
type simJournal struct {
	*world
	records []journal.Record
	synced  int
}

func (j *simJournal) Append(r journal.Record) { j.records = append(j.records, r) }

func (j *simJournal) Sync() error {
	j.synced = len(j.records)
	return nil
}

func (j *simJournal) AfterSync(act func()) {
	if j.bug == grantsUnsynced {
		act()
		return
	}
	m := j.latest
	j.at(j.now+j.within(50*time.Millisecond), func() {
		m.step(func() {
			j.synced = len(j.records)
			act()
		})
	})
}

// strikeMaster kills it, stops it, or cuts the power of all.
func (w *world) strikeMaster() {
	m := w.latest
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
				w.meddle(h.files)
				w.at(w.now+w.within(2*workerTimeout), func() { w.boot(h) })
			}
		}
		w.meddle(w.sharedFiles)
		w.killMaster(w.within(2 * workerTimeout))
	}
}

// killMaster may lose any part of the journal's end that was not synced.
func (w *world) killMaster(down time.Duration) {
	j := &w.journal
	kept := j.synced + w.IntN(len(j.records)-j.synced+1)
	w.seen["record lost"] += len(j.records) - kept
	j.records = j.records[:kept]
	w.latest.dead = true
	for _, c := range w.latest.lines {
		c.hangUp(c.latency())
	}
	w.downUntil = w.now + down
	w.at(w.downUntil, w.startMaster)
}

// stopMaster has a successor take over in half of the stops that outlast the timeout.
func (w *world) stopMaster(d time.Duration) {
	m := w.latest
	m.stoppedUntil = w.now + d
	w.downUntil = m.stoppedUntil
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
	w.epoch++
	config := Config{
		Planner: simPlanner{w}, Workers: w.workers, Observer: unobserved{}, WorkerTimeout: workerTimeout,
		Journal: &journal.Journal{Epoch: w.epoch, Past: slices.Clone(w.journal.records), LastSign: time.Now()},
	}
	if w.shared {
		config.Output = "out"
		config.Storage = simStorage{world: w}
	}
	m := &simMaster{world: w, real: newMaster(config, false), reached: map[*line]bool{}}
	m.real.log = &w.journal
	w.bug.plant(m.real)
	w.latest = m
	w.journal.synced = len(w.journal.records)
	w.referee.newMaster()
	if err := m.real.prepare(context.Background()); err != nil {
		w.referee.failf("a master cannot start: %w", err)
		return
	}
	if m.real.isResuming() {
		m.judgeRestored()
	} else if w.epoch > 1 {
		w.seen["master lost before the plan"]++
	}
	m.tick()
}

// judgeRestored tells the referee which results the master has taken from the journal, and objects to a check of a file
// that has had another grant since.
func (m *simMaster) judgeRestored() {
	lastGrant := map[sched.WorkerID]int{} // by pin
	lastResult := map[sched.TaskID]int{}
	for i, r := range m.journal.records {
		if r.Result != nil && r.Result.Granted {
			lastGrant[m.referee.pin(r.Result.Task)] = i
		} else if r.Result != nil {
			lastResult[r.Result.Task] = i
		}
	}
	for stage, tasks := range m.stages {
		for index, pin := range tasks.Pins {
			id := sched.TaskID{Stage: stage, Index: index}
			state, holder := m.real.scheduler.Task(id)
			if state != sched.Completed {
				continue
			}
			if tasks.Keep != sched.AtMaster || stage == checking && lastResult[id] < lastGrant[pin] {
				m.referee.failf("%v is restored, though its result may not count any more", id)
			}
			m.referee.restore(id, holder)
		}
	}
}
