package acceptance

import (
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// The rules in this file find the parts that are slow only under the load of the trials.

// findSlowedDisks names the disks that lagged behind their peers, or behind their own first trial. A disk counts if it
// lagged in two trials in a row, in a quarter of the trials, or by very much in one.
func (j *judge) findSlowedDisks(trials []*resultfile.Trial) {
	const veryLow = 0.45
	type disk struct{ host, path string }
	lagged := map[disk][]int{}
	for i, paces := range hardware.Paces(trials) {
		for _, p := range paces {
			n, d, share := p.Node, disk{p.Node.Name, p.Drive.Path}, p.Share()
			isNamed := j.has(n, d.path, resultfile.SlowDisk, resultfile.MissingDisk, resultfile.Drift) ||
				j.has(n, anyDevice, resultfile.SlowCPU)
			if share >= collapsedShare || isNamed {
				continue
			}
			lagged[d] = append(lagged[d], i)
			isOften := len(lagged[d]) >= max(len(trials)/4, 2)
			if slices.Contains(lagged[d], i-1) || isOften || p.OfPeers < veryLow {
				f := onDisk(resultfile.Drift, n, d.path)
				f.Expected = p.Drive.Rates.DiskRead
				f.Measured = share * f.Expected
				f.Reason += fmt.Sprintf("in trial %d it worked at %s of its pace, which was in order before",
					i+1, doc.Percent(share))
				j.add(f)
			}
		}
	}
}

// findSlowedTrials looks at the trials of a burn-in that took far longer than its start. The start is the fastest of
// the first few, since a part that fails when it is warm may do so in the second trial.
func (j *judge) findSlowedTrials(trials []*resultfile.Trial) {
	const firstFew, longer, farLonger = 3, 1.25, 1.5
	if len(trials) < firstFew || trials[0].BurnIn <= 0 {
		return
	}
	seconds := func(t *resultfile.Trial) float64 { return t.Seconds }
	start := calc.Sample(trials[:firstFew], seconds).Xs[0]
	for i, t := range trials[1:] {
		found := t.Judged()
		if found.Cause != resultfile.CauseLink || len(found.Workers) == 0 ||
			found.Summary() != trials[i].Judged().Summary() || min(t.Seconds, trials[i].Seconds) < longer*start {
			continue
		}
		hosts := hostsOf(t, found.Workers...)
		if !slices.ContainsFunc(j.probed.Nodes, func(n *hardware.Node) bool {
			return slices.Contains(hosts, n.Name) && j.hasSlowFlows(n)
		}) {
			j.add(resultfile.Finding{
				Kind: resultfile.Drift, Hosts: hosts, Device: found.Device,
				Reason: fmt.Sprintf("trials %d and %d were held back by %s", i+1, i+2, found.Reason),
			})
		}
	}
	last := trials[len(trials)-max(len(trials)/3, 2):]
	if end := calc.Usual(last, seconds); !j.hasAny(resultfile.Drift) && end >= farLonger*start &&
		hardware.Disturbance(last...) < hardware.Disturbed {
		rate := float64(trials[0].Bytes)
		j.add(resultfile.Finding{
			Kind: resultfile.Drift, Measured: calc.Ratio(rate, end), Expected: calc.Ratio(rate, start),
			Reason: fmt.Sprintf("the last %d trials took %s each, where a trial took %s at the start; "+
				"the last was held back by %s", len(last), doc.Duration(end), doc.Duration(start),
				last[len(last)-1].Judged().Reason),
		})
	}
}

// findLossUnderLoad names the hosts that lost far more of the shuffle's packets than their peers did. A worn cable
// loses large packets, and may let all the small ones of the idle test through.
func (j *judge) findLossUnderLoad(trials []*resultfile.Trial) {
	const packetSize, leastLost, leastShare, timesUsual = 1400, 1000, 0.02, 10
	// Behind an uplink, or beside a slow host, some flows lose packets to a queue that is full.
	if j.hasAny(networkKinds...) || j.hasAny(resultfile.SlowCPU) || len(j.network.Uplinks) > 0 {
		return
	}
	lost, sent := map[string]float64{}, map[string]float64{}
	for _, t := range trials {
		for _, w := range t.Workers {
			lost[w.Host.Label()] += float64(w.LostPackets)
			sent[w.Host.Label()] += float64(w.WireOutBytes) / packetSize
		}
	}
	shareOf := func(n *hardware.Node) float64 { return calc.Ratio(lost[n.Name], sent[n.Name]) }
	usual := calc.Usual(j.probed.Nodes, shareOf)
	for _, n := range j.probed.Nodes {
		if share := shareOf(n); lost[n.Name] >= leastLost && share >= max(leastShare, timesUsual*usual) {
			f := onLink(resultfile.PacketLoss, n, n.Interface)
			f.Direction = resultfile.Sending
			f.Measured = share
			f.Expected = usual
			f.Reason += fmt.Sprintf("%s of the packets from it were lost during the sort; check its cables and ports",
				doc.Percent(share))
			j.add(f)
		}
	}
}

// findLinkErrors names the links whose own cards have counted faults between the two probes.
func (j *judge) findLinkErrors(closing *hardware.Cluster) {
	// Ethernet allows one bit in 10^12 to be wrong. This is about a hundred times as many.
	const leastErrors, bytesPerError = 10, 1e9
	after := map[string]resultfile.LinkErrors{}
	for _, n := range closing.Nodes {
		after[n.Name] = n.Limits.LinkErrors
	}
	received := map[string]float64{}
	for _, t := range j.file.Trials {
		for _, w := range t.Workers {
			received[w.Host.Label()] += float64(w.WireInBytes)
		}
	}
	for _, n := range j.probed.Nodes {
		damaged := after[n.Name].DamagedFrames - n.Limits.LinkErrors.DamagedFrames
		f := onLink(resultfile.PacketLoss, n, n.Interface)
		switch changes := after[n.Name].CarrierChanges - n.Limits.LinkErrors.CarrierChanges; {
		case changes > 0:
			f.Reason += "its link went down during the test"
		case damaged >= leastErrors && float64(damaged)*bytesPerError > received[n.Name]:
			f.Direction = resultfile.Receiving
			f.Reason += fmt.Sprintf("%d frames arrived damaged during the test", damaged)
		default:
			continue
		}
		f.Reason += "; check its cables and ports"
		j.add(f)
	}
}
