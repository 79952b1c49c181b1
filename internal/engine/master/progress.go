package master

import (
	"time"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
)

// progress is the bar of the current stage, in bytes.
type progress struct {
	work  int64 // of all its tasks
	total int64 // what the bar shows as the whole of that work
	shown int64
	due   time.Duration
}

// furthest returns how far the running tasks of the current stage have got, by their index.
func (m *master) furthest() map[int]int64 {
	furthest := map[int]int64{}
	for _, w := range m.members {
		for id, done := range w.status.Progress {
			if a := m.ledger.Running(id); a != nil && a.Worker == w.ID && a.Task.Stage == m.stage {
				index := a.Task.Index
				furthest[index] = max(furthest[index], min(done, m.plan.Stages[m.stage].Tasks[index].Bytes))
			}
		}
	}
	return furthest
}

// showProgress counts each task once, and no further than its size. When work is lost, the bar stands still
// until that work has been done again.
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
		Settings: m.ledger.Trial.Settings, Seconds: m.ledger.Now(), Current: m.stage, Left: m.workLeft(),
	}
	for _, stage := range m.plan.Stages {
		snapshot.Phases = append(snapshot.Phases, stage.Phase)
	}
	for _, w := range m.members {
		snapshot.Workers = append(snapshot.Workers, w.account.Snapshot(snapshot.Phases[m.stage]))
		snapshot.Resident = append(snapshot.Resident, w.status.Resident)
	}
	watcher.Watch(snapshot)
}

// workLeft returns the bytes that each worker has yet to do in the current stage, counting only pinned tasks.
func (m *master) workLeft() []int64 {
	left := make([]int64, len(m.members))
	furthest := m.furthest()
	for index, task := range m.plan.Stages[m.stage].Tasks {
		if task.Pin != sched.Anyone && m.ledger.Winner(sched.TaskID{Stage: m.stage, Index: index}) == nil {
			left[task.Pin] += task.Bytes - furthest[index]
		}
	}
	return left
}
