package forecast

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// MaxWorkers is the most workers that a target may have.
const MaxWorkers = sizing.MaxOutlinedWorkers

// Target is the job to estimate. Zero fields, other than Bytes, are taken from the measured job.
type Target struct {
	Bytes    int64
	Workers  int
	Memory   int64   // of each worker
	DiskRate float64 // of each worker, in bytes per second, read or written
	LinkRate float64 // of each worker, in bytes per second, each way
}

// Estimate is what a job would take.
type Estimate struct {
	Setup   resultfile.Setup
	From    *resultfile.Trial
	Seconds float64
	// Sorting is the first pass, and Merging the second with its waits for the shuffle.
	Sorting, Merging PassEstimate
	Fixed            float64 // of Seconds: start-up, sampling and the last sync
	Link             float64 // the seconds that each link would be busy, over both passes
	// Bottleneck is empty if it is not known.
	Bottleneck resultfile.Cause
	sizing.Outline
	// OneMerge is the least memory with which the runs are merged only once.
	OneMerge int64
	Rates    Rates
	Stored   Stored
	Caveats  []string
}

// PassEstimate is the estimate for one pass.
type PassEstimate struct {
	Seconds float64
	Demand
}

// From estimates target from the median trial of the sort in f that is most like it. Trials that faults or other
// programs disturbed do not count. It refuses a target that needs something which was neither measured nor given.
func From(f resultfile.File, target Target) (Estimate, error) {
	t, err := startingTrial(f, target)
	if err != nil {
		return Estimate{}, err
	}
	s := t.Setup()
	s.Bytes = target.Bytes
	s.Workers = cmp.Or(target.Workers, t.WorkerCount())
	s.Memory = cmp.Or(target.Memory, s.Memory)
	planned, isPossible := sizing.SetupOf(s, hardware.DisksEach(t))
	switch {
	case s.Memory < mem.MinBudget:
		return Estimate{}, errors.New("it gives no usable memory for a worker; add --memory")
	case !isPossible:
		return Estimate{}, errors.New("its record size or number of workers is impossible")
	}
	m := measure(t)
	var choice hardware.Choice
	// The measured choice stands unless the target has other links, since its workers have cores like the measured.
	if t.TransportReason != "" && s.Workers > 1 && target.LinkRate > 0 {
		choice = hardware.ChooseForHost(target.LinkRate, m.cores/float64(m.workers))
		s.Transport = choice.Transport
		m.transportCost = transportCost(s.Transport) / transportCost(t.Settings.Transport)
	}
	e := Estimate{
		Setup: s, From: t, Outline: planned.Outline(), Fixed: m.fixed, Rates: m.rates.with(target),
		OneMerge: planned.LeastMemory(sizing.Outline.MergesOnce), Stored: m.stored,
	}
	if len(m.network.racks) > 0 && target.LinkRate == 0 {
		e.Rates.Link *= calc.Ratio(m.network.rateFor(s.Workers), m.network.rateFor(m.workers))
	}
	loads := m.loadsFor(s, e.Outline, e.Rates)
	share := float64(s.Bytes) / float64(s.Workers)
	if err := checkMeasured(m, s, e.Rates, loads); err != nil {
		return Estimate{}, err
	}
	e.Sorting = m.estimate(sorting, e.Rates.demand(loads[sorting]), share)
	e.Merging = m.estimate(merging, e.Rates.demand(loads[merging]), share*float64(max(e.Merges, 1)))
	e.Link = calc.Ratio(loads[merging].wire, e.Rates.Link)
	e.Bottleneck = m.causeOf(e, loads)
	e.Merging.Seconds += m.linkWait(e.Sorting.Seconds, e.Merging.Seconds, e.Link)
	e.Seconds = e.Fixed + e.Sorting.Seconds + e.Merging.Seconds
	if e.Seconds <= 0 || doc.Number(e.Seconds) == "" {
		return Estimate{}, errors.New("its times and rates give no usable estimate")
	}
	e.Caveats = caveats(t, m, s, target)
	if s.Transport != t.Settings.Transport {
		e.Caveats = append(e.Caveats, fmt.Sprintf("--transport auto would choose %s, since %s. Its CPU time is "+
			"estimated from that of %s; to measure it, give bench --transport %s.",
			strings.ToUpper(s.Transport), choice.Reason, strings.ToUpper(t.Settings.Transport), s.Transport))
	}
	return e, nil
}

// transportCost returns the CPU time of a transport that can be chosen automatically, against that of QUIC.
func transportCost(transport string) float64 {
	if transport == "tls" {
		return hardware.TLSCost
	}
	return 1
}

// closest prefers a sort with the target's workers, then one that shuffled if the target does, and then the largest.
func closest(all []resultfile.Series, target Target) resultfile.Series {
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
	})
}

// causeOf returns the bottleneck of an estimate whose passes do not include the wait for the link yet.
func (m measured) causeOf(e Estimate, loads [passes]load) resultfile.Cause {
	// A resource must take these shares of the time to be named, as in a verdict.
	const nearLimit, costlyShare = 0.7, 0.3
	working := e.Sorting.Seconds + e.Merging.Seconds
	disk, cpu := e.Sorting.Disk+e.Merging.Disk, e.Sorting.CPU+e.Merging.CPU
	switch {
	case e.Fixed > max(working, e.Link):
		return resultfile.CauseDsort
	case e.Link > working:
		return resultfile.CauseLink
	case m.heldByStore && max(disk, cpu) < nearLimit*working:
		return resultfile.CauseStore
	case disk > cpu:
		return resultfile.CauseDisk
	case !m.hasTimes:
		return ""
	case e.Setup.Transport == "quic" && loads[merging].shuffleCPU >= costlyShare*cpu:
		return resultfile.CauseTransport
	}
	return resultfile.CauseCPU
}

// caveats lists what the estimate assumes about the planned job.
func caveats(t *resultfile.Trial, m measured, s resultfile.Setup, target Target) []string {
	var list []string
	add := func(when bool, text string) {
		if when {
			list = append(list, text)
		}
	}
	add(!m.hasTimes, "the result has no CPU times, so its time is scaled by the bytes for each worker.")
	ownLink := s.Workers > 1 && target.LinkRate == 0
	add(ownLink && hardware.OnLoopback(t.Workers), "the workers stay on one host, as the measured ones did; "+
		"for several hosts, give --link-rate.")
	add(ownLink && m.rates.Link > 0 && hardware.TotalLimits(t.Workers).TCP == 0,
		"the links were not probed, so their rate is the interfaces' stated speed, or what the shuffle reached.")
	add(ownLink && len(m.network.racks) > 0, "the link's rate is a worker's share of the uplink that the probe found; "+
		"more workers are taken to come in more racks of that size and uplink.")
	add(target.LinkRate > 0 && s.Workers > 1, "the packets' headers take 6% of --link-rate.")
	add(target.LinkRate > 0 && len(m.network.racks) > 0,
		"--link-rate stands for the whole network, so the uplink that the probe found does not count.")
	add(s.InStore, "each worker is taken to reach the object store as fast as a measured one did, "+
		"whatever their number and --link-rate.")
	add(s.Workers > t.WorkerCount() && m.sharesHosts,
		"the measured workers shared hosts, and each planned worker gets a share like theirs, not a whole host.")
	return list
}
