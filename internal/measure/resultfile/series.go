package resultfile

import (
	"cmp"
	"slices"
)

// Jobs that are not MapReduce jobs.
const (
	SortJob  = "sort"
	ProbeJob = "probe" // a trial with nothing but workers and their limits
)

// IsSort reports whether the job is a sort, which is what a file without a job means.
func (s Settings) IsSort() bool { return s.Job == "" || s.Job == SortJob }

// Dsort is dsort's own name among sorters.
const Dsort = "dsort"

// SorterName returns the name of the program that ran the job.
func (s Settings) SorterName() string { return cmp.Or(s.Sorter, Dsort) }

// IsDsort reports whether dsort itself ran the job. Of any other sorter, only the kernel's counts are known.
func (s Settings) IsDsort() bool { return s.SorterName() == Dsort }

// Failure says why the trial does not count, or is empty if it does.
func (t *Trial) Failure() string {
	switch {
	case t.Error != nil:
		return cmp.Or(*t.Error, "no cause was recorded")
	case t.Valid != nil && !*t.Valid:
		return "the output is not valid"
	}
	return ""
}

// HasFinishedTrial reports whether any trial counts.
func (f *File) HasFinishedTrial() bool {
	return slices.ContainsFunc(f.Trials, func(t Trial) bool { return t.Failure() == "" })
}

// OfDsort returns the file as evidence on the cluster, or on dsort's speed, which another sorter's trials are not. Only
// their probes are left, so that the other trials keep their numbers.
func (f *File) OfDsort() File {
	own := *f
	own.Trials = slices.Clone(f.Trials)
	for i, t := range own.Trials {
		if !t.Settings.IsDsort() {
			own.Trials[i] = Trial{Settings: Settings{Job: ProbeJob}, Started: t.Started, Workers: t.Workers}
		}
	}
	return own
}

// Thin drops the bulk of a trial, which a report on many trials has no use for.
func (t *Trial) Thin() {
	const manyWorkers = 32
	t.Tasks = nil
	t.Partitions = nil
	for i := range t.Workers {
		w := &t.Workers[i]
		w.Timeline = nil
		if len(t.Workers) > manyWorkers {
			w.Peers = nil
		}
		if w.Limits != nil {
			w.Limits = new(*w.Limits)
			w.Limits.Paths = nil
			w.Limits.Arrivals = nil
		}
	}
}

// Phase returns the phase of that name, or an empty one if it did not run.
func (t *Trial) Phase(name PhaseName) Phase {
	if i := slices.IndexFunc(t.Phases, func(p Phase) bool { return p.Name == name }); i >= 0 {
		return t.Phases[i]
	}
	return Phase{}
}

// Timed reports whether the phase is inside the clock.
func (n PhaseName) Timed() bool { return n != Generate && n != Validate }

// MakesOutput reports whether the phase belongs to the second pass over the data.
func (n PhaseName) MakesOutput() bool { return n == Shuffled || n == Merge || n == Reduce || n == Sync }

// WorkerCount returns the number of workers, which is at least one.
func (t *Trial) WorkerCount() int { return max(cmp.Or(t.Settings.Workers, len(t.Workers)), 1) }

// PeakRSS returns the peak resident memory of the worker that had the most.
func (t *Trial) PeakRSS() (peak int64) {
	for _, w := range t.Workers {
		peak = max(peak, w.PeakRSS)
	}
	return peak
}

// The layout of gensort's records, which is what a file without a layout means.
const gensortRecordSize, gensortKeySize = 100, 10

// HasGensortLayout reports whether the records and their keys are laid out as gensort's are.
func (s Setup) HasGensortLayout() bool {
	return s.RecordSize == gensortRecordSize && s.KeySize == gensortKeySize && s.KeyOffset == 0 && s.Key == ""
}

// Setup is what makes trials repeats of each other: their settings and their size.
type Setup struct {
	Settings
	Bytes int64
}

// Setup returns the trial's setup, less the prices, which do not change how it runs.
func (t *Trial) Setup() Setup {
	s := Setup{t.Settings, t.Bytes}
	s.PricePerHour = 0
	s.RequestPrices = RequestPrices{}
	s.Job = cmp.Or(s.Job, SortJob)
	if s.IsDsort() {
		s.Sorter = ""
	}
	if s.IsSort() && s.RecordSize == 0 {
		s.RecordSize = gensortRecordSize
		s.KeySize = gensortKeySize
	}
	return s
}

// Series is the trials of one setup.
type Series struct {
	Setup
	Good   []*Trial // fastest first
	Failed []*Trial
	// Void counts the trials that succeeded and are not Good: another sorter gets no time once it has failed.
	Void int
}

// Count returns the number of all the trials.
func (s Series) Count() int { return len(s.Good) + len(s.Failed) + s.Void }

// Series groups the trials by setup, in order of first appearance. Probes are left out.
func (f *File) Series() []Series {
	var all []Series
	index := map[Setup]int{}
	for i := range f.Trials {
		t := &f.Trials[i]
		setup := t.Setup()
		if setup.Job == ProbeJob {
			continue
		}
		if _, ok := index[setup]; !ok {
			index[setup] = len(all)
			all = append(all, Series{Setup: setup})
		}
		if s := &all[index[setup]]; t.Failure() == "" {
			s.Good = append(s.Good, t)
		} else {
			s.Failed = append(s.Failed, t)
		}
	}
	for i, s := range all {
		slices.SortStableFunc(s.Good, func(a, b *Trial) int { return cmp.Compare(a.Seconds, b.Seconds) })
		if !s.IsDsort() && len(s.Failed) > 0 {
			all[i].Void = len(s.Good)
			all[i].Good = nil
		}
	}
	return all
}

// Typical returns the median trial, or a failed trial if none succeeded. Of two middle trials it takes the slower.
func (s Series) Typical() *Trial {
	if len(s.Good) == 0 {
		return s.Failed[0]
	}
	return s.Good[len(s.Good)/2]
}

// InOrder returns the good trials in the order in which the file has them.
func (s Series) InOrder(f File) (trials []*Trial) {
	for i := range f.Trials {
		if t := &f.Trials[i]; t.Failure() == "" && t.Setup() == s.Setup {
			trials = append(trials, t)
		}
	}
	return trials
}

// Seconds returns the times of the good trials, in ascending order.
func (s Series) Seconds() []float64 {
	seconds := make([]float64, len(s.Good))
	for i, t := range s.Good {
		seconds[i] = t.Seconds
	}
	return seconds
}

// MedianSeconds returns the median time of the good trials, or zero if there are none.
func (s Series) MedianSeconds() float64 {
	n := len(s.Good)
	if n == 0 {
		return 0
	}
	return (s.Good[(n-1)/2].Seconds + s.Good[n/2].Seconds) / 2
}

// Rate returns the bytes per second at the median time, or zero if no trial is good.
func (s Series) Rate() float64 {
	if s.MedianSeconds() <= 0 {
		return 0
	}
	return float64(s.Bytes) / s.MedianSeconds()
}
