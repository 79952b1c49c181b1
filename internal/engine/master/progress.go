package master

import "time"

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
