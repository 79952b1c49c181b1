package acceptance

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/fabric"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

var (
	// hostNetworkKinds are the findings that make a host's flows slow, wherever the other end is.
	hostNetworkKinds = []resultfile.FindingKind{
		resultfile.PacketLoss, resultfile.SlowLink, resultfile.SlowPath, resultfile.WrongMTU,
	}
	// networkKinds adds the uplink, which slows only the flows that cross it.
	networkKinds = append([]resultfile.FindingKind{resultfile.SlowUplink}, hostNetworkKinds...)
)

func (j *judge) closingProbe() *hardware.Cluster { return hardware.Probed(j.file.Surveyed().After) }

// findDrift names what was in order at the start, and was not later: in the closing probe, or in the trials.
func (j *judge) findDrift() {
	if j.file.Surveyed().After != nil {
		closing := &judge{file: j.file, minimums: j.minimums, probed: j.closingProbe(), named: maps.Clone(j.named)}
		closing.findFaults()
		for _, f := range closing.Findings {
			j.addIfNew(f, closing.probed)
		}
		j.findCollapses(closing)
		j.findThrottledCPUs(closing.probed)
	}
	for _, s := range j.file.Series() {
		trials := s.InOrder(j.file)
		j.findSlowedDisks(trials)
		j.findSlowedTrials(trials)
	}
}

// addIfNew adds a finding of the closing probe as drift, unless the first probe has named a cause of it.
func (j *judge) addIfNew(f resultfile.Finding, closing *hardware.Cluster) {
	device, kinds := f.Device, []resultfile.FindingKind{f.Kind, resultfile.MissingDisk}
	switch {
	case f.Kind == resultfile.UnlikeHost || f.Kind == resultfile.MissingDisk:
		return // a disk has not become faster, nor fewer but by a fault that the trials report
	case f.Kind == resultfile.SlowUplink || f.Kind == resultfile.SlowPath:
		device = anyDevice
		kinds = networkKinds
	case slices.Contains(networkKinds, f.Kind):
		device = anyDevice
		kinds = hostNetworkKinds
	}
	if slices.ContainsFunc(closing.Nodes, func(n *hardware.Node) bool {
		return slices.Contains(f.Hosts, n.Name) && j.has(n, device, kinds...)
	}) {
		return
	}
	f.Kind = resultfile.Drift
	f.Reason += "; it was in order before the sort"
	j.add(f)
}

// findCollapses compares each disk and link with its own start, which also finds those that all slowed together.
func (j *judge) findCollapses(closing *judge) {
	const against = "before the sort it managed"
	before := map[string]*hardware.Node{}
	for _, n := range j.probed.Nodes {
		before[n.Name] = n
	}
	byDevice := map[string][]resultfile.Finding{}
	for _, s := range closing.standings() {
		n, path := before[s.Node.Name], s.Drive.Path
		if n == nil || j.has(n, path, resultfile.SlowDisk, resultfile.Drift) {
			continue
		}
		for _, d := range calc.Filter(n.Drives, func(d *hardware.Drive) bool { return d.Path == path }) {
			slow := under(collapsedShare, shortfall{resultfile.Reading, s.Read.Rate, d.Rates.DiskRead},
				shortfall{resultfile.Writing, s.Write.Rate, d.Rates.DiskWrite})
			if len(slow) > 0 {
				byDevice[path] = append(byDevice[path], withRates(onDisk(resultfile.Drift, n, path), against, slow...))
			}
		}
	}
	for _, n := range j.probed.Nodes {
		link, isKnown := j.laterLinks[n.Name]
		if !isKnown || j.has(n, anyDevice, hostNetworkKinds...) || j.has(n, n.Interface, resultfile.Drift) {
			continue
		}
		slow := under(collapsedShare, shortfall{resultfile.Sending, link.Send, n.Limits.TCPSend},
			shortfall{resultfile.Receiving, link.Receive, n.Limits.TCP})
		if len(slow) > 0 {
			f := withRates(onLink(resultfile.Drift, n, n.Interface), against, slow...)
			byDevice[n.Interface] = append(byDevice[n.Interface], f)
		}
	}
	for _, device := range slices.Sorted(maps.Keys(byDevice)) {
		j.addAlike(byDevice[device])
	}
}

// closingLinks finds judge.laterLinks. The closing probe measures few paths, so it shows a link only if some flow each
// way has stayed inside the host's rack.
func (j *judge) closingLinks() map[string]fabric.Link {
	racks := map[string]int{}
	for i, rack := range slices.Concat(j.probed.Racks(), j.closingProbe().Racks()) {
		for _, n := range rack.Nodes {
			racks[n.Name] = i + 1
		}
	}
	network := j.closingProbe().Network(nil)
	sent, received := map[fabric.Host]bool{}, map[fabric.Host]bool{}
	for _, p := range network.Paths {
		if racks[network.Nodes[p.From].Name] == racks[network.Nodes[p.To].Name] && !network.CrossesUplink(p.Path) {
			sent[p.From] = true
			received[p.To] = true
		}
	}
	links := map[string]fabric.Link{}
	for host, link := range network.Links {
		if sent[fabric.Host(host)] && received[fabric.Host(host)] && network.IsSure(host) {
			links[network.Nodes[host].Name] = link
		}
	}
	return links
}

// findThrottledCPUs names the hosts whose cores have lost much of their speed, against their start and their peers.
func (j *judge) findThrottledCPUs(closing *hardware.Cluster) {
	// Hosts under one kernel have the same processors, and differ only in their luck.
	before, after := map[string]float64{}, map[string]float64{}
	for _, n := range j.probed.Nodes {
		before[n.KernelID()] = max(before[n.KernelID()], n.Limits.Compute)
	}
	for _, n := range closing.Nodes {
		after[n.KernelID()] = max(after[n.KernelID()], n.Limits.Compute)
	}
	peers := calc.UsualRate(slices.Collect(maps.Values(after)))
	for _, n := range closing.Nodes {
		rate, expected := after[n.KernelID()], min(before[n.KernelID()], peers)
		if rate > 0 && rate < collapsedShare*expected {
			j.add(resultfile.Finding{
				Kind: resultfile.Drift, Hosts: []string{n.Name}, Measured: rate, Expected: expected,
				Reason: fmt.Sprintf("%s: after the sort its cores compute at %s of their speed; check their cooling",
					n.Name, doc.Percent(rate/expected)),
			})
		}
	}
}

// findSlowedDisks names the disks that were slow only under the load of the trials. A disk counts if it lagged in two
// trials in a row, or by very much in one: behind its peers, or behind its own first trial.
func (j *judge) findSlowedDisks(trials []*resultfile.Trial) {
	const veryLow = 0.4
	type disk struct{ host, path string }
	lagged := map[disk]bool{}
	for i, paces := range hardware.Paces(trials) {
		for _, p := range paces {
			n, d, share := p.Node, disk{p.Node.Name, p.Drive.Path}, p.Share()
			lags := share < collapsedShare
			isNamed := j.has(n, d.path, resultfile.SlowDisk, resultfile.MissingDisk, resultfile.Drift) ||
				j.has(n, anyDevice, resultfile.SlowCPU)
			if lags && (lagged[d] || p.OfPeers < veryLow) && !isNamed {
				f := onDisk(resultfile.Drift, n, d.path)
				f.Expected = p.Drive.Rates.DiskRead
				f.Measured = share * f.Expected
				f.Reason += fmt.Sprintf("in trial %d it worked at %s of its pace, which was in order before",
					i+1, doc.Percent(share))
				j.add(f)
			}
			lagged[d] = lags
		}
	}
}

// findSlowedTrials looks at trials that took far longer than the first ones, with no part to explain it so far.
func (j *judge) findSlowedTrials(trials []*resultfile.Trial) {
	const longer, farLonger, leastThird = 1.25, 1.5, 2
	if len(j.Findings) > 0 || len(trials) < 3 || trials[0].BurnIn <= 0 {
		return
	}
	seconds := func(t *resultfile.Trial) float64 { return t.Seconds }
	third := len(trials) / 3
	start := calc.Median(trials[:third], seconds)
	for i, t := range trials[1:] {
		found := t.Judged()
		if found.Cause != resultfile.CauseLink || len(found.Workers) == 0 ||
			found.Summary() != trials[i].Judged().Summary() || min(t.Seconds, trials[i].Seconds) < longer*start {
			continue
		}
		j.add(resultfile.Finding{
			Kind: resultfile.Drift, Hosts: hostsOf(t, found.Workers...), Device: found.Device,
			Reason: fmt.Sprintf("trials %d and %d were held back by %s", i+1, i+2, found.Reason),
		})
	}
	last := trials[len(trials)-third:]
	if end := calc.Median(last, seconds); len(j.Findings) == 0 && third >= leastThird && end >= farLonger*start &&
		hardware.Disturbance(last...) < hardware.Disturbed {
		rate := float64(trials[0].Bytes)
		j.add(resultfile.Finding{
			Kind: resultfile.Drift, Measured: calc.Ratio(rate, end), Expected: calc.Ratio(rate, start),
			Reason: fmt.Sprintf("the last third of the trials took %s each, where the first third took %s; "+
				"the last was held back by %s", doc.Duration(end), doc.Duration(start), last[third-1].Judged().Reason),
		})
	}
}
