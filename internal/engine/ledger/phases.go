package ledger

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
	part.Start = min(part.Start, start)
	part.End = max(part.End, end)
	part.Add(work)
}

// as returns the phase under a name, or none if nobody had a part in it.
func (p phaseSum) as(name resultfile.PhaseName) []resultfile.Phase {
	if len(p) == 0 {
		return nil
	}
	phase := resultfile.Phase{Name: name}
	var end float64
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

// phasesOf returns a stage as phases. A stage that commits files is three phases at once, since each of its
// tasks fetches, merges and syncs. Every attempt counts towards a phase's span, and only winners
// towards its work. The CPU time and the bytes read and written are the workers' own counts, as in the verdict.
func (l *Ledger) phasesOf(stage int) []resultfile.Phase {
	own, shuffle, sync := phaseSum{}, phaseSum{}, phaseSum{}
	for _, a := range l.ended {
		if a.Task.Stage != stage {
			continue
		}
		if l.winners[stage][a.Task.Index] != a {
			own.add(a.Worker, a.start, a.end, resultfile.Work{})
			continue
		}
		end := a.end
		work := a.Work
		if a.NetworkBytes > 0 {
			fetched := resultfile.Work{Bytes: a.NetworkBytes, NetworkWait: work.NetworkWait}
			shuffle.add(a.Worker, max(a.done-a.SinceFirstFetch, 0), max(a.done-a.SinceFetch, 0), fetched)
		}
		if a.SinceSync > 0 {
			end = max(a.done-a.SinceSync, a.start)
			sync.add(a.Worker, end, a.end, resultfile.Work{Bytes: work.Bytes, WriteWait: a.SyncWait})
		}
		work.NetworkWait = 0
		own.add(a.Worker, a.start, end, work)
	}
	for i, w := range l.workers {
		id := sched.WorkerID(i)
		counted := cmp.Or(w.stages[stage], &resultfile.Counters{})
		cpu := counted.CPUSeconds
		if part := own[id]; part != nil {
			part.ReadBytes, part.WriteBytes = bytesMoved(counted)
			if l.stages[stage].Phase == resultfile.Validate {
				part.ReadBytes = part.Bytes // package gensort reads the output once, and opens it by itself
			}
		}
		// What the merging threads did not use went into fetching and serving.
		if part := shuffle[id]; part != nil {
			own[id].CPUSeconds = min(own[id].CPUSeconds, cpu)
			part.CPUSeconds = cpu - own[id].CPUSeconds
		} else if part := own[id]; part != nil {
			part.CPUSeconds = cpu
		}
	}
	return slices.Concat(shuffle.as(resultfile.Shuffled), own.as(l.stages[stage].Phase), sync.as(resultfile.Sync))
}

// bytesMoved returns the bytes that a worker has read and written, on its disks and in an object store.
func bytesMoved(c *resultfile.Counters) (read, written int64) {
	for _, disk := range c.Disks {
		read += disk.Read
		written += disk.Written
	}
	return read + c.Store.Read, written + c.Store.Written
}
