package master

import (
	"cmp"
	"maps"
	"slices"

	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// phaseSum collects one phase, worker by worker.
type phaseSum map[sched.WorkerID]*resultfile.WorkerPhase

func (p phaseSum) add(worker sched.WorkerID, start, end float64, work resultfile.Work) {
	part := p[worker]
	if part == nil {
		part = &resultfile.WorkerPhase{Worker: int(worker), Start: start, End: end}
		p[worker] = part
	}
	part.Start, part.End = min(part.Start, start), max(part.End, end)
	part.Add(work)
}

// as returns the phase under a name, or none if nobody had a part in it.
func (p phaseSum) as(name resultfile.PhaseName) []resultfile.Phase {
	if len(p) == 0 {
		return nil
	}
	phase, end := resultfile.Phase{Name: name}, 0.0
	for i, worker := range slices.Sorted(maps.Keys(p)) {
		part := *p[worker]
		if i == 0 || part.Start < phase.Start {
			phase.Start = part.Start
		}
		end = max(end, part.End)
		phase.Add(part.Work)
		phase.Workers = append(phase.Workers, part)
	}
	phase.Seconds = end - phase.Start
	return []resultfile.Phase{phase}
}

// phasesOf returns a stage as phases. A stage that commits files is three at once, since each of its
// tasks fetches, merges and syncs. Every attempt counts towards a phase's span, and only winners
// towards its work.
func (l *ledger) phasesOf(stage int, members []*member) []resultfile.Phase {
	own, shuffle, sync := phaseSum{}, phaseSum{}, phaseSum{}
	for _, e := range l.ended {
		if e.task.Stage != stage {
			continue
		}
		if l.winners[stage][e.task.Index] != e {
			own.add(e.worker, e.start, e.end, resultfile.Work{})
			continue
		}
		r, end := e.report, e.end
		work := r.Work
		if r.NetworkBytes > 0 {
			fetched := resultfile.Work{Bytes: r.NetworkBytes, NetworkWait: work.NetworkWait}
			shuffle.add(e.worker, max(e.done-r.SinceFirstFetch, 0), max(e.done-r.SinceFetch, 0), fetched)
		}
		if r.SinceSync > 0 {
			end = max(e.done-r.SinceSync, e.start)
			sync.add(e.worker, end, e.end, resultfile.Work{Bytes: work.Bytes, WriteWait: r.SyncWait})
		}
		work.NetworkWait = 0
		own.add(e.worker, e.start, end, work)
	}
	for _, w := range members {
		cpu := cmp.Or(w.usage.stages[stage], &resultfile.Counters{}).CPUSeconds
		// What the merging threads did not use went into fetching and serving.
		if part := shuffle[w.ID]; part != nil {
			own[w.ID].CPUSeconds = min(own[w.ID].CPUSeconds, cpu)
			part.CPUSeconds = cpu - own[w.ID].CPUSeconds
		} else if part := own[w.ID]; part != nil {
			part.CPUSeconds = cpu
		}
	}
	return slices.Concat(shuffle.as(resultfile.Shuffled), own.as(l.stages[stage].Phase), sync.as(resultfile.Sync))
}
