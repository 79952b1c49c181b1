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

// hasSlowFlows reports whether a finding explains why all of a node's flows are slow.
func (j *judge) hasSlowFlows(n *hardware.Node) bool {
	return j.has(n, anyDevice, hostNetworkKinds...) || j.has(n, n.Interface, resultfile.Drift)
}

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
		j.findCrowdedDisks(closing)
		j.findLinkErrors(closing.probed)
	}
	for _, s := range j.file.Series() {
		trials := s.InOrder(j.file)
		j.findSlowedDisks(trials)
		j.findLossUnderLoad(trials)
		j.findSlowedTrials(trials)
	}
}

// addIfNew adds a finding of the closing probe as drift, unless the first probe has named a cause of it.
func (j *judge) addIfNew(f resultfile.Finding, closing *hardware.Cluster) {
	device, kinds := f.Device, []resultfile.FindingKind{f.Kind, resultfile.MissingDisk}
	switch {
	case f.Kind == resultfile.UnlikeHost || f.Kind == resultfile.MissingDisk:
		return // a disk has not become faster, nor fewer but by a fault that the trials report
	case f.Kind == resultfile.SlowUplink && j.isNamedFromItsOtherSide(f):
		return
	case f.Kind == resultfile.SlowUplink && f.Measured >= collapsedShare*f.Expected && j.least(Uplink) == 0:
		if !j.hasAny(networkKinds...) {
			j.warn("the last probe has too few rounds to be sure of this: %s", f.Reason)
		}
		return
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

// isNamedFromItsOtherSide reports whether a finding of the first probe has the same uplink, by the hosts beyond it.
func (j *judge) isNamedFromItsOtherSide(f resultfile.Finding) bool {
	return slices.ContainsFunc(j.Findings, func(first resultfile.Finding) bool {
		isInBoth := func(host string) bool { return slices.Contains(f.Hosts, host) }
		return first.Kind == resultfile.SlowUplink && len(first.Hosts)+len(f.Hosts) == len(j.network.Nodes) &&
			!slices.ContainsFunc(first.Hosts, isInBoth)
	})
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
			// Many drives write faster for as long as their cache lasts. If all do, a minimum decides.
			if len(slow) == 1 && slow[0].direction == resultfile.Writing && s.Write.Share() >= slowShare &&
				j.least("disk_write") > 0 {
				j.warn("disks write far more slowly after the sort, as drives do once their caches are full")
			} else if len(slow) > 0 {
				byDevice[path] = append(byDevice[path], withRates(onDisk(resultfile.Drift, n, path), against, slow...))
			}
		}
	}
	for _, n := range j.probed.Nodes {
		link, isKnown := j.laterLinks[n.Name]
		if !isKnown || j.hasSlowFlows(n) {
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

// findThrottledCPUs names the hosts whose cores or memory have lost much of their speed.
func (j *judge) findThrottledCPUs(closing *hardware.Cluster) {
	compute := func(l resultfile.Limits) float64 { return l.Compute }
	j.findSlowedKernels(closing, compute, collapsedShare, "its cores compute at %s of their speed; check their cooling")
	// Hosts that share a kernel also share the memory's rate, as their luck has it.
	if len(bestByKernel(closing.Nodes, compute)) == len(closing.Nodes) {
		j.findSlowedKernels(closing, func(l resultfile.Limits) float64 { return l.Memory }, farUnderShare,
			"it copies in memory at %s of its rate; check its memory modules")
	}
}

// findSlowedKernels names the hosts with a rate that is under a share of both their start and their peers. If the peers
// have slowed too, as when a room's cooling fails, the rate must be far under its start.
func (j *judge) findSlowedKernels(
	closing *hardware.Cluster, rateOf func(resultfile.Limits) float64, share float64, format string,
) {
	const allSlowedShare = 0.4
	before, after := bestByKernel(j.probed.Nodes, rateOf), bestByKernel(closing.Nodes, rateOf)
	peers := calc.UsualRate(slices.Collect(maps.Values(after)))
	var findings []resultfile.Finding
	for _, n := range closing.Nodes {
		rate, start := after[n.KernelID()], before[n.KernelID()]
		if rate > 0 && (rate < share*min(start, peers) || rate < min(share, allSlowedShare)*start) {
			findings = append(findings, resultfile.Finding{
				Kind: resultfile.Drift, Hosts: []string{n.Name}, Measured: rate, Expected: start,
				Reason: fmt.Sprintf("%s: after the sort "+format, n.Name, doc.Percent(rate/start)),
			})
		}
	}
	j.addAlike(findings)
}

// findCrowdedDisks names the disks that are in order alone, and far too slow beside the host's others in both probes.
func (j *judge) findCrowdedDisks(closing *judge) {
	type disk struct{ host, path string }
	crowded := func(s hardware.Standing) []shortfall {
		return under(farUnderShare, shortfall{resultfile.Reading, s.Drive.Rates.DiskRead, s.Together.DiskRead},
			shortfall{resultfile.Writing, s.Drive.Rates.DiskWrite, s.Together.DiskWrite})
	}
	later := map[disk]bool{}
	for _, s := range closing.standings() {
		later[disk{s.Node.Name, s.Drive.Path}] = len(crowded(s)) > 0
	}
	for _, s := range j.standings() {
		if slow := crowded(s); len(slow) > 0 && later[disk{s.Node.Name, s.Drive.Path}] &&
			!j.has(s.Node, anyDevice, resultfile.SlowDisk) {
			f := onDisk(resultfile.SlowDisk, s.Node, s.Drive.Path)
			f.Reason += "beside the host's other disks it "
			j.add(withRates(f, "its peers manage", slow...))
		}
	}
}
