package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// LeaveQUIC is the advice wherever QUIC is the limit.
const LeaveQUIC = "use --transport tls, or on a trusted network --transport tcp"

// finding returns a verdict without a place. The advice goes if it would gain too little.
func finding(cause resultfile.Cause, reason string, gain float64, advice string) Finding {
	if gain < worthwhile {
		advice = ""
	}
	return Finding{Verdict: resultfile.Verdict{Cause: cause}, Reason: reason, Advice: advice}
}

// at gives a finding the place of some parts. It has a device if all of them have the same.
func (f Finding) at(parts []part) Finding {
	f.Workers = workersOf(parts)
	if len(parts) > 0 && !slices.ContainsFunc(parts, func(p part) bool { return p.device != parts[0].device }) {
		f.Device = parts[0].device
	}
	return f
}

func workersOf(parts []part) (workers []int) {
	for _, p := range parts {
		workers = append(workers, p.workers...)
	}
	slices.Sort(workers)
	return slices.Compact(workers)
}

// names returns the hosts of some workers, or the workers themselves where they are not a whole host's.
func (c *cluster) names(workers []int) string {
	const most = 4
	var names []string
	for _, i := range workers {
		name, h := fmt.Sprintf("worker %d (%s)", i, c.Workers[i].Name), c.hostOf[i]
		isWhole := !slices.ContainsFunc(h.workers, func(w int) bool { return !slices.Contains(workers, w) })
		if isWhole && h.Name != "" {
			name = h.Name
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return english.WordSeries(doc.Few(names, most, "more"), "and")
}

// on says where some workers are, to follow the name of a thing.
func (c *cluster) on(workers []int) string {
	switch {
	case len(workers) > 0 && len(workers) < len(c.Workers):
		return " on " + c.names(workers)
	case len(c.hosts) > 1:
		return " on every host"
	}
	return ""
}

func diskName(path string) string {
	switch path {
	case "":
		return "the disk"
	case ".":
		return "the disk of the working directory"
	}
	return "the disk of " + path
}

func rateText(bytesPerSecond float64) string { return cmp.Or(doc.MB(bytesPerSecond), "0") + " MB/s" }

// share says how much of the job's time some seconds are.
func (j judge) share(seconds float64) string { return doc.Percent(min(seconds/j.Seconds, 1)) }

// explain says how a kind held the job, which it did for a share of the time.
func (j judge) explain(k kind, held float64) Finding {
	culprits := j.culprits(k)
	if k == fetches {
		// All wait for a peer that has more to read.
		if f, ok := j.explainUneven(disks, j.culprits(disks)); ok {
			return f
		}
		return j.explainFetches()
	}
	if f, ok := j.explainForeign(k, culprits); ok {
		return f
	}
	if f, ok := j.explainUneven(k, culprits); ok {
		return f
	}
	switch {
	case len(culprits) == 0 || k == stores:
	case j.isSlow(k, culprits[0]):
		// A part that only had more to do, such as the writes that a slow disk left to it, needs no mending.
		culprits = filter(culprits, func(p part) bool { return j.isSlow(k, p) })
	case k != disks:
		return j.explainBusier(k, culprits)
	}
	switch k {
	case disks:
		f := j.explainDisks(culprits)
		f.Reading = len(j.passes) > 1 &&
			2*j.load(disks, len(j.passes)-1)*j.passes[len(j.passes)-1].seconds < j.need(disks)
		return f
	case links, paths:
		return j.explainLinks(k, culprits)
	case stores:
		return j.explainStore(culprits)
	case transports:
		return j.explainTransport()
	case pauses:
		stopped := most(j.parts[k], part.total)
		reason := fmt.Sprintf("other programs: dsort%s was kept from running for %s of the time",
			j.on(workersOf(culprits)), j.share(stopped))
		return finding(resultfile.CauseOthers, reason, stopped/j.Seconds, "stop what pauses or starves it").at(culprits)
	}
	return j.explainCPU(k, culprits, held)
}

func (j judge) explainForeign(k kind, culprits []part) (Finding, bool) {
	suspects := culprits
	if len(suspects) == 0 {
		suspects = filter(j.parts[k], func(p part) bool { return p.total() >= nearLimit*most(j.parts[k], part.total) })
	}
	loaded := filter(suspects, func(p part) bool { return p.foreign >= foreignShare || k == crowding })
	if len(loaded) == 0 || len(culprits) == 0 && 2*len(loaded) < len(suspects) {
		return Finding{}, false
	}
	first := loaded[0]
	what := map[kind]string{
		disks: "bytes of " + diskName(first.device), links: "bytes of the link " + first.device, crowding: "CPU time",
	}[k]
	reason := fmt.Sprintf("other programs, which had %s of the %s%s", doc.Percent(first.foreign), what,
		j.on(workersOf(loaded)))
	gain := first.foreign * first.total() / j.Seconds
	if !k.isCPU() {
		gain = j.gain(k, (1-first.foreign)*first.total())
	}
	return finding(resultfile.CauseOthers, reason, gain, "stop them").at(loaded), true
}

func (j judge) explainUneven(k kind, culprits []part) (Finding, bool) {
	if len(culprits) == 0 {
		return Finding{}, false
	}
	first, place := culprits[0], workersOf(culprits)
	times := func(records func(resultfile.Worker) int64) string {
		even := Sample(j.parts[k], func(p part) float64 { return j.records(p, records) }).Mean()
		return doc.Number(j.records(first, records) / even)
	}
	var f Finding
	switch {
	case j.isUneven(k, first, recordsIn):
		reason := fmt.Sprintf("uneven input: %s had %s times an even share", j.names(place), times(recordsIn))
		f = finding(resultfile.CauseUneven, reason, j.gainIfEven(k),
			"spread the files and the workers evenly, or use shared storage with --input")
	case j.isUneven(k, first, recordsOut):
		reason := fmt.Sprintf("uneven keys: %s got %s times an even share", j.names(place), times(recordsOut))
		f = finding(resultfile.CauseUneven, reason, 0, "")
	default:
		return Finding{}, false
	}
	f.Workers = place
	return f, true
}

// explainBusier is for parts that took longest without being slow for their work.
func (j judge) explainBusier(k kind, culprits []part) Finding {
	first, cause, what := culprits[0], resultfile.CauseCPU, "the CPU"
	switch k {
	case disks:
		cause, what = resultfile.CauseDisk, diskName(first.device)
	case links:
		cause, what = resultfile.CauseLink, "the link "+first.device
	}
	reason := fmt.Sprintf("%s%s, which had the most to do and was at its limit for %s of the time",
		what, j.on(workersOf(culprits)), j.share(first.total()))
	if slices.ContainsFunc(first.workers, func(i int) bool { return j.Workers[i].Restarts > 0 }) {
		reason += ", since a worker there was restarted"
	}
	return finding(cause, reason, 0, "").at(culprits)
}

func (j judge) explainDisks(culprits []part) Finding {
	const spreadFiles = "spread the input, the output and --tmp over all the disks"
	busiest := slices.MaxFunc(j.parts[disks], func(a, b part) int { return cmp.Compare(a.total(), b.total()) })
	own := j.hostOf[busiest.workers[0]]
	// Writes go to the disk that is free, so a slow one can leave its sibling with the most to do.
	slowSiblings := filter(j.parts[disks], func(p part) bool {
		return j.hostOf[p.workers[0]] == own && p.total() >= nearLimit*busiest.total() && j.isSlow(disks, p)
	})
	if len(culprits) > 0 && len(slowSiblings) > 0 && !j.isSlow(disks, busiest) {
		culprits, busiest = slowSiblings, slowSiblings[0]
	}
	// A disk that got nothing is no part, and one that got little is hardly used.
	siblings := filter(own.disks, func(d *disk) bool { return !d.InMemory })
	evenWork := sum(siblings, func(d *disk) float64 { return j.diskPart(own, d).work }) / float64(len(siblings))
	switch {
	case busiest.work >= standsOut*standsOut*evenWork:
		if len(culprits) == 0 {
			culprits = filter(j.parts[disks], func(p part) bool { return standsOut*p.total() >= busiest.total() })
		}
		reason := fmt.Sprintf("%s%s, which had %s of the bytes of %d disks and was at its limit for %s of the time",
			diskName(busiest.device), j.on(workersOf(culprits)),
			doc.Percent(busiest.work/evenWork/float64(len(siblings))), len(siblings), j.share(busiest.total()))
		return finding(resultfile.CauseDisk, reason, j.gain(disks, j.need(disks)*evenWork/busiest.work),
			spreadFiles).at(culprits)
	case len(culprits) > 0 && !j.isSlow(disks, busiest):
		return j.explainBusier(disks, culprits)
	case len(culprits) > 0:
		what, advice := diskName(busiest.device), "mend or replace it"
		if len(culprits) > 1 {
			advice = "mend or replace them"
		}
		if (Finding{}).at(culprits).Device == "" && busiest.device != "" {
			what = "the disks"
		}
		reason := fmt.Sprintf("%s%s, at %s where the others manage %s",
			what, j.on(workersOf(culprits)), rateText(j.pace(disks, busiest)), rateText(j.goodPace(disks, busiest)))
		return finding(resultfile.CauseDisk, reason, j.gain(disks, j.usualNeed(disks)), advice).at(culprits)
	}
	reason := "the disks, which were at their limit for " + j.share(j.need(disks)) + " of the time"
	if !busiest.disk.isProbed() {
		reason = "the disks, which kept dsort waiting for " + j.share(j.need(disks)) + " of the time"
	}
	return finding(resultfile.CauseDisk, reason, j.gain(disks, 0), "faster disks, or more of them, would help")
}

func (j judge) explainLinks(k kind, culprits []part) Finding {
	if len(culprits) == 0 {
		reason := "the links, which were at their limit for " + j.share(j.need(k)) + " of the time"
		return finding(resultfile.CauseLink, reason, j.gain(k, 0),
			"a faster network, or a second --network, would help")
	}
	first, rate := culprits[0], func(p part) float64 { return over(p.work, p.total()) }
	others := rateText(Sample(j.parts[links], rate).Quantile(0.75))
	reason := fmt.Sprintf("the link %s%s, at %s where the others manage %s",
		first.device, j.on(workersOf(culprits)), rateText(rate(first)), others)
	if k == paths {
		reason = fmt.Sprintf("the path between %s, at %s where links manage %s",
			j.names(workersOf(culprits)), rateText(j.wireRatio()*rate(first)), others)
	}
	return finding(resultfile.CauseLink, reason, j.gain(k, j.usualNeed(k)), linkAdvice).at(culprits)
}

const linkAdvice = "check its cables, ports and settings"

// explainFetches has only waits to go by, so it promises no gain.
func (j judge) explainFetches() Finding {
	var slow []part
	for _, h := range j.slowPeers {
		slow = append(slow, part{workers: h.workers, device: h.Interface})
	}
	reason := "the links, which"
	switch len(slow) {
	case 1:
		reason = fmt.Sprintf("the link %s on %s, which", slow[0].device, j.names(slow[0].workers))
	case 2:
		reason = fmt.Sprintf("the path between %s, which", j.names(workersOf(slow)))
	}
	reason += " kept dsort waiting for " + j.share(j.need(fetches)) + " of the time"
	f := finding(resultfile.CauseLink, reason, 0, "").at(slow)
	if ClusterLimits(j.Workers).TCP == 0 {
		f.probeHint = "dsort probe tells whether that is the network's limit or the transport's"
	}
	return f
}

func (j judge) explainTransport() Finding {
	limits, name := ClusterLimits(j.Workers), strings.ToUpper(j.Settings.Transport)
	rate := *limits.Transport(j.Settings.Transport)
	reason := fmt.Sprintf("dsort's %s, which carries only %s of what the links can",
		name, doc.Percent(over(rate, limits.Link())))
	if !j.hasLink() {
		reason = fmt.Sprintf("dsort's %s, which ran at its probed rate over loopback", name)
	}
	advice, better := LeaveQUIC, limits.TLS
	if name != "QUIC" {
		advice, better = "on a trusted network, use --transport tcp", limits.TCP
	}
	return finding(resultfile.CauseTransport, reason, j.gain(transports, j.need(transports)*rate/max(better, rate)),
		advice)
}

// codecWaste returns the share of the job's time that the codec cost, less what it spared QUIC and the links.
func (j judge) codecWaste(held float64) float64 {
	waste := j.codecShare()
	if j.Settings.Transport == "quic" {
		waste -= (j.shuffleShare() - j.codecShare()) * (1 - j.wireRatio())
	}
	return min(waste*held, 1-over(j.need(links), j.wireRatio())/j.Seconds)
}

func (j judge) explainCPU(k kind, culprits []part, held float64) Finding {
	busiest := slices.MaxFunc(j.parts[k], func(a, b part) int { return cmp.Compare(a.total(), b.total()) })
	quic, h, where := j.shuffleShare()-j.codecShare(), j.hostOf[busiest.workers[0]], j.on(workersOf(culprits))
	switch {
	case len(culprits) == 0 && j.codecWaste(held) >= wastefulShare:
		reason := fmt.Sprintf("the codec, which took %s of the CPU time and saved %s of the bytes",
			doc.Percent(j.codecShare()), doc.Percent(1-j.wireRatio()))
		return finding(resultfile.CauseCodec, reason, j.codecWaste(held), "use --compress none")
	case k == quotas:
		reason := fmt.Sprintf("the CPU quota of %s cores%s, which was spent for %s of the time",
			humanize.FtoaWithDigits(h.quota(), 2), where, j.share(busiest.total()))
		return finding(resultfile.CauseCPU, reason, j.gain(k, j.usualNeed(k)*float64(min(len(culprits), 1))),
			"raise it").at(culprits)
	case len(culprits) > 0:
		reason := fmt.Sprintf("the CPU%s, which needed %s times as long as the others",
			where, doc.Number(over(busiest.total(), j.usualNeed(k))))
		return finding(resultfile.CauseCPU, reason, j.gain(k, j.usualNeed(k)),
			"check its cores, clock and --threads").at(culprits)
	case j.Settings.Transport == "quic" && quic >= costlyShare:
		const leftByTLS = 0.25
		reason := "dsort's shuffle over QUIC, which took " + doc.Percent(quic) + " of the CPU time"
		return finding(resultfile.CauseTransport, reason, j.gain(k, j.need(k)*(1-quic*(1-leftByTLS))), LeaveQUIC)
	case k == threads && standsOut*j.need(cores) < j.need(threads):
		reason := fmt.Sprintf("the CPU: the job's threads were busy for %s of the time, and its hosts' cores for %s",
			j.share(j.need(k)), j.share(j.need(cores)))
		return finding(resultfile.CauseCPU, reason, j.gain(k, j.need(cores)), "raise --threads")
	}
	return finding(resultfile.CauseCPU, "the CPU, whose cores were busy for "+j.share(j.need(k))+" of the time",
		j.gain(k, 0), "more cores, or more hosts, would help")
}

// explainLoss is for a job in which nothing was near its limit for long.
func (j judge) explainLoss() Finding {
	working := sum(j.passes, func(p pass) float64 { return p.seconds }) - j.Phase(resultfile.Sample).Seconds
	if working < j.Seconds/2 || j.Seconds < 5*tinyJob {
		reason := "dsort's start-up and coordination, as the job is too small to show more"
		return finding(resultfile.CauseDsort, reason, 0, "")
	}
	var loads []string
	for k, name := range []string{disks: "disks", links: "links", stores: "store", cores: "cores"} {
		if name != "" && len(j.parts[k]) > 0 {
			loads = append(loads, name+" "+j.share(j.need(kind(k))))
		}
	}
	reason := fmt.Sprintf("the time was lost in dsort or to other programs, as nothing was near its limit (%s)",
		strings.Join(loads, ", "))
	return finding(resultfile.CauseDsort, reason, 0, "")
}
