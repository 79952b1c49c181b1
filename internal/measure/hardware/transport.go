package hardware

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/aclements/go-moremath/vec"
	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// quicCost is the CPU seconds that a host spends to send a byte over QUIC and to receive another.
	quicCost = 3.3e-9
	// quicCoreShare is the share of a host's cores that QUIC may take, since the sort needs the rest. It allows
	// 114 MB/s for each core, which lies between the usual pairings of links and cores, and not on one of them.
	quicCoreShare = 3.0 / 8
	// TLSCost is the share of QUIC's CPU time that TLS needs.
	TLSCost = 0.25
)

// Choice is the transport that --transport auto stands for.
type Choice struct {
	Transport string
	// Reason says why, in words that can follow "since".
	Reason string
}

// ChooseTransport returns QUIC, unless the hosts' links are faster than their cores can fill over QUIC. It goes by the
// workers' hosts and probed limits alone, in any order, so the same cluster gets the same choice in every job.
func ChooseTransport(workers []resultfile.Worker) Choice {
	c := Probed(workers)
	if c.isOneMachine() {
		return Choice{"quic", "the workers are on one host"}
	}
	// No host receives faster than its peers send, and one faulty link must not decide for the whole cluster.
	usual := calc.Usual(c.Nodes, (*Node).nominalRate)
	if usual <= 0 {
		return Choice{"quic", "the links were not probed, and have no physical speed to go by"}
	}
	type host struct{ link, cores float64 }
	var hosts []host
	for i, cores := range c.usableCores() {
		hosts = append(hosts, host{min(cmp.Or(c.Nodes[i].nominalRate(), usual), usual), cores})
	}
	// Every host waits for the one that has the least CPU time for its link.
	tightest := slices.MaxFunc(hosts, func(a, b host) int {
		return cmp.Or(cmp.Compare(a.link/a.cores, b.link/b.cores), cmp.Compare(a.link, b.link))
	})
	return ChooseForHost(tightest.link, tightest.cores)
}

// ChooseForHost is ChooseTransport for hosts that each have such a link, in bytes per second, and so many cores.
func ChooseForHost(link, cores float64) Choice {
	choice := Choice{Transport: "quic"}
	if link*quicCost > quicCoreShare*cores {
		choice.Transport = "tls"
	}
	unit := "cores"
	if cores == 1 {
		unit = "core"
	}
	choice.Reason = fmt.Sprintf("filling a link of %s over QUIC takes %s of a host's %s %s, and the sort can spare %s",
		doc.Bits(8*link), doc.Percent(link*quicCost/cores), humanize.FtoaWithDigits(cores, 2), unit,
		doc.Percent(quicCoreShare))
	return choice
}

// QUICLoad returns the share of the cores that QUIC needs, at its usual cost, for the rate of the busiest pass.
func (c *Cluster) QUICLoad() float64 {
	rate := c.bestRate(func(pass int) float64 {
		return calc.Sum(c.Nodes, func(n *Node) float64 { return wireIn(n.Counted[pass]) })
	})
	return calc.Ratio(rate*quicCost, vec.Sum(c.usableCores()))
}

// isOneMachine reports whether no link lies between the workers. Hosts under one kernel, such as containers, count as
// one unless a probe has measured links between them.
func (c *Cluster) isOneMachine() bool {
	if !c.HasLink() {
		return true
	}
	boot := c.Nodes[0].Boot
	return boot != "" && !slices.ContainsFunc(c.Nodes, func(n *Node) bool {
		return n.Boot != boot || n.link > 0 && !n.Limits.NoLink
	})
}

// ethernetSpeeds are in bits per second.
var ethernetSpeeds = []float64{100e6, 1e9, 2.5e9, 5e9, 10e9, 25e9, 40e9, 50e9, 100e9, 200e9, 400e9, 800e9}

// nominalRate returns the bytes per second of the node's link: the probed rate, or else the physical speed, or zero.
// A probed rate that is a little under the physical speed, or under a usual one, counts as that speed. Otherwise the
// probe's noise would decide for a cluster that lies near the threshold.
func (n *Node) nominalRate() float64 {
	// Headers and a lost packet or two cost a probe up to a quarter. A shaper's burst adds a little.
	const least, most = 0.7, 1.05
	if n.link <= 0 || n.Limits.LinkCPUBound && n.PhysicalSpeed > 0 {
		return n.physicalRate()
	}
	for _, bits := range append([]float64{float64(n.PhysicalSpeed)}, ethernetSpeeds...) {
		if speed := bits / 8; least*speed <= n.link && n.link <= most*speed {
			return speed
		}
	}
	return n.link
}

// usableCores returns how many cores' time each node can have while all nodes work. A node has the cores to which any
// of its workers is confined, and shares each of them evenly with the other nodes under its kernel that may use it.
func (c *Cluster) usableCores() []float64 {
	type core struct {
		kernel string
		number int
	}
	allowed := make([][]core, len(c.Nodes))
	sharers := map[core]float64{}
	for i, n := range c.Nodes {
		var numbers []int
		for _, w := range n.Workers {
			numbers = append(numbers, coresOf(c.Workers[w].Host)...)
		}
		slices.Sort(numbers)
		for _, number := range slices.Compact(numbers) {
			one := core{cmp.Or(n.Boot, n.Name), number}
			allowed[i] = append(allowed[i], one)
			sharers[one]++
		}
	}
	usable := make([]float64, len(c.Nodes))
	for i, n := range c.Nodes {
		usable[i] = calc.Sum(allowed[i], func(one core) float64 { return 1 / sharers[one] })
		// Nothing tells whether the workers of a node have a quota each, so they are taken to share one.
		if quota := calc.Max(n.Workers, func(w int) float64 { return c.Workers[w].Host.CPUQuota }); quota > 0 {
			usable[i] = min(usable[i], quota)
		}
	}
	return usable
}

// coresOf returns the numbers of the cores that a worker may use. There is at least one.
func coresOf(h resultfile.Host) []int {
	if cores := meter.ParseCoreList(h.CoreSet); len(cores) > 0 {
		return cores
	}
	return meter.ParseCoreList(fmt.Sprint("0-", int(processors(h))-1))
}
