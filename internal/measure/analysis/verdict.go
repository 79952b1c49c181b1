package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/aclements/go-moremath/vec"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// A pass was held by a resource that was at saturated of its limit, or else at nearLimit.
	saturated, nearLimit = 0.85, 0.7
	// A worker that was stopped for pausedShare of a pass held it, since the others wait for it before and after too.
	pausedShare = 0.35
	// What held heldShare of the job competes to be its cause.
	heldShare = 0.3
	// A job under tinyJob seconds is too short for the kernel's counts.
	tinyJob = 0.2
	// Other programs are the cause if foreignShare of a part's work was theirs.
	foreignShare = 0.25
	// QUIC is the cause if it took costlyShare of the CPU time that held the job.
	costlyShare = 0.3
	// The codec is the cause if it cost wastefulShare of the job's time more than it saved.
	wastefulShare = 0.1
	// unevenFactor is how many times the usual records make a worker's share uneven.
	unevenFactor = 1.2
	// worthwhile is the share of the job's time that advice must promise to save. It is twice what would be
	// noticed, since the next limit is seldom reached in full.
	worthwhile = 0.2
)

// Finding is what held a trial back. It has no Cause if the trial failed, or its file has no counts.
type Finding struct {
	resultfile.Verdict
	// Bound is the least seconds that the hardware allows, or zero if that was not probed.
	Bound float64
	// InMemory says that memory stood in for a disk in Bound, which then says nothing of what the disks allow.
	InMemory bool
	// Reason is a sentence without its full stop. Advice continues it, and is empty if nothing would help much.
	Reason, Advice string
	// Reading says that disks which held the job mostly did so while the input was read.
	Reading bool
	Raised  []Raise
	// probeHint says what the probe could add to Reason.
	probeHint string
}

// Conclude stores a finished trial's verdict, bound and score in it.
func Conclude(t *resultfile.Trial) {
	if t.Error != nil || t.Settings.Job == resultfile.ProbeJob {
		return
	}
	f := Judge(t)
	f.Cause = cmp.Or(f.Cause, resultfile.CauseDsort)
	t.Verdict, t.BoundSeconds = &f.Verdict, f.Bound
	t.TBPerMinute, t.CostPerTB = Score(t, t.Seconds)
}

// Judge finds what held a trial back.
func Judge(t *resultfile.Trial) Finding {
	if t.Error != nil {
		return Finding{Reason: "unknown, as the trial failed"}
	}
	c := newCluster(t)
	if len(c.passes) == 0 || t.Seconds <= 0 {
		return Finding{Reason: "unknown, as the result holds no waiting or CPU times"}
	}
	j := judge{cluster: c, parts: c.resources()}
	j.slowPeers = j.findSlowPeers()
	f := j.find()
	f.Bound, f.InMemory = c.bound()
	f.Raised = c.raised
	if len(t.Faults) > 0 { // its counts have gaps, and work that was done twice
		f.Reason, f.Advice = f.Reason+", as far as a run with faults can tell", ""
	} else if f.probeHint != "" {
		f.Reason += "; " + f.probeHint
	}
	if len(f.Workers) == len(t.Workers) {
		f.Workers = nil
	}
	return f
}

// judge weighs a cluster's resources against each other.
type judge struct {
	*cluster
	parts     [kinds][]part
	slowPeers []*host // one host, the two ends of a path, or none
}

// need returns the seconds that a kind had to work in all. A pass lasts until its slowest part is done.
func (j judge) need(k kind) (seconds float64) {
	if k.spansPasses() {
		return most(j.parts[k], part.total)
	}
	for pass := range j.passes {
		seconds += most(j.parts[k], func(p part) float64 { return p.need[pass] })
	}
	return seconds
}

// load returns how near its limit the busiest part of a kind was in a pass.
func (j judge) load(k kind, pass int) float64 {
	load := most(j.parts[k], func(p part) float64 { return p.need[pass] }) / j.passes[pass].seconds
	switch {
	case !k.spansPasses():
		return load
	case pass < len(j.passes)-1:
		return 0
	}
	return max(load, j.need(k)/j.seconds())
}

// holder returns what held a pass, or false if nothing was near its limit. Lack of CPU time comes first, because it
// slows the probe too, and makes every wait look long.
func (j judge) holder(pass int) (kind, bool) {
	probed := []kind{disks, links, paths, transports}
	storeIsProbed := ClusterLimits(j.Workers).StoreGet > 0
	if storeIsProbed {
		probed = append(probed, stores)
	}
	hardware := slices.MaxFunc(probed, func(a, b kind) int {
		return cmp.Compare(j.load(a, pass), j.load(b, pass))
	})
	// Waits for peers say nothing of a link whose rate is known, unless they single some out.
	waitsTell := len(j.slowPeers) > 0 || ClusterLimits(j.Workers).TCP == 0
	for _, c := range []struct {
		kind  kind
		least float64
	}{
		{quotas, saturated}, {pauses, pausedShare}, {cores, saturated}, {threads, saturated}, {hardware, saturated},
		{crowding, saturated}, {quotas, nearLimit}, {hardware, nearLimit}, {cores, nearLimit}, {threads, nearLimit},
		{fetches, nearLimit}, {stores, nearLimit},
	} {
		if j.load(c.kind, pass) >= c.least && (c.kind != fetches || waitsTell) {
			return c.kind, true
		}
	}
	return 0, false
}

// find books each pass to what held it, and explains the busiest of the kinds that have much of the time.
func (j judge) find() Finding {
	var held [kinds]float64
	for pass, p := range j.passes {
		k, ok := j.holder(pass)
		switch {
		case !ok || p.phase == resultfile.Sample:
		case k.spansPasses() && k != fetches && j.need(k) >= max(nearLimit*j.seconds(), j.need(disks)) &&
			!j.storeNeedsMore(k):
			held = [kinds]float64{}
			held[k] = j.seconds()
		default:
			held[k] += p.seconds
		}
	}
	top := kind(slices.Index(held[:], slices.Max(held[:])))
	for k := range kinds {
		if held[k] >= heldShare*j.Seconds && j.need(k) > j.need(top) {
			top = k
		}
	}
	if unexplained := j.Seconds - vec.Sum(held[:]); unexplained >= j.Seconds/2 || j.Seconds < tinyJob {
		return j.explainLoss()
	}
	if f, ok := j.explainMemory(top); ok {
		return f
	}
	return j.explain(top, min(held[top]/j.Seconds, 1))
}

// storeNeedsMore reports whether a probed store had to work longer than a kind.
func (j judge) storeNeedsMore(k kind) bool {
	return ClusterLimits(j.Workers).StoreGet > 0 && j.need(stores) > j.need(k)
}

// culprits returns the parts of a kind that needed far longer than is usual, the slowest first.
func (j judge) culprits(k kind) []part {
	const nearlyAsSlow = 0.85
	least := max(standsOut*j.usualNeed(k), nearlyAsSlow*most(j.parts[k], part.total))
	slow := filter(j.parts[k], func(p part) bool { return p.total() >= least && p.total() > 0 })
	slices.SortStableFunc(slow, func(a, b part) int { return cmp.Compare(b.total(), a.total()) })
	return slow
}

func (j judge) usualNeed(k kind) float64 {
	if k == paths { // only slow ones are parts
		return 0
	}
	return usual(j.parts[k], part.total)
}

// gain returns the share of the job's time that would be saved if a kind needed only so many seconds.
func (j judge) gain(k kind, seconds float64) float64 {
	for _, other := range []kind{disks, links, paths, stores, cores, quotas} {
		sameCores := k.isCPU() && other.isCPU() && k != quotas
		if other != k && !sameCores {
			seconds = max(seconds, j.need(other))
		}
	}
	return (j.need(k) - seconds) / j.Seconds
}

// gainIfEven returns the share that would be saved if all parts of each kind had as much to do.
func (j judge) gainIfEven(k kind) float64 {
	var even float64
	for _, other := range []kind{k, disks, links, cores, quotas} {
		even = max(even, over(sum(j.parts[other], part.total), float64(len(j.parts[other]))))
	}
	return (j.need(k) - even) / j.Seconds
}

func (k kind) isCPU() bool { return k == quotas || k == cores || k == crowding || k == threads }

func (j judge) records(p part, records func(resultfile.Worker) int64) float64 {
	return sum(p.workers, func(i int) float64 { return float64(records(j.Workers[i])) })
}

// isUneven reports whether a part took long because its workers had more records than those of the others.
func (j judge) isUneven(k kind, p part, records func(resultfile.Worker) int64) bool {
	more := j.records(p, records) / max(usual(j.parts[k], func(p part) float64 { return j.records(p, records) }), 1)
	// Whichever explains more of the difference: more records, or fewer in a second.
	return !j.Settings.Shared && k != paths && k != pauses && more >= unevenFactor &&
		more*more >= over(p.total(), j.usualNeed(k))
}

// pace returns a part's bytes per second, or for a CPU its records.
func (j judge) pace(k kind, p part) float64 {
	if k.isCPU() {
		return over(j.records(p, recordsIn)+j.records(p, recordsOut), p.total())
	}
	return over(p.work, p.total())
}

// goodPace returns that of the better parts with like work. A disk that is only read is no measure for one
// that is written.
func (j judge) goodPace(k kind, p part) float64 {
	const alike = 0.4
	like := filter(j.parts[k], func(other part) bool { return math.Abs(other.reading-p.reading) <= alike })
	return Sample(like, func(p part) float64 { return j.pace(k, p) }).Quantile(0.75)
}

// isSlow reports whether a part is slow for its work, as one that merely has more is not.
func (j judge) isSlow(k kind, p part) bool {
	const lessPace = 1.15
	switch {
	case k == paths || k == pauses || k == quotas || k == transports:
		return true
	case k.isCPU() && slices.ContainsFunc(p.workers, func(i int) bool { return j.Workers[i].Restarts > 0 }):
		return false
	}
	return lessPace*j.pace(k, p) <= j.goodPace(k, p)
}

// findSlowPeers looks at how fast each host fetched from each other. If the slow ones among those that took
// long all touch one host, that is slow, and if they all lie between two, the path is.
func (j judge) findSlowPeers() []*host {
	type flow struct {
		ends          [2]*host
		rate, seconds float64
	}
	if len(j.hosts) < 3 || !j.hasLink() || j.Workers[0].Peers == nil {
		return nil
	}
	var flows []flow
	for _, to := range j.hosts {
		for _, from := range j.hosts {
			if bytes, seconds := j.received(to, from); from != to && bytes > 0 && seconds > 0 {
				flows = append(flows, flow{[2]*host{from, to}, bytes / seconds, seconds})
			}
		}
	}
	const slowFactor = 1.5
	good := Sample(flows, func(f flow) float64 { return f.rate }).Quantile(0.75)
	longest := most(flows, func(f flow) float64 { return f.seconds })
	slow := filter(flows, func(f flow) bool { return slowFactor*f.rate <= good && f.seconds >= nearLimit*longest })
	if len(slow) == 0 {
		return nil
	}
	return filter(slow[0].ends[:], func(h *host) bool {
		return !slices.ContainsFunc(slow, func(f flow) bool { return !slices.Contains(f.ends[:], h) })
	})
}
