package acceptance

import (
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// The rules in this file catch the networks that a comparison of each link with the median would pass.

// farUnderShare is so low a share of a rate that neither noise nor a busy host explains it.
const farUnderShare = 0.3

// findUnlikeLinks names the links that are far above the median, which they are if most of the others are slow.
func (j *judge) findUnlikeLinks() {
	network := j.network
	isOfNetwork := func(f resultfile.Finding) bool { return slices.Contains(networkKinds, f.Kind) }
	if j.probed.Limits.NoLink || j.probed.Limits.LinkCPUBound || len(network.Uplinks) > 0 ||
		slices.ContainsFunc(j.Findings, isOfNetwork) {
		return
	}
	var fast, others []*hardware.Node
	var rates []float64
	for host, link := range network.Links {
		if rate := max(link.Send, link.Receive); rate > fastFactor*network.Usual {
			fast = append(fast, network.Nodes[host])
			rates = append(rates, rate)
		} else {
			others = append(others, network.Nodes[host])
		}
	}
	if len(fast) == 0 {
		return
	}
	f := resultfile.Finding{
		Kind: resultfile.UnlikeHost, Hosts: hardware.NamesOf(fast...), Measured: calc.UsualRate(rates),
		Expected: network.Usual,
	}
	f.Reason = fmt.Sprintf("%s: their links carry %s, where %s is usual; check the links of %s",
		hardware.FoldNames(fast...), rateText(f.Measured), rateText(f.Expected), hardware.FoldNames(others...))
	j.add(f)
}

// findSlowAllToAll looks for a network whose paths are each in order, and which collapses when all are used at once.
func (j *judge) findSlowAllToAll() {
	network := j.network
	even := usualRate(network.Nodes, func(n *hardware.Node) float64 { return n.Limits.TCPEven })
	if len(j.Findings) > 0 || len(network.Uplinks) > 0 || j.probed.Limits.NoLink || j.probed.Limits.LinkCPUBound ||
		even == 0 || even >= farUnderShare*network.Usual {
		return
	}
	j.add(resultfile.Finding{
		Kind: resultfile.SlowUplink, Measured: even, Expected: network.Usual,
		Reason: fmt.Sprintf("when all hosts send to all, each receives %s, where its link manages "+
			"%s; check the switches", rateText(even), rateText(network.Usual)),
	})
}

// checkLinksWereMeasured keeps a very slow link from passing because something else may have held it back.
func (j *judge) checkLinksWereMeasured() {
	network := j.network
	var doubtful []*hardware.Node
	for host, link := range network.Links {
		n, rate := network.Nodes[host], min(link.Send, link.Receive)
		if rate > 0 && rate < farUnderShare*network.Usual && len(j.Findings) == 0 {
			doubtful = append(doubtful, n)
		}
		if stated := n.PhysicalSpeed / 8; rate > 0 && network.Usual < farUnderShare*float64(stated) {
			j.warn("the links carry %s, and state %s; give the promised rate with --require",
				doc.Bits(8*network.Usual), doc.Bits(float64(n.PhysicalSpeed)))
		}
	}
	if len(doubtful) > 0 {
		j.Errors = append(j.Errors, fmt.Sprintf("the links of %s were far slower than the others, perhaps for lack of "+
			"CPU time; test them again while they are idle", hardware.FoldNames(doubtful...)))
	}
}
