package acceptance

import (
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// findObstacles names wrong MTUs, firewalls and loss.
func (j *judge) findObstacles() {
	c := j.probed
	if !c.HasLink() {
		return
	}
	j.findUnlikeMTUs()
	connections, fullSize := j.connectionTests()
	j.addBlamed(resultfile.BlockedPort, connections, func(b blamed) string {
		return b.either("takes no TCP connections", "opens no TCP connections", "TCP connections fail") +
			"; open TCP between the hosts"
	})
	var packets, loss []test
	for _, to := range c.Nodes {
		for _, a := range to.Limits.Arrivals {
			from := c.NodeAt(a.From)
			if from == nil || j.has(from, anyDevice, resultfile.BlockedPort) ||
				j.has(to, anyDevice, resultfile.BlockedPort) {
				continue
			}
			packets = append(packets, oneTest(from, to, a.Via, a.Arrived == 0))
			if a.Arrived > 0 {
				loss = append(loss, test{from, to, a.Via, a.Sent, a.Sent - a.Arrived})
				fullSize = append(fullSize, oneTest(from, to, a.Via, a.NoFullSize))
			}
		}
	}
	if !j.needsUDP() {
		if deaf := c.DeafToUDP(); deaf != "" {
			j.warn("no UDP reaches %s, so the loss of packets was not measured there", deaf)
		}
	} else {
		j.addBlamed(resultfile.BlockedPort, packets, func(b blamed) string {
			return b.either("receives no UDP", "sends no UDP", "no UDP passes") +
				", which QUIC needs; open UDP between the hosts, or give --transport tls"
		})
	}
	fullSize = calc.Filter(fullSize, func(t test) bool {
		return !j.has(t.from, anyDevice, resultfile.WrongMTU) && !j.has(t.to, anyDevice, resultfile.WrongMTU)
	})
	j.addBlamed(resultfile.WrongMTU, fullSize, func(b blamed) string {
		return b.either("receives small packets", "sends small packets", "small packets pass") +
			fmt.Sprintf(", and none of %d bytes; check the MTU of the switch ports", b.node().MTU)
	})
	j.addLoss(loss)
}

// needsUDP is false if the user has chosen another transport than QUIC.
func (j *judge) needsUDP() bool {
	return len(j.file.Trials) == 0 || slices.ContainsFunc(j.file.Trials, func(t resultfile.Trial) bool {
		return t.TransportReason != "" || t.Settings.Transport != "tcp" && t.Settings.Transport != "tls"
	})
}

func (j *judge) findUnlikeMTUs() {
	mtuOf := func(n *hardware.Node) string { return positive(n.MTU) }
	usual := mostUsual(j.probed.Nodes, mtuOf)
	for _, n := range j.probed.Nodes {
		if mtuOf(n) != usual && n.MTU > 0 {
			f := onLink(resultfile.WrongMTU, n, n.Interface)
			f.Measured = float64(n.MTU)
			_, _ = fmt.Sscan(usual, &f.Expected) // it is a number
			f.Reason += fmt.Sprintf("its MTU is %d, where %s is usual", n.MTU, usual)
			j.add(f)
		}
	}
}

// connectionTests returns the failed connections among all that were tried. Only failures are stored, so each node's
// successes stand in one test with no other end.
func (j *judge) connectionTests() (connections, fullSize []test) {
	c := j.probed
	failed := map[end]int{}
	for _, n := range c.Nodes {
		for _, o := range n.Limits.Obstacles {
			switch peer := c.NodeAt(o.To); {
			case peer == nil:
			case o.FullSize:
				fullSize = append(fullSize, oneTest(peer, n, o.Via, true))
			default:
				connections = append(connections, oneTest(n, peer, o.Via, true))
				failed[end{n, resultfile.Sending}]++
				failed[end{peer, resultfile.Receiving}]++
			}
		}
	}
	for _, n := range c.Nodes {
		others := min(len(c.Nodes)-1, hardware.MaxConnects)
		connections = append(connections,
			test{from: n, tried: others - failed[end{n, resultfile.Sending}]},
			test{to: n, tried: others - failed[end{n, resultfile.Receiving}]})
	}
	return connections, fullSize
}

// addBlamed adds a finding for each host or path that is blamed for failed tests. Hosts with the same fault share one.
func (j *judge) addBlamed(kind resultfile.FindingKind, tests []test, reason func(blamed) string) {
	alike := map[string][]resultfile.Finding{}
	var texts []string
	for _, b := range blame(tests) {
		text := reason(b)
		if alike[text] == nil {
			texts = append(texts, text)
		}
		f := b.finding(kind)
		f.Reason += text
		alike[text] = append(alike[text], f)
	}
	for _, text := range texts {
		j.addAlike(alike[text])
	}
}

func (j *judge) addLoss(tests []test) {
	// A healthy network that is idle loses nothing. A few packets are allowed for, such as those of an ARP request.
	const leastLost, leastShare = 4, 0.001
	for _, b := range blame(tests) {
		share := calc.Ratio(float64(b.failed), float64(b.tried))
		if b.failed < leastLost || share < leastShare {
			continue
		}
		f := b.finding(resultfile.PacketLoss)
		f.Measured = share
		f.Reason += fmt.Sprintf("%s%% of the packets %s lost while the network is idle; check its cables and ports",
			doc.Number(100*share), b.either("to it are", "from it are", "are"))
		j.add(f)
	}
}

// positive returns a number as text, or nothing if it is unknown.
func positive[T int | int64](number T) string {
	if number <= 0 {
		return ""
	}
	return fmt.Sprint(number)
}
