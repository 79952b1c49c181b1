package analysis

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Stage is a stretch of the timed part that holds one phase, or several that run together.
// Stages do not overlap, so their times add up. Only the shuffle may start before its stage.
type Stage struct {
	Start, End float64
	Phases     []resultfile.Phase
}

// Stages returns the stages of t in order.
func Stages(t *resultfile.Trial) []Stage {
	var stages []Stage
	for _, p := range timedPhases(t) {
		start, end := stageStart(t, p), p.Start+max(p.Seconds, 0)
		if len(stages) == 0 {
			stages = append(stages, Stage{start, max(start, end), []resultfile.Phase{p}})
			continue
		}
		last := &stages[len(stages)-1]
		// Workers' clocks are matched to the master's only roughly, so a sliver is no overlap.
		if last.End-start > t.Seconds/100 || makesOutput(p) && slices.ContainsFunc(last.Phases, makesOutput) {
			last.End, last.Phases = max(last.End, end), append(last.Phases, p)
		} else {
			stages = append(stages, Stage{max(start, last.End), max(start, end, last.End), []resultfile.Phase{p}})
		}
	}
	for _, s := range stages {
		slices.SortStableFunc(s.Phases, func(a, b resultfile.Phase) int {
			return slices.Index(PhaseOrder, a.Name) - slices.Index(PhaseOrder, b.Name)
		})
	}
	return stages
}

// stageStart returns when p starts to count towards a stage. A shuffle that begins during the first pass over
// the data still belongs to the second, in which its waits and its CPU time are measured.
func stageStart(t *resultfile.Trial, p resultfile.Phase) float64 {
	if p.Name == resultfile.Shuffled {
		return max(p.Start, t.Phase(resultfile.Merge).Start, t.Phase(resultfile.Reduce).Start)
	}
	return p.Start
}

// HeadStart returns for how long the shuffle had run when the stage began.
func (s Stage) HeadStart(t *resultfile.Trial) float64 {
	if shuffle := t.Phase(resultfile.Shuffled); s.Has(resultfile.Shuffled) && shuffle.Start > 0 {
		return max(s.Start-shuffle.Start, 0)
	}
	return 0
}

// PhaseOrder lists the phases inside the clock, in the order in which they start.
var PhaseOrder = []resultfile.PhaseName{
	resultfile.Sample, resultfile.Sort, resultfile.Map,
	resultfile.Shuffled, resultfile.Merge, resultfile.Reduce, resultfile.Sync,
}

func makesOutput(p resultfile.Phase) bool {
	return slices.Index(PhaseOrder, p.Name) >= slices.Index(PhaseOrder, resultfile.Shuffled)
}

// timedPhases returns the phases inside the clock by their start. If the file gives no starts,
// each follows the one before, except that those that make the output start together.
func timedPhases(t *resultfile.Trial) []resultfile.Phase {
	phases := slices.DeleteFunc(slices.Clone(t.Phases), func(p resultfile.Phase) bool { return !p.Name.Timed() })
	if !slices.ContainsFunc(phases, func(p resultfile.Phase) bool { return p.Start != 0 }) {
		for i := 1; i < len(phases); i++ {
			before := phases[i-1]
			phases[i].Start = before.Start
			if !makesOutput(before) || !makesOutput(phases[i]) {
				phases[i].Start += before.Seconds
			}
		}
	}
	slices.SortStableFunc(phases, func(a, b resultfile.Phase) int {
		return cmp.Compare(stageStart(t, a), stageStart(t, b))
	})
	return phases
}

// Seconds returns the stage's wall time.
func (s Stage) Seconds() float64 { return s.End - s.Start }

// Has reports whether the stage holds a phase with one of the names.
func (s Stage) Has(names ...resultfile.PhaseName) bool {
	return slices.ContainsFunc(s.Phases, func(p resultfile.Phase) bool { return slices.Contains(names, p.Name) })
}

// Work returns the stage's work, with the bytes and tasks that its phases share counted once.
func (s Stage) Work() resultfile.Work {
	var sum resultfile.Work
	for _, p := range s.Phases {
		addWork(&sum, p.Name, p.Work)
	}
	return sum
}

func addWork(sum *resultfile.Work, phase resultfile.PhaseName, work resultfile.Work) {
	if phase == resultfile.Shuffled || phase == resultfile.Sync {
		work.Bytes, work.TaskSeconds = 0, 0
	}
	if phase == resultfile.Sync {
		work.WriteBytes = 0
	}
	sum.Add(work)
}

// Parts returns what each of n workers did in the stage. One that did nothing ends at its start.
func (s Stage) Parts(n int) []resultfile.WorkerPhase {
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

// Unstaged returns the time inside the clock that no stage covers.
func Unstaged(t *resultfile.Trial) float64 {
	rest := t.Seconds
	for _, s := range Stages(t) {
		rest -= s.Seconds()
	}
	return max(rest, 0)
}

// WorkerCount returns the number of workers, which is at least one.
func WorkerCount(t *resultfile.Trial) int { return max(cmp.Or(t.Settings.Workers, len(t.Workers)), 1) }

func waits(w resultfile.Work) float64 { return w.ReadWait + w.WriteWait + w.NetworkWait }

// TaskSeconds returns the time of which w's waits are shares.
func TaskSeconds(w resultfile.Work) float64 {
	return max(cmp.Or(w.TaskSeconds, w.CPUSeconds+waits(w)), waits(w))
}

// OwnSeconds returns how long each worker took over its parts of the stages, without its waits for their ends.
func OwnSeconds(t *resultfile.Trial) []float64 {
	seconds := make([]float64, len(t.Workers))
	for _, s := range Stages(t) {
		for i, part := range s.Parts(len(t.Workers)) {
			seconds[i] += part.End - s.Start
		}
	}
	return seconds
}
