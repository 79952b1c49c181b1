// Package migrate reads a result file of any release into the form that this release writes.
//
// It is the only code that knows what earlier releases left out. In particular, it is the only place where a stored
// trial is judged: a report shows the verdict that the trial holds.
package migrate

import (
	"cmp"
	"io"
	"slices"

	"github.com/dsort/dsort/internal/measure/acceptance"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/verdict"
)

// Read reads and upgrades the result file at path, or from stdin if path is "-".
func Read(path string, stdin io.Reader) (resultfile.File, error) {
	f, err := resultfile.Read(path, stdin)
	return Upgrade(f), err
}

// Upgrade returns a copy of f in which each trial has the starts of its phases, its workers' passes and its verdict.
// A file with a probe has its findings.
func Upgrade(f resultfile.File) resultfile.File {
	f.Trials = upgradeTrials(f.Trials)
	if f.Acceptance == nil && f.Against == nil && !f.Unfinished {
		f.Acceptance = acceptance.Judge(f.OfDsort(), nil)
	}
	if f.Against != nil {
		f.Against = new(*f.Against)
		f.Against.Trials = upgradeTrials(f.Against.Trials)
	}
	return f
}

func upgradeTrials(trials []resultfile.Trial) []resultfile.Trial {
	trials = slices.Clone(trials)
	for i := range trials {
		addStarts(&trials[i])
		addPasses(&trials[i])
		addRounds(&trials[i])
		addVerdict(&trials[i])
	}
	return trials
}

// addStarts gives the timed phases their starts if none has one. Each phase follows the one before, except that the
// phases which make the output start together.
func addStarts(t *resultfile.Trial) {
	if slices.ContainsFunc(t.Phases, func(p resultfile.Phase) bool { return p.Name.Timed() && p.Start != 0 }) {
		return
	}
	t.Phases = slices.Clone(t.Phases)
	var before resultfile.Phase
	for i := range t.Phases {
		p := &t.Phases[i]
		if !p.Name.Timed() {
			continue
		}
		p.Start = before.Start
		if !before.Name.MakesOutput() || !p.Name.MakesOutput() {
			p.Start += before.Seconds
		}
		before = *p
	}
}

// addPasses derives the workers' passes from the phases if no worker has any. Each worker then has one unnamed disk.
func addPasses(t *resultfile.Trial) {
	if slices.ContainsFunc(t.Workers, func(w resultfile.Worker) bool { return len(w.Passes) > 0 }) {
		return
	}
	t.Workers = slices.Clone(t.Workers)
	for _, s := range phases.Spans(t) {
		if work := s.Work(); work.CPUSeconds+waits(work) <= 0 || s.Main() == resultfile.Shuffled {
			continue
		}
		for i, part := range s.Parts(len(t.Workers)) {
			w := &t.Workers[i]
			pass := resultfile.Pass{Phase: s.Main(), Counters: countersOf(s, part)}
			if s.Has(resultfile.Shuffled) {
				pass.WireIn = w.WireInBytes
				pass.WireOut = w.WireOutBytes
			}
			w.Passes = append(w.Passes, pass)
			w.Disks = []resultfile.Disk{{}}
			if w.Limits != nil {
				w.Limits = new(*w.Limits)
				w.Limits.Disks = []resultfile.DiskLimits{{DiskRates: w.Limits.DiskRates}}
			}
		}
	}
}

// addRounds numbers the rounds of the probed paths. Each worker had one path in each round, and has them in order.
func addRounds(t *resultfile.Trial) {
	t.Workers = slices.Clone(t.Workers)
	for i := range t.Workers {
		w := &t.Workers[i]
		if paths := w.Probed().Paths; len(paths) == 0 || paths[0].Round != 0 {
			continue
		}
		w.Limits = new(*w.Limits)
		w.Limits.Paths = slices.Clone(w.Limits.Paths)
		for round := range w.Limits.Paths {
			w.Limits.Paths[round].Round = round + 1
		}
	}
}

func waits(w resultfile.Work) float64 { return w.ReadWait + w.WriteWait + w.NetworkWait }

// countersOf turns a worker's part in a span into counts. The part's waits are sums over tasks that ran side by side,
// so they are scaled to the worker's wall time.
func countersOf(s phases.Span, part resultfile.WorkerPhase) resultfile.Counters {
	waited := waits(part.Work)
	taskSeconds := max(cmp.Or(part.TaskSeconds, part.CPUSeconds+waited), waited)
	scale := calc.Ratio(part.End-s.Start, taskSeconds)
	return resultfile.Counters{
		Seconds: s.Seconds(), CPUSeconds: part.CPUSeconds, FetchSeconds: scale * waited,
		Disks: []meter.DiskCounters{{
			Read: part.ReadBytes, Written: part.WriteBytes, WaitSeconds: scale * (part.ReadWait + part.WriteWait),
		}},
	}
}

// addVerdict judges a trial that has no verdict. A verdict that was stored without its words keeps its cause, its
// culprits and its bound. It gets the words of a new verdict only if the two agree.
func addVerdict(t *resultfile.Trial) {
	if t.Error != nil || t.Settings.Job == resultfile.ProbeJob || t.Judged().Reason != "" {
		return
	}
	found, bound := verdict.Judge(t)
	if stored := t.Verdict; stored != nil {
		bound = t.BoundSeconds
		if found.Cause != "" && found.Summary() != stored.Summary() {
			found.Reason = stored.Summary() + ", as the release that wrote this result found"
			found.Advice = ""
		}
		found.Cause = stored.Cause
		found.Workers = stored.Workers
		found.Device = stored.Device
	}
	t.Verdict = &found
	t.BoundSeconds = bound
}
