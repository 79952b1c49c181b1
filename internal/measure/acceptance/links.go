package acceptance

import (
	"fmt"
	"strings"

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
	if j.probed.Limits.NoLink || j.probed.Limits.LinkCPUBound || len(network.Uplinks) > 0 ||
		j.hasAny(networkKinds...) {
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

// mayHoldBackFlows reports whether something is known that slows the flows among all hosts.
func (j *judge) mayHoldBackFlows() bool {
	return j.hasAny(networkKinds...) || j.hasAny(resultfile.SlowCPU, resultfile.BlockedPort, resultfile.Drift) ||
		len(j.network.Uplinks) > 0 || j.probed.Limits.NoLink || j.probed.Limits.LinkCPUBound
}

// findSlowTransports names the hosts whose links are in order for plain TCP from one peer, and not for the shuffle.
func (j *judge) findSlowTransports() {
	const slowTransportShare = 0.2 // these rates are measured briefly, and scatter
	if j.mayHoldBackFlows() || !j.probed.HasLink() {
		return
	}
	for _, transport := range []string{"quic", "tls"} {
		rateOf := func(n *hardware.Node) float64 { return *n.Limits.Transport(transport) }
		usual := usualRate(j.probed.Nodes, rateOf)
		for _, n := range j.probed.Nodes {
			if rate := rateOf(n); rate > 0 && rate < slowTransportShare*usual {
				f := onLink(resultfile.SlowLink, n, n.Interface)
				f.Reason += "over " + strings.ToUpper(transport) + " from all hosts it "
				j.add(withRates(f, "its peers manage", shortfall{resultfile.Receiving, rate, usual}))
			}
		}
	}
}

// findSlowAllToAll looks for a network whose paths are each in order, and which collapses when all are used at once.
func (j *judge) findSlowAllToAll() {
	network := j.network
	even := usualRate(network.Nodes, func(n *hardware.Node) float64 { return n.Limits.TCPEven })
	if j.mayHoldBackFlows() || even == 0 || even >= farUnderShare*network.Usual {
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
	sure := 0
	for host := range network.Links {
		if network.IsSure(host) {
			sure++
		}
	}
	// Where the cores set the rates of most links, those scatter, and only a far lower one stands out.
	share := farUnderShare
	if 2*sure > len(network.Links) {
		share = slowShare
	}
	var doubtful []*hardware.Node
	for host, link := range network.Links {
		n, rate := network.Nodes[host], min(link.Send, link.Receive)
		if rate > 0 && rate < share*network.Usual && !j.hasSlowFlows(n) && !j.has(n, anyDevice, resultfile.SlowCPU) {
			doubtful = append(doubtful, n)
		}
		if stated := n.PhysicalSpeed / 8; rate > 0 && network.Usual < farUnderShare*float64(stated) {
			j.warn("the links carry %s, and state %s; give the promised rate with --require",
				doc.Bits(8*network.Usual), doc.Bits(float64(n.PhysicalSpeed)))
		}
	}
	if len(doubtful) > 0 {
		j.Errors = append(j.Errors, fmt.Sprintf("the links of %s were slower than the others, perhaps for lack of "+
			"CPU time; test them again while they are idle", hardware.FoldNames(doubtful...)))
	}
}
