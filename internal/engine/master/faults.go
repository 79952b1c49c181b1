package master

import (
	"slices"
	"sort"

	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// maxFaults bounds a trial's list. What later ones cost is charged to the last.
const maxFaults = 1000

// noteFault adds what has just befallen a worker to the trial's faults.
func (m *master) noteFault(kind resultfile.FaultKind, w *member, detail string) {
	m.addFault(resultfile.Fault{At: m.ledger.now(), Kind: kind, Worker: new(int(w.ID)), Detail: detail})
}

func (m *master) addFault(f resultfile.Fault) {
	if t := &m.ledger.trial; len(t.Faults) < maxFaults {
		t.Faults = append(t.Faults, f)
		m.Journal.Append(journal.Record{Fault: &journal.Fault{Index: len(t.Faults) - 1, Fault: f}})
	}
}

// endOutage ends the outage of the latest fault that matches, unless that has been done.
func (m *master) endOutage(matches func(resultfile.Fault) bool) {
	faults := m.ledger.trial.Faults
	for i, f := range slices.Backward(faults) {
		if !matches(f) {
			continue
		}
		if f.Outage == 0 {
			faults[i].Outage = m.ledger.now() - f.At
			m.Journal.Append(journal.Record{Fault: &journal.Fault{Index: i, Fault: faults[i]}})
		}
		return
	}
}

// addCosts charges each task that was started again to the latest fault before that.
func (l *ledger) addCosts() {
	faults := l.trial.Faults
	for _, e := range l.ended {
		after := sort.Search(len(faults), func(i int) bool { return faults[i].At > e.start })
		if e.retry && after > 0 {
			faults[after-1].RedoneTasks++
			faults[after-1].RedoneBytes += l.stages[e.task.Stage].Tasks[e.task.Index].Bytes
		}
	}
}
