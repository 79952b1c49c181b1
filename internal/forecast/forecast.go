// Package forecast estimates a sort of another size, or on another number of workers, from a measured one.
package forecast

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sortjob"
)

// MaxWorkers is the most workers that a target may have.
const MaxWorkers = 1_000_000

// Target is the job to estimate. Zero fields, other than Bytes, are taken from the measured job.
type Target struct {
	Bytes    int64
	Workers  int
	Memory   int64   // of each worker
	DiskRate float64 // of each worker, in bytes per second, reads and writes together
	LinkRate float64 // of each worker, in bytes per second, each way
}

// Estimate is what a job would take.
type Estimate struct {
	Setup      resultfile.Setup
	From       *resultfile.Trial
	Seconds    float64
	Stages     [stages]Stage
	Fixed      float64 // of Seconds: start-up, sampling and the last sync
	Bottleneck report.Cause
	sortjob.Outline
	Caveats []string
	rates   rates
}

// Stage is the estimate for the sort, or for shuffle and merge together.
type Stage struct {
	Seconds float64
	Demand
}

// Make estimates target from the median trial of the sort in f that is most like it.
func Make(f resultfile.File, target Target) (Estimate, error) {
	t, err := closest(&f, target)
	if err != nil {
		return Estimate{}, err
	}
	s := t.Setup()
	s.Bytes, s.Workers = target.Bytes, cmp.Or(target.Workers, report.WorkerCount(t))
	s.Memory = cmp.Or(target.Memory, s.Memory)
	switch {
	case s.Memory < mem.MinBudget:
		return Estimate{}, errors.New("it gives no usable memory for a worker; add --memory")
	case s.RecordSize < 1 || s.RecordSize > math.MaxInt32 || s.Workers > MaxWorkers:
		return Estimate{}, errors.New("its record size or number of workers is impossible")
	}
	if s.Workers > 1 && s.Transport == "none" {
		s.Transport = "quic"
	}
	m := measure(t)
	r := m.rates
	if target.DiskRate > 0 {
		r.read, r.write, r.mixed = target.DiskRate, target.DiskRate, target.DiskRate
	}
	r.link = cmp.Or(target.LinkRate, r.link)

	e := Estimate{Setup: s, From: t, Outline: outlineOf(s), Fixed: m.fixed, Seconds: m.fixed, rates: r}
	loads := m.loadsFor(s, e.Outline)
	bound := map[report.Cause]float64{report.Overhead: m.fixed}
	for i, l := range loads {
		moved := float64(s.Bytes) / float64(s.Workers)
		if i == merging {
			moved *= float64(max(e.Merges, 1))
		}
		demand := r.demand(l)
		e.Stages[i] = Stage{m.secondsFor(i, demand, moved), demand}
		e.Seconds += e.Stages[i].Seconds
		bound[m.causeOf(s, r, l)] += e.Stages[i].Seconds
	}
	if e.Seconds <= 0 || doc.Number(e.Seconds) == "" {
		return Estimate{}, errors.New("its times and rates give no usable estimate")
	}
	e.Bottleneck = slices.MaxFunc([]report.Cause{
		report.Unknown, report.DiskRead, report.DiskWrite, report.Link, report.QUICCPU, report.CPU, report.Overhead,
	}, func(a, b report.Cause) int { return cmp.Compare(bound[a], bound[b]) })
	e.Caveats = caveats(t, m, s, r, loads)
	return e, nil
}

// closest prefers a sort that shuffled if the target does, and then the largest.
func closest(f *resultfile.File, target Target) (*resultfile.Trial, error) {
	all := slices.DeleteFunc(f.Series(), func(s resultfile.Series) bool {
		return !s.IsSort() || len(s.Good) == 0 || s.Bytes <= 0 || s.Typical().Seconds <= 0
	})
	if len(all) == 0 {
		return nil, errors.New("it has no successful sort to start from; " +
			"make one with 'dsort bench --cold --json FILE'")
	}
	alike := func(s resultfile.Series) int {
		switch {
		case s.Workers == target.Workers:
			return 2
		case s.Workers > 1 == (target.Workers > 1):
			return 1
		}
		return 0
	}
	return slices.MaxFunc(all, func(a, b resultfile.Series) int {
		return cmp.Or(cmp.Compare(alike(a), alike(b)), cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(a.Workers, b.Workers))
	}).Typical(), nil
}

func (m measured) causeOf(s resultfile.Setup, r rates, l load) report.Cause {
	switch d := r.demand(l); {
	case d.Disk > max(d.Link, d.CPU) && over(l.read, r.read) > over(l.written, r.write):
		return report.DiskRead
	case d.Disk > max(d.Link, d.CPU):
		return report.DiskWrite
	case d.Link > d.CPU:
		return report.Link
	case !m.hasTimes:
		return report.Unknown
	case s.Transport == "quic" && l.shuffleCPU > l.cpu:
		return report.QUICCPU
	}
	return report.CPU
}

// caveats lists what the measured job could not tell about the planned one.
func caveats(t *resultfile.Trial, m measured, s resultfile.Setup, r rates, loads [stages]load) []string {
	var list []string
	add := func(when bool, text string) {
		if when {
			list = append(list, text)
		}
	}
	add(!m.hasTimes, "the result has no CPU times, so its time is scaled by the bytes for each worker.")
	add(m.hasTimes && (loads[sorting].read > 0 && r.read == 0 || loads[merging].written > 0 && r.write == 0),
		"the disk's rate was not measured and is left out; give --disk-rate, or start from a --cold run.")
	add(s.Workers > 1 && m.crossed <= 0, "the measured job had no shuffle, so the shuffle's CPU cost is left out; "+
		"start from a run on 2 or more workers.")
	add(s.Workers > 1 && r.link == 0, "no real link was measured, so its time is left out; give --link-rate.")
	add(t.Retries > 0, "the measured job repeated tasks, so the estimate may be too long.")
	add(s.Workers > report.WorkerCount(t) && sharesHosts(t),
		"the measured workers shared hosts, and each planned worker gets a share like theirs, not a whole host.")
	return list
}

func sharesHosts(t *resultfile.Trial) bool {
	seen := map[string]bool{}
	for _, w := range t.Workers {
		if w.Host.Name != "" && seen[w.Host.Name] {
			return true
		}
		seen[w.Host.Name] = true
	}
	return false
}
