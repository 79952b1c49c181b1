// Package phases arranges a trial's phases, some of which overlap, into spans of time that do not.
package phases

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Order lists the phases inside the clock, in the order in which they start.
var Order = []resultfile.PhaseName{
	resultfile.Sample, resultfile.Sort, resultfile.Map,
	resultfile.Shuffled, resultfile.Merge, resultfile.Reduce, resultfile.Sync,
}

// Span is a stretch of the clock that holds one phase, or several phases that run together.
// Spans do not overlap, so their times add up. Only the shuffle may start before its span.
type Span struct {
	Start, End float64
	Phases     []resultfile.Phase
}

// Spans returns the spans of a trial in order.
func Spans(t *resultfile.Trial) []Span {
	timed := calc.Filter(t.Phases, func(p resultfile.Phase) bool { return p.Name.Timed() })
	slices.SortStableFunc(timed, func(a, b resultfile.Phase) int { return cmp.Compare(startOf(t, a), startOf(t, b)) })
	var spans []Span
	for _, p := range timed {
		start, end := startOf(t, p), p.Start+max(p.Seconds, 0)
		if len(spans) > 0 {
			last := &spans[len(spans)-1]
			// The workers' clocks match the master's only roughly, so a slight overlap does not count.
			if last.End-start > t.Seconds/100 || p.Name.MakesOutput() && last.makesOutput() {
				last.End = max(last.End, end)
				last.Phases = append(last.Phases, p)
				continue
			}
			start = max(start, last.End)
		}
		spans = append(spans, Span{start, max(start, end), []resultfile.Phase{p}})
	}
	for _, s := range spans {
		slices.SortStableFunc(s.Phases, func(a, b resultfile.Phase) int {
			return slices.Index(Order, a.Name) - slices.Index(Order, b.Name)
		})
	}
	return spans
}

// startOf returns when a phase starts to count towards a span. A shuffle that begins during the first pass over the
// data still belongs to the second pass, because the shuffle's waits and CPU time are measured there.
func startOf(t *resultfile.Trial, p resultfile.Phase) float64 {
	if p.Name == resultfile.Shuffled {
		return max(p.Start, t.Phase(resultfile.Merge).Start, t.Phase(resultfile.Reduce).Start)
	}
	return p.Start
}

// Seconds returns the span's wall time.
func (s Span) Seconds() float64 { return s.End - s.Start }

// Has reports whether the span holds a phase with one of the names.
func (s Span) Has(names ...resultfile.PhaseName) bool {
	return slices.ContainsFunc(s.Phases, func(p resultfile.Phase) bool { return slices.Contains(names, p.Name) })
}

func (s Span) makesOutput() bool {
	return slices.ContainsFunc(s.Phases, func(p resultfile.Phase) bool { return p.Name.MakesOutput() })
}

// Main returns the phase whose tasks fill the span. The shuffle has no tasks of its own.
func (s Span) Main() resultfile.PhaseName {
	for _, p := range s.Phases {
		if p.Name != resultfile.Shuffled {
			return p.Name
		}
	}
	return resultfile.Shuffled
}

// Work returns the span's work. Bytes and tasks that its phases share are counted once.
func (s Span) Work() (sum resultfile.Work) {
	for _, p := range s.Phases {
		addWork(&sum, p.Name, p.Work)
	}
	return sum
}

// DeviceBytes returns how many of the span's bytes passed a device inside the clock.
func (s Span) DeviceBytes(evidence resultfile.DeviceEvidence) (read, written int64) {
	work := s.Work()
	return evidence.Reached(s.Phases[len(s.Phases)-1].Name, work.ReadBytes, work.WriteBytes)
}

func addWork(sum *resultfile.Work, phase resultfile.PhaseName, work resultfile.Work) {
	if phase == resultfile.Shuffled || phase == resultfile.Sync {
		work.Bytes = 0
		work.TaskSeconds = 0
	}
	if phase == resultfile.Sync {
		work.WriteBytes = 0
	}
	sum.Add(work)
}

// Parts returns what each of n workers did in the span. The part of a worker that did nothing ends at the span's start.
func (s Span) Parts(n int) []resultfile.WorkerPhase {
	parts := make([]resultfile.WorkerPhase, n)
	for i := range parts {
		parts[i] = resultfile.WorkerPhase{Worker: i, Start: s.Start, End: s.Start}
	}
	for _, p := range s.Phases {
		for _, w := range p.Workers {
			if w.Worker >= 0 && w.Worker < n {
				parts[w.Worker].End = max(parts[w.Worker].End, min(w.End, s.End))
				addWork(&parts[w.Worker].Work, p.Name, w.Work)
			}
		}
	}
	return parts
}

// CPUSeconds returns the CPU time of all workers inside the clock.
func CPUSeconds(t *resultfile.Trial) float64 {
	return calc.Sum(Spans(t), func(s Span) float64 { return s.Work().CPUSeconds })
}

// OwnSeconds returns how long each worker took over its own parts. Waits for other workers to finish are left out.
func OwnSeconds(t *resultfile.Trial) []float64 {
	seconds := make([]float64, len(t.Workers))
	for _, s := range Spans(t) {
		for i, part := range s.Parts(len(t.Workers)) {
			seconds[i] += part.End - s.Start
		}
	}
	return seconds
}
