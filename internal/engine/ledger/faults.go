package ledger

import (
	"slices"
	"sort"

	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// maxFaults bounds a trial's list of faults. The cost of any later fault is charged to the last one in the list.
const maxFaults = 1000

// NoteFault adds a fault that has just struck a worker.
func (l *Ledger) NoteFault(kind resultfile.FaultKind, worker sched.WorkerID, detail string) {
	l.AddFault(resultfile.Fault{At: l.Now(), Kind: kind, Worker: new(int(worker)), Detail: detail})
}

// AddFault adds a fault to the trial.
func (l *Ledger) AddFault(f resultfile.Fault) {
	if t := &l.Trial; len(t.Faults) < maxFaults {
		t.Faults = append(t.Faults, f)
		l.OnFault(len(t.Faults)-1, f)
	}
}

// EndOutage ends the outage of the latest fault that matches, unless that outage has ended already.
func (l *Ledger) EndOutage(matches func(resultfile.Fault) bool) {
	faults := l.Trial.Faults
	for i, f := range slices.Backward(faults) {
		if !matches(f) {
			continue
		}
		if f.Outage == 0 {
			faults[i].Outage = l.Now() - f.At
			l.OnFault(i, faults[i])
		}
		return
	}
}

// addCosts charges each task that was started again to the latest fault before that start.
func (l *Ledger) addCosts() {
	faults := l.Trial.Faults
	for _, a := range l.ended {
		after := sort.Search(len(faults), func(i int) bool { return faults[i].At > a.start })
		if a.Retry && after > 0 {
			faults[after-1].RedoneTasks++
			faults[after-1].RedoneBytes += l.stages[a.Task.Stage].Tasks[a.Task.Index].Bytes
		}
	}
}
