package verdict

import (
	"cmp"
	"slices"

	"github.com/aclements/go-moremath/vec"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/criteria"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// A resource limits a pass if it is busy for this share of the pass. A saturated resource comes first.
	saturated = 0.85
	nearLimit = 0.7
	// A stopped worker limits a pass at a lower share, since the other workers also wait for it to catch up.
	pausedShare = 0.35
	// Every resource that limited this share of the job's time competes to be the cause.
	limitedShare = 0.3
	// A job of fewer seconds than this is too short for the kernel's counts.
	tinyJob = 0.2
	// Other programs are the cause if they had this share of a part's work.
	foreignShare = 0.25
	// QUIC is the cause if the CPU limited the job, and QUIC took this share of the CPU time.
	costlyShare = 0.3
	// The codec is the cause if its cost, less what it saved, is this share of the job's time.
	wastefulShare = 0.1
	// A worker's input or output is uneven if it has this many times the usual records.
	unevenFactor = 1.2
	// Advice must promise to save this share of the job's time. That is twice what a user would notice, since the
	// next limit is seldom reached in full.
	worthwhile = 0.2
)

// Conclude stores a finished trial's verdict, bound and score in the trial.
func Conclude(t *resultfile.Trial) {
	if t.Error != nil || t.Settings.Job == resultfile.ProbeJob {
		return
	}
	verdict, bound := Judge(t)
	verdict.Cause = cmp.Or(verdict.Cause, resultfile.CauseDsort)
	t.Verdict = &verdict
	t.BoundSeconds = bound
	t.TBPerMinute, t.CostPerTB = criteria.Score(t, t.Seconds)
}

// Judge finds what held a finished trial back. The verdict has no cause if the trial has no counts. The bound is the
// least seconds that the hardware allows, or zero if the hardware was not probed.
func Judge(t *resultfile.Trial) (_ resultfile.Verdict, bound float64) {
	c := hardware.New(t)
	if len(c.Passes) == 0 || t.Seconds <= 0 {
		return resultfile.Verdict{Reason: "unknown, as the result holds no waiting or CPU times"}, 0
	}
	j := judge{Cluster: c, parts: c.Parts(), slowPeers: findSlowPeers(c)}
	f := j.find()
	least := c.Bound()
	f.InMemory = least.InMemory
	f.LimitUnknown = least.LimitUnknown
	f.Raised = c.Raised
	if len(t.Faults) > 0 { // the counts have gaps, and include work that was done twice
		f.Reason += ", as far as a trial with faults can tell"
		f.Advice = ""
	} else if f.probeHint != "" {
		f.Reason += "; " + f.probeHint
	}
	if len(f.Workers) == len(t.Workers) {
		f.Workers = nil
	}
	return f.Verdict, least.Seconds
}

// judge weighs a cluster's resources against each other.
type judge struct {
	*hardware.Cluster
	parts     [hardware.Resources][]hardware.Part
	slowPeers []*hardware.Node // one node, the two ends of a path, or none
}

// find books each pass to the resource that limited it. Of the resources that have much of the time, it explains the
// busiest.
func (j judge) find() finding {
	if !j.Settings.IsDsort() {
		return j.explainSorter()
	}
	var booked [hardware.Resources]float64
	for pass, p := range j.Passes {
		r, isLimited := j.limitOf(pass)
		switch {
		case !isLimited || p.Phase == resultfile.Sample:
		case j.limitsAllPasses(r):
			clear(booked[:])
			booked[r] = j.PassSeconds()
		default:
			booked[r] += p.Seconds
		}
	}
	top := hardware.Resource(slices.Index(booked[:], slices.Max(booked[:])))
	for r := range hardware.Resources {
		if booked[r] >= limitedShare*j.Seconds && j.need(r) > j.need(top) {
			top = r
		}
	}
	if unexplained := j.Seconds - vec.Sum(booked[:]); unexplained >= j.Seconds/2 || j.Seconds < tinyJob {
		return j.explainLoss()
	}
	// If a disk or a link needed nearly all the time anyway, stopping other programs would not help.
	if top == hardware.Crowding || top == hardware.Pauses {
		busiest := slices.MaxFunc(transfers, func(a, b hardware.Resource) int {
			return cmp.Compare(j.need(a), j.need(b))
		})
		if j.need(busiest) >= (1-worthwhile)*j.Seconds {
			top = busiest
		}
	}
	if f, ok := j.explainMemory(top); ok {
		return f
	}
	if f, ok := j.explainStarved(top); ok {
		return f
	}
	return j.explain(top, min(booked[top]/j.Seconds, 1))
}

// limitOf returns the resource that limited a pass, or false if none was near its limit. A lack of CPU time comes
// first, because it slows the probe too, makes every wait look long, and has workers stop each other.
func (j judge) limitOf(pass int) (hardware.Resource, bool) {
	probed := []hardware.Resource{
		hardware.Disks, hardware.Links, hardware.Paths, hardware.Uplinks, hardware.Transports,
	}
	if j.KnowsStore() {
		probed = append(probed, hardware.Stores)
	}
	busiest := slices.MaxFunc(probed, func(a, b hardware.Resource) int {
		return cmp.Compare(j.load(a, pass), j.load(b, pass))
	})
	// Waits for peers say nothing about a link whose rate is known, unless they single out some peers.
	waitsTell := len(j.slowPeers) > 0 || !j.KnowsLinks()
	for _, c := range []struct {
		resource hardware.Resource
		load     float64
	}{
		{hardware.Quotas, saturated}, {hardware.Cores, saturated}, {hardware.Pauses, pausedShare},
		{hardware.Threads, saturated}, {busiest, saturated}, {hardware.Crowding, saturated},
		{hardware.Quotas, nearLimit}, {busiest, nearLimit}, {hardware.Cores, nearLimit},
		{hardware.Threads, nearLimit}, {hardware.Fetches, nearLimit}, {hardware.Stores, nearLimit},
	} {
		if j.load(c.resource, pass) >= c.load && (c.resource != hardware.Fetches || waitsTell) {
			return c.resource, true
		}
	}
	return 0, false
}

// limitsAllPasses reports whether a resource that works beside all passes was busy for most of the job, and for longer
// than the disks and a probed store were.
func (j judge) limitsAllPasses(r hardware.Resource) bool {
	least := max(nearLimit*j.PassSeconds(), j.need(hardware.Disks))
	if j.KnowsStore() {
		least = max(least, j.need(hardware.Stores))
	}
	return r.SpansPasses() && r != hardware.Fetches && j.need(r) >= least
}

// need returns the seconds for which a resource had to work in all. A pass lasts until its slowest part is done.
func (j judge) need(r hardware.Resource) (seconds float64) {
	if r.SpansPasses() {
		return j.longest(r)
	}
	for pass := range j.Passes {
		seconds += j.needIn(r, pass)
	}
	return seconds
}

// needIn returns the need of a resource's busiest part in a pass.
func (j judge) needIn(r hardware.Resource, pass int) float64 {
	return calc.Max(j.parts[r], func(p hardware.Part) float64 { return p.Need[pass] })
}

// longest returns the total need of a resource's busiest part.
func (j judge) longest(r hardware.Resource) float64 { return calc.Max(j.parts[r], hardware.Part.Total) }

// usualNeed returns the total need of a resource's median part.
func (j judge) usualNeed(r hardware.Resource) float64 {
	if r == hardware.Paths || r == hardware.Uplinks { // only the slow ones are parts
		return 0
	}
	return calc.Usual(j.parts[r], hardware.Part.Total)
}

// load returns how near its limit a resource's busiest part was in a pass.
func (j judge) load(r hardware.Resource, pass int) float64 {
	load := j.needIn(r, pass) / j.Passes[pass].Seconds
	switch {
	case !r.SpansPasses():
		return load
	case pass < len(j.Passes)-1:
		return 0
	}
	return max(load, j.need(r)/j.PassSeconds())
}

// gain returns the share of the job's time that would be saved if a resource needed only so many seconds. The other
// resources then set the limit.
func (j judge) gain(r hardware.Resource, seconds float64) float64 {
	for _, other := range []hardware.Resource{
		hardware.Disks, hardware.Links, hardware.Paths, hardware.Uplinks, hardware.Stores, hardware.Cores,
		hardware.Quotas,
	} {
		sameCores := r.IsCPU() && other.IsCPU() && r != hardware.Quotas
		if other != r && !sameCores {
			seconds = max(seconds, j.need(other))
		}
	}
	return (j.need(r) - seconds) / j.Seconds
}

// gainIfEven returns the share of the job's time that would be saved if all parts of each resource had equal work.
func (j judge) gainIfEven(r hardware.Resource) float64 {
	var even float64
	for _, other := range []hardware.Resource{r, hardware.Disks, hardware.Links, hardware.Cores, hardware.Quotas} {
		even = max(even, calc.Ratio(calc.Sum(j.parts[other], hardware.Part.Total), float64(len(j.parts[other]))))
	}
	return (j.need(r) - even) / j.Seconds
}
