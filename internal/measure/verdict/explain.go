package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// finding is a verdict in the making.
type finding struct {
	resultfile.Verdict
	// probeHint says what a probe could add to the reason.
	probeHint string
}

// newFinding returns a finding that names no culprit. The advice is dropped if following it would gain too little.
func newFinding(cause resultfile.Cause, reason string, gain float64, advice string) finding {
	if gain < worthwhile {
		advice = ""
	}
	return finding{Verdict: resultfile.Verdict{Cause: cause, Reason: reason, Advice: advice}}
}

// at names some parts as the culprits. The finding names a device only if all the parts have the same one.
func (f finding) at(parts []hardware.Part) finding {
	f.Workers = workersOf(parts)
	differs := func(p hardware.Part) bool { return p.Device != parts[0].Device }
	if len(parts) > 0 && !slices.ContainsFunc(parts, differs) {
		f.Device = parts[0].Device
	}
	return f
}

func workersOf(parts []hardware.Part) (workers []int) {
	for _, p := range parts {
		workers = append(workers, p.Workers...)
	}
	slices.Sort(workers)
	return slices.Compact(workers)
}

// partName puts a disk or a link into words.
func partName(r hardware.Resource, p hardware.Part) string {
	if r == hardware.Disks {
		return hardware.DiskName(p.Device)
	}
	return "the link " + p.Device
}

func rateText(bytesPerSecond float64) string { return cmp.Or(doc.MB(bytesPerSecond), "0") + " MB/s" }

// share says how much of the job's time some seconds are.
func (j judge) share(seconds float64) string { return doc.Percent(min(seconds/j.Seconds, 1)) }

// explain says how a resource limited the job, which it did for a share of the time.
func (j judge) explain(r hardware.Resource, limited float64) finding {
	culprits := j.culprits(r)
	if r == hardware.Fetches {
		// All workers wait for a peer that has more input to read.
		if f, ok := j.explainUneven(hardware.Disks, j.culprits(hardware.Disks)); ok {
			return f
		}
		return j.explainFetches()
	}
	if r == hardware.Uplinks {
		return j.explainUplink()
	}
	if f, ok := j.explainForeign(r, culprits); ok {
		return f
	}
	if f, ok := j.explainUneven(r, culprits); ok {
		return f
	}
	switch {
	case len(culprits) == 0 || r == hardware.Stores:
	case j.isSlow(r, culprits[0]):
		// A part that only had more to do, such as the writes that a slow disk left to it, needs no fixing.
		culprits = calc.Filter(culprits, func(p hardware.Part) bool { return j.isSlow(r, p) })
	case r != hardware.Disks:
		return j.explainBusier(r, culprits)
	}
	switch r {
	case hardware.Disks:
		return j.explainDisks(culprits)
	case hardware.Links, hardware.Paths:
		return j.explainLinks(r, culprits)
	case hardware.Stores:
		return j.explainStore(culprits)
	case hardware.Transports:
		return j.explainTransport()
	case hardware.Pauses:
		stopped := j.longest(r)
		reason := fmt.Sprintf("other programs: dsort%s was kept from running for %s of the time",
			j.On(workersOf(culprits)), j.share(stopped))
		const advice = "stop what pauses or starves it"
		return newFinding(resultfile.CauseOthers, reason, stopped/j.Seconds, advice).at(culprits)
	}
	return j.explainCPU(r, culprits, limited)
}

// explainForeign finds other programs behind the load on a resource.
func (j judge) explainForeign(r hardware.Resource, culprits []hardware.Part) (finding, bool) {
	suspects := culprits
	if len(suspects) == 0 {
		least := nearLimit * j.longest(r)
		suspects = calc.Filter(j.parts[r], func(p hardware.Part) bool { return p.Total() >= least })
	}
	loaded := calc.Filter(suspects, func(p hardware.Part) bool {
		return p.Foreign >= foreignShare || r == hardware.Crowding
	})
	if len(loaded) == 0 || len(culprits) == 0 && 2*len(loaded) < len(suspects) {
		return finding{}, false
	}
	first := loaded[0]
	what := "CPU time"
	if !r.IsCPU() {
		what = "bytes of " + partName(r, first)
	}
	reason := fmt.Sprintf("other programs, which had %s of the %s%s", doc.Percent(first.Foreign), what,
		j.On(workersOf(loaded)))
	gain := first.Foreign * first.Total() / j.Seconds
	if !r.IsCPU() {
		gain = j.gain(r, (1-first.Foreign)*first.Total())
	}
	if gain < worthwhile/2 && r != hardware.Crowding { // the job would be about as slow without them
		return finding{}, false
	}
	return newFinding(resultfile.CauseOthers, reason, gain, "stop them").at(loaded), true
}

// explainUneven finds more records behind the load on the slowest culprit.
func (j judge) explainUneven(r hardware.Resource, culprits []hardware.Part) (finding, bool) {
	if len(culprits) == 0 {
		return finding{}, false
	}
	first := culprits[0]
	workers := workersOf(culprits)
	times := func(records func(workers []int) float64) string {
		even := calc.Sample(j.parts[r], func(p hardware.Part) float64 { return records(p.Workers) }).Mean()
		return doc.Number(records(first.Workers) / even)
	}
	var f finding
	switch {
	case j.isUneven(r, first, j.RecordsIn):
		reason := fmt.Sprintf("uneven input: %s had %s times an even share", j.Names(workers), times(j.RecordsIn))
		f = newFinding(resultfile.CauseUneven, reason, j.gainIfEven(r),
			"spread the files and the workers evenly, or use shared storage with --input")
	case j.isUneven(r, first, j.RecordsOut):
		reason := fmt.Sprintf("uneven keys: %s got %s times an even share", j.Names(workers), times(j.RecordsOut))
		f = newFinding(resultfile.CauseUneven, reason, 0, "")
	default:
		return finding{}, false
	}
	f.Workers = workers
	return f, true
}

// explainBusier is for parts that took longest without being slow for their work.
func (j judge) explainBusier(r hardware.Resource, culprits []hardware.Part) finding {
	first := culprits[0]
	cause, what := resultfile.CauseCPU, "the CPU"
	switch r {
	case hardware.Disks:
		cause = resultfile.CauseDisk
		what = partName(r, first)
	case hardware.Links:
		cause = resultfile.CauseLink
		what = partName(r, first)
	}
	reason := fmt.Sprintf("%s%s, which had the most to do and was at its limit for %s of the time",
		what, j.On(workersOf(culprits)), j.share(first.Total()))
	if j.wasRestarted(first) {
		reason += ", since a worker there was restarted"
	}
	return newFinding(cause, reason, 0, "").at(culprits)
}

func (j judge) explainDisks(culprits []hardware.Part) finding {
	const disks = hardware.Disks
	const spreadFiles = "spread the input, the output and --tmp over all the disks"
	busiest := slices.MaxFunc(j.parts[disks], byTotal)
	own := j.NodeOf[busiest.Workers[0]]
	// Writes go to the disk that is free, so a slow disk can leave its sibling with the most to do.
	slowSiblings := calc.Filter(j.parts[disks], func(p hardware.Part) bool {
		return j.NodeOf[p.Workers[0]] == own && p.Total() >= nearLimit*busiest.Total() && j.isSlow(disks, p)
	})
	if len(culprits) > 0 && len(slowSiblings) > 0 && !j.isSlow(disks, busiest) {
		culprits = slowSiblings
		busiest = slowSiblings[0]
	}
	// An even share is taken over all the node's disks, since a disk that got no bytes is not among the parts.
	siblings := own.Disks()
	allWork := calc.Sum(siblings, func(d *hardware.Drive) float64 { return j.DiskPart(own, d).Work })
	evenWork := allWork / float64(len(siblings))
	switch {
	case busiest.Work >= hardware.StandsOut*hardware.StandsOut*evenWork:
		if len(culprits) == 0 {
			culprits = calc.Filter(j.parts[disks], func(p hardware.Part) bool {
				return hardware.StandsOut*p.Total() >= busiest.Total()
			})
		}
		reason := fmt.Sprintf("%s%s, which had %s of the bytes of %d disks and was at its limit for %s of the time",
			hardware.DiskName(busiest.Device), j.On(workersOf(culprits)),
			doc.Percent(busiest.Work/allWork), len(siblings), j.share(busiest.Total()))
		return newFinding(resultfile.CauseDisk, reason, j.gain(disks, j.need(disks)*evenWork/busiest.Work),
			spreadFiles).at(culprits)
	case len(culprits) > 0 && !j.isSlow(disks, busiest):
		return j.explainBusier(disks, culprits)
	case len(culprits) > 0:
		what := hardware.DiskName(busiest.Device)
		advice := "fix or replace it"
		if len(culprits) > 1 {
			advice = "fix or replace them"
		}
		if (finding{}).at(culprits).Device == "" && busiest.Device != "" {
			what = "the disks"
		}
		reason := fmt.Sprintf("%s%s, at %s where the others manage %s",
			what, j.On(workersOf(culprits)), rateText(j.pace(disks, busiest)), rateText(j.goodPace(disks, busiest)))
		return newFinding(resultfile.CauseDisk, reason, j.gain(disks, j.usualNeed(disks)), advice).at(culprits)
	}
	reason := "the disks, which were at their limit for " + j.share(j.need(disks)) + " of the time"
	if !busiest.Drive.IsProbed() || busiest.Drive.Underrated {
		reason = "the disks, which kept dsort waiting for " + j.share(j.need(disks)) + " of the time"
	}
	return newFinding(resultfile.CauseDisk, reason, j.gain(disks, 0), "faster disks, or more of them, would help")
}

func (j judge) explainLinks(r hardware.Resource, culprits []hardware.Part) finding {
	if len(culprits) == 0 {
		reason := "the links, which were at their limit for " + j.share(j.need(r)) + " of the time"
		return newFinding(resultfile.CauseLink, reason, j.gain(r, 0),
			"a faster network, or a second --network, would help")
	}
	first := culprits[0]
	rate := func(p hardware.Part) float64 { return j.pace(r, p) }
	others := rateText(calc.Sample(j.parts[hardware.Links], rate).Quantile(0.75))
	if len(j.parts[hardware.Links]) == 0 { // the probe has underrated them all
		others = "at least " + rateText(j.Limits.Link()/float64(len(j.Nodes)))
	}
	reason := fmt.Sprintf("the link %s%s, at %s where the others manage %s",
		first.Device, j.On(workersOf(culprits)), rateText(rate(first)), others)
	if r == hardware.Paths {
		reason = fmt.Sprintf("the path between %s, at %s where links manage %s",
			j.Names(workersOf(culprits)), rateText(j.WireRatio()*rate(first)), others)
	}
	return newFinding(resultfile.CauseLink, reason, j.gain(r, j.usualNeed(r)), linkAdvice).at(culprits)
}

func (j judge) explainUplink() finding {
	const uplinks = hardware.Uplinks
	parts := j.parts[uplinks]
	busiest := slices.IndexFunc(parts, func(p hardware.Part) bool { return p.Total() == j.longest(uplinks) })
	reason := fmt.Sprintf("an uplink: %s, which was at its limit for %s of the time",
		j.DescribeRack(j.Racks()[busiest]), j.share(j.need(uplinks)))
	return newFinding(resultfile.CauseLink, reason, j.gain(uplinks, 0), "a faster uplink would help").
		at(parts[busiest:][:1])
}

const linkAdvice = "check its cables, ports and settings"

// explainFetches has only waits to go by, so it promises no gain.
func (j judge) explainFetches() finding {
	var slow []hardware.Part
	for _, h := range j.slowPeers {
		slow = append(slow, hardware.Part{Workers: h.Workers, Device: h.Interface})
	}
	reason := "the links, which"
	switch len(slow) {
	case 1:
		reason = fmt.Sprintf("the link %s on %s, which", slow[0].Device, j.Names(slow[0].Workers))
	case 2:
		reason = fmt.Sprintf("the path between %s, which", j.Names(workersOf(slow)))
	}
	reason += " kept dsort waiting for " + j.share(j.need(hardware.Fetches)) + " of the time"
	f := newFinding(resultfile.CauseLink, reason, 0, "").at(slow)
	if j.Limits.TCP == 0 {
		f.probeHint = "dsort probe tells whether that is the network's limit or the transport's"
	} else if !j.KnowsLinks() {
		f.Reason += "; their limit is unknown, as the probe fell short of it"
	}
	return f
}

func (j judge) explainStore(culprits []hardware.Part) finding {
	share := j.share(j.need(hardware.Stores))
	where := ""
	if len(culprits) > 0 {
		where = " as seen from " + j.Names(workersOf(culprits))
	}
	retried := ""
	if j.Store.Retries > 0 {
		retried = fmt.Sprintf(", with %d requests tried again", j.Store.Retries)
	}
	if !j.KnowsStore() {
		reason := fmt.Sprintf("the object store or the way to it%s, which kept dsort waiting for %s of the time%s",
			where, share, retried)
		f := newFinding(resultfile.CauseStore, reason, 0, "").at(culprits)
		if j.Limits.StoreGet <= 0 {
			f.probeHint = "dsort probe --store measures it"
		}
		return f
	}
	reason := fmt.Sprintf("the object store%s, which was at its probed rate for %s of the time%s", where, share,
		retried)
	return newFinding(resultfile.CauseStore, reason, j.gain(hardware.Stores, 0),
		"a faster store, or a faster way to it, would help").at(culprits)
}

func (j judge) explainTransport() finding {
	name := strings.ToUpper(j.Settings.Transport)
	rate := *j.Limits.Transport(j.Settings.Transport)
	reason := fmt.Sprintf("dsort's %s, which carries only %s of what the links can",
		name, doc.Percent(calc.Ratio(rate, j.Limits.Link())))
	if !j.HasLink() {
		reason = fmt.Sprintf("dsort's %s, which ran at its probed rate over loopback", name)
	}
	advice, better := hardware.LeaveQUIC, j.Limits.TLS
	if name != "QUIC" {
		advice = "on a trusted network, use --transport tcp"
		better = j.Limits.TCP
	}
	gain := j.gain(hardware.Transports, j.need(hardware.Transports)*rate/max(better, rate))
	return newFinding(resultfile.CauseTransport, reason, gain, advice)
}

// codecWaste returns the share of the job's time that the codec cost, less what it spared QUIC and the links.
func (j judge) codecWaste(limited float64) float64 {
	waste := j.CodecShare() - j.quicShare()*(1-j.WireRatio())
	return min(waste*limited, 1-calc.Ratio(j.need(hardware.Links), j.WireRatio())/j.Seconds)
}

func (j judge) explainCPU(r hardware.Resource, culprits []hardware.Part, limited float64) finding {
	busiest := slices.MaxFunc(j.parts[r], byTotal)
	quic := j.quicShare()
	where := j.On(workersOf(culprits))
	switch {
	case len(culprits) == 0 && j.codecWaste(limited) >= wastefulShare:
		reason := fmt.Sprintf("the codec, which took %s of the CPU time and saved %s of the bytes",
			doc.Percent(j.CodecShare()), doc.Percent(1-j.WireRatio()))
		return newFinding(resultfile.CauseCodec, reason, j.codecWaste(limited), "use --compress none")
	case r == hardware.Quotas:
		reason := fmt.Sprintf("the CPU quota of %s cores%s, which was spent for %s of the time",
			humanize.FtoaWithDigits(j.NodeOf[busiest.Workers[0]].Quota(), 2), where, j.share(busiest.Total()))
		var needAfter float64 // if all hosts have the quota
		if len(culprits) > 0 {
			needAfter = j.usualNeed(r)
		}
		return newFinding(resultfile.CauseCPU, reason, j.gain(r, needAfter), "raise it").at(culprits)
	case len(culprits) > 0:
		reason := fmt.Sprintf("the CPU%s, which needed %s times as long as the others",
			where, doc.Number(calc.Ratio(busiest.Total(), j.usualNeed(r))))
		return newFinding(resultfile.CauseCPU, reason, j.gain(r, j.usualNeed(r)),
			"check its cores, clock and --threads").at(culprits)
	case j.isQUICCostly():
		reason := "dsort's shuffle over QUIC, which took " + doc.Percent(quic) + " of the CPU time"
		gain := j.gain(r, j.need(r)*(1-quic*(1-hardware.TLSCost)))
		return newFinding(resultfile.CauseTransport, reason, gain, hardware.LeaveQUIC)
	case r == hardware.Threads && hardware.StandsOut*j.need(hardware.Cores) < j.need(hardware.Threads):
		reason := fmt.Sprintf("the CPU: the job's threads were busy for %s of the time, and its hosts' cores for %s",
			j.share(j.need(r)), j.share(j.need(hardware.Cores)))
		return newFinding(resultfile.CauseCPU, reason, j.gain(r, j.need(hardware.Cores)), "raise --threads")
	}
	return newFinding(resultfile.CauseCPU, "the CPU, whose cores were busy for "+j.share(j.need(r))+" of the time",
		j.gain(r, 0), "more cores, or more hosts, would help")
}

// explainLoss is for a job in which nothing was near its limit for long.
func (j judge) explainLoss() finding {
	working := j.PassSeconds() - j.Phase(resultfile.Sample).Seconds
	if working < j.Seconds/2 && len(j.Faults) > 0 {
		return newFinding(resultfile.CauseDsort, "the recovery from faults, and the work that they undid", 0, "")
	}
	if working < j.Seconds/2 || j.Seconds < 5*tinyJob {
		reason := "dsort's start-up and coordination, as the job is too small to show more"
		return newFinding(resultfile.CauseDsort, reason, 0, "")
	}
	reason := fmt.Sprintf("the time was lost in dsort or to other programs, as nothing was near its limit (%s)",
		j.loads())
	return newFinding(resultfile.CauseDsort, reason, 0, "")
}

// loads says how busy each resource was.
func (j judge) loads() string {
	var loads []string
	addLoad := func(name string, r hardware.Resource) {
		if len(j.parts[r]) > 0 {
			loads = append(loads, name+" "+j.share(j.need(r)))
		}
	}
	addLoad("disks", hardware.Disks)
	addLoad("links", hardware.Links)
	addLoad("store", hardware.Stores)
	addLoad("cores", hardware.Cores)
	return strings.Join(loads, ", ")
}
