package master

import (
	"slices"
	"time"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// snapshotInterval is long enough for every worker of a large cluster to have sent a status.
const snapshotInterval = time.Second

// showSnapshot tells an observer that watches the workers what they have used since it was last told.
func (m *master) showSnapshot() {
	watcher, watches := m.Observer.(job.Watcher)
	if !watches || time.Since(m.lastSnapshot) < max(snapshotInterval, m.welcome.Heartbeat) {
		return
	}
	m.lastSnapshot = time.Now()
	snapshot := job.Snapshot{
		Settings: m.ledger.trial.Settings, Seconds: m.ledger.now(), Current: m.stage, Left: m.workLeft(),
	}
	for _, stage := range m.plan.Stages {
		snapshot.Phases = append(snapshot.Phases, stage.Phase)
	}
	for _, w := range m.members {
		worker := m.ledger.describe(w)
		worker.Usage, worker.Disks = w.status.Usage, slices.Clone(w.usage.disks)
		second := resultfile.Pass{Phase: m.plan.Stages[m.stage].Phase}
		if recent := w.usage.recent; recent.Seconds > 0 {
			second.Add(recent, 1/recent.Seconds)
		}
		worker.Passes, w.usage.recent = []resultfile.Pass{second}, resultfile.Counters{}
		snapshot.Workers, snapshot.Resident = append(snapshot.Workers, worker),
			append(snapshot.Resident, w.status.Resident)
	}
	watcher.Watch(snapshot)
}

// workLeft returns the bytes of the current stage that each worker has yet to do, as far as tasks are its own.
func (m *master) workLeft() []int64 {
	left, furthest := make([]int64, len(m.members)), m.furthest()
	for index, task := range m.plan.Stages[m.stage].Tasks {
		if task.Pin != sched.Anyone && m.ledger.winners[m.stage][index] == nil {
			left[task.Pin] += task.Bytes - furthest[index]
		}
	}
	return left
}
