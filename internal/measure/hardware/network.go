package hardware

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// headerFactor is the most that the packets' headers add to the bytes on a link.
const headerFactor = 1.1

// HasLink reports whether the shuffle passed between hosts.
func (c *Cluster) HasLink() bool { return len(c.Nodes) > 1 && !OnLoopback(c.Workers) }

// crossing returns the share of a node's shuffle that is with other nodes.
func (c *Cluster) crossing(n *Node) float64 {
	return calc.Ratio(float64(len(c.Workers)-len(n.Workers)), float64(len(c.Workers)-1))
}

// WireRatio returns the bytes on the wire for each byte of the shuffle.
func (c *Cluster) WireRatio() float64 {
	if c.Shuffle.Bytes <= 0 {
		return 1
	}
	return min(float64(c.Shuffle.WireBytes)/float64(c.Shuffle.Bytes), 1)
}

// paths returns each probed path once, with its best rate.
func (c *Cluster) paths() (all []flow) {
	at := map[[2]*Node]int{}
	for _, f := range c.flows() {
		ends := [2]*Node{f.from, f.to}
		if _, isKnown := at[ends]; !isKnown {
			at[ends] = len(all)
			all = append(all, f)
		}
		all[at[ends]].rate = max(all[at[ends]].rate, f.rate)
	}
	return all
}

// sendingRates returns the best rate at which each node was probed to send to another.
func (c *Cluster) sendingRates() map[*Node]float64 {
	best := map[*Node]float64{}
	for _, f := range c.flows() {
		best[f.from] = max(best[f.from], f.rate)
	}
	return best
}

// physicalRate returns the bytes per second that the node's interfaces are built for, or zero.
func (n *Node) physicalRate() float64 { return float64(max(n.PhysicalSpeed, 0)) / 8 }

// KnowsLinks reports whether the probe has found the limit of every link.
func (c *Cluster) KnowsLinks() bool {
	return c.Limits.TCP > 0 && !slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.linkUnderrated })
}

// KnowsStore reports whether the probe has found the limit of an object store.
func (c *Cluster) KnowsStore() bool {
	return c.Limits.StoreGet > 0 && !slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.storeUnderrated })
}

// transportPart returns a part if the job's transport has a limit of its own, below the link's.
func (c *Cluster) transportPart(n *Node) (Part, bool) {
	rate := *n.Limits.Transport(c.Settings.Transport)
	received := func(pass int) float64 { return float64(n.Counted[pass].WireIn) }
	// Between hosts, the probe leaves out the bytes that stay on a host.
	asProbed := 1.0
	if c.HasLink() {
		asProbed = c.crossing(n)
	}
	// A slow peer or an uplink holds TCP's even rate back as it does the transport's.
	tcp := min(cmp.Or(n.Limits.TCPEven, n.link), n.link)
	if c.HasLink() && StandsOut*rate >= tcp || asProbed*c.bestRate(received) > refuting*rate && rate > 0 {
		return Part{}, false
	}
	return c.newPart(n.Workers, func(pass int) float64 { return calc.Ratio(received(pass), rate) }), true
}

// receivingRate returns the probed rate of the node's link, or else its stated speed, or zero.
func (n *Node) receivingRate() float64 { return cmp.Or(n.link, float64(n.LinkSpeed)/8) }

// linkBytes returns dsort's bytes through a node's link in a pass: those of the shuffle and of an object store.
func (c *Cluster) linkBytes(n *Node, pass int) (in, out float64) {
	counted := n.Counted[pass]
	if !c.Settings.IsDsort() { // all that passes the link counts as another sorter's
		return float64(counted.LinkIn) / headerFactor, float64(counted.LinkOut) / headerFactor
	}
	in = c.crossing(n)*float64(counted.WireIn) + c.storeOnLink(n, counted.Store.Read)
	out = c.crossing(n)*float64(counted.WireOut) + c.storeOnLink(n, counted.Store.Written)
	return in, out
}

func (c *Cluster) linkPart(n *Node, sending float64) Part {
	if sending <= 0 || StandsOut*sending > n.link {
		sending = n.receivingRate()
	}
	var own, all float64
	p := c.newPart(n.Workers, func(pass int) float64 {
		ownIn, ownOut := c.linkBytes(n, pass)
		in := max(ownIn, float64(n.Counted[pass].LinkIn)/headerFactor)
		out := max(ownOut, float64(n.Counted[pass].LinkOut)/headerFactor)
		own += max(ownIn, ownOut)
		all += max(in, out)
		return max(calc.Ratio(in, n.receivingRate()), calc.Ratio(out, sending))
	})
	p.Device = n.Interface
	p.Work = own
	// A file server's bytes pass the link too, and must not be blamed on other programs.
	if all > 0 && !slices.ContainsFunc(n.Drives, (*Drive).isUncounted) {
		p.Foreign = 1 - own/all
	}
	return p
}

// Received returns the bytes, before the codec, that one node fetched from another, and how long that took.
func (c *Cluster) Received(to, from *Node) (bytes, seconds float64) {
	for _, receiver := range to.Workers {
		peers := cmp.Or(c.Workers[receiver].Peers, &meter.Peers{})
		for _, sender := range from.Workers {
			bytes += float64(peers.Bytes.At(sender))
			seconds = max(seconds, float64(peers.Milliseconds.At(sender))/1000)
		}
	}
	return bytes, seconds
}

// pathParts returns a part for each path that is slower than the links at both its ends.
func (c *Cluster) pathParts(sending map[*Node]float64) (parts []Part) {
	for _, path := range c.paths() {
		crossesUplink := path.from.groupOf() != path.to.groupOf()
		if path.rate <= 0 || StandsOut*path.rate >= min(path.to.link, sending[path.from]) || crossesUplink {
			continue
		}
		bytes, _ := c.Received(path.to, path.from)
		if bytes*c.WireRatio() > refuting*path.rate*c.PassSeconds() {
			continue // the job has shown that the path is not so slow
		}
		p := c.newPart(slices.Concat(path.from.Workers, path.to.Workers), func(pass int) float64 {
			return bytes * c.WireRatio() / path.rate * c.Passes[pass].Seconds / c.PassSeconds()
		})
		p.Device = path.to.Interface
		p.Work = bytes
		parts = append(parts, p)
	}
	return parts
}

// stored adds up a node's traffic with an object store.
func (n *Node) stored() (total meter.StoreCounters) {
	for _, counted := range n.Counted {
		total.Add(counted.Store, 1)
	}
	return total
}

// storeOnLink returns some of a node's bytes to or from the store if they pass the shuffle's link, and otherwise zero.
// They do not pass that link if its interface counted far fewer bytes, as when the store is on another network.
func (c *Cluster) storeOnLink(n *Node, bytes int64) float64 {
	besideShuffle := n.total(func(counted resultfile.Counters) float64 {
		return float64(counted.LinkIn+counted.LinkOut) - c.crossing(n)*float64(counted.WireIn+counted.WireOut)
	})
	if stored := n.stored(); besideShuffle < float64(stored.Read+stored.Written)/2 {
		return 0
	}
	return float64(bytes)
}

// storePart takes the store's need from its probed rates or, without sound ones, from how long dsort waited for it. A
// probed rate that is near the link's rate says nothing about the store.
func (c *Cluster) storePart(n *Node) Part {
	seconds := func(bytes int64, rate float64) float64 {
		if c.HasLink() && c.storeOnLink(n, bytes) > 0 && n.link > 0 && StandsOut*rate >= n.link {
			return 0
		}
		return calc.Ratio(float64(bytes), rate)
	}
	p := c.newPart(n.Workers, func(pass int) float64 {
		counted := n.Counted[pass].Store
		if n.Limits.StoreGet <= 0 || n.storeUnderrated {
			return counted.WaitSeconds / float64(len(n.Workers))
		}
		return max(seconds(counted.Read, n.Limits.StoreGet), seconds(counted.Written, n.Limits.StorePut))
	})
	p.Work = float64(n.stored().Read + n.stored().Written)
	return p
}
