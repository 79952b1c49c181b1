package acceptance

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/fabric"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// onLink starts a finding on a node's interface.
func onLink(kind resultfile.FindingKind, n *hardware.Node, device string) resultfile.Finding {
	f := resultfile.Finding{
		Kind: kind, Hosts: []string{n.Name}, Device: device, Reason: doc.Join(" ", n.Name, device) + ": ",
	}
	if n.Card.Model != "" && n.Card.Name == device {
		f.Parts = []resultfile.Part{n.Card}
	} else if n.Interface == device {
		f.Parts = n.Members
	}
	return f
}

func onPath(kind resultfile.FindingKind, from, to *hardware.Node, device string) resultfile.Finding {
	return resultfile.Finding{
		Kind: kind, Hosts: []string{from.Name, to.Name}, Device: device,
		Reason: fmt.Sprintf("from %s to %s: ", from.Name, to.Name),
	}
}

// findSlowLinks names a network's slow links, and returns their nodes.
func (j *judge) findSlowLinks(network hardware.Network) (nodes []*hardware.Node) {
	for host, link := range network.Links {
		var slow []shortfall
		if link.SlowSending {
			slow = append(slow, shortfall{resultfile.Sending, link.Send, network.Usual})
		}
		if link.SlowReceiving {
			slow = append(slow, shortfall{resultfile.Receiving, link.Receive, network.Usual})
		}
		if n := network.Nodes[host]; len(slow) > 0 {
			j.add(withRates(onLink(resultfile.SlowLink, n, network.Interfaces[host]), "its peers manage", slow...))
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// findSlowFlows names slow links, uplinks and paths.
func (j *judge) findSlowFlows() {
	// A host that loses packets has slow flows whatever its link can do. So has one with a slow link among several.
	impaired := calc.Filter(j.probed.Nodes, func(n *hardware.Node) bool {
		return j.has(n, anyDevice, resultfile.PacketLoss)
	})
	for _, network := range j.probed.EachNetwork(impaired) {
		impaired = append(impaired, j.findSlowLinks(network)...)
	}
	network := j.probed.Network(impaired)
	j.findSlowLinks(network)
	for _, u := range network.Uplinks {
		j.addUplink(network, u)
	}
	j.addSlowPaths(network)
	if len(network.Congested) > 0 && j.least(Uplink) == 0 {
		share := calc.Usual(network.Congested, func(p fabric.PathRate) float64 {
			return calc.Ratio(p.Rate, p.Expected)
		})
		j.add(resultfile.Finding{
			Kind: resultfile.SlowUplink, Hosts: hardware.NamesOf(network.Nodes...),
			Measured: share * network.Usual, Expected: network.Usual,
			Reason: fmt.Sprintf("%d of %d paths carry about %s of a link's rate when all hosts send, and all of it "+
				"alone; the hosts behind each uplink can be named only if a rack's names are in a row",
				len(network.Congested), len(network.Paths), doc.Percent(share)),
		})
	}
	if n := len(network.Unconfirmed); n > 0 {
		j.warn("%s slow once and not measured again; those that were measured again were mostly in order",
			english.Plural(n, "path was", "paths were"))
	}
	switch {
	case len(j.probed.Nodes) == 0:
	case !j.probed.HasLink():
		j.warn("the workers are on one host, so no link was measured")
	case j.probed.Limits.NoLink:
		j.warn("some pods share a node, so the links were not compared")
	case j.probed.Limits.LinkCPUBound:
		j.warn("the cores set the rate of some links, so a fault that leaves them that rate would not show")
	}
}

// addUplink names an uplink, unless it has the rate that was promised.
func (j *judge) addUplink(network hardware.Network, u fabric.Uplink) {
	rack := hardware.Rack{Rate: u.Rate()}
	for _, host := range u.Hosts {
		rack.Nodes = append(rack.Nodes, network.Nodes[host])
	}
	f := resultfile.Finding{
		Kind: resultfile.SlowUplink, Hosts: hardware.NamesOf(rack.Nodes...), Measured: rack.Rate,
		Expected: float64(len(rack.Nodes)) * network.Usual,
	}
	against := "their links would carry " + doc.Bits(8*f.Expected)
	if promised := j.least(Uplink); promised > 0 {
		if rack.Rate >= promised {
			return
		}
		f.Expected = promised
		against = doc.Bits(8*promised) + " is promised"
	}
	oneWay := ""
	switch {
	case u.In == 0:
		f.Direction = resultfile.Sending
		oneWay = " out of the first"
	case u.Out == 0:
		f.Direction = resultfile.Receiving
		oneWay = " into the first"
	}
	f.Reason = fmt.Sprintf("%s%s, where %s", j.probed.DescribeRack(rack), oneWay, against)
	j.add(f)
}

// addSlowPaths gives a path that is slow both ways one finding.
func (j *judge) addSlowPaths(network hardware.Network) {
	slow := calc.Filter(network.Paths, func(p fabric.PathRate) bool { return p.Slow })
	rates := map[fabric.Path]float64{}
	for _, p := range slow {
		rates[p.Path] = p.Rate
	}
	for _, p := range slow {
		from, to := network.Nodes[p.From], network.Nodes[p.To]
		f := onPath(resultfile.SlowPath, from, to, to.Interface)
		f.Direction = resultfile.Sending
		f.Measured = p.Rate
		f.Expected = p.Expected
		f.Reason += rateText(p.Rate)
		if back, isSlowBack := rates[fabric.Path{From: p.To, To: p.From}]; isSlowBack {
			if p.From > p.To {
				continue
			}
			f.Direction = ""
			f.Measured = min(p.Rate, back)
			f.Reason += " and back " + rateText(back)
		}
		f.Reason += ", where their links manage " + rateText(p.Expected)
		j.add(f)
	}
}
