package hardware

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/fabric"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// NodeAt returns the node that has an address, or nil.
func (c *Cluster) NodeAt(address string) *Node { return c.byAddress[address] }

// FoldNames returns a short list of the nodes' names, such as node[01-20].
func FoldNames(nodes ...*Node) string { return hostlist.Fold(NamesOf(nodes...)) }

// NamesOf returns the nodes' names.
func NamesOf(nodes ...*Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

// MaxConnects is the most hosts that each host tries to connect to in a probe.
const MaxConnects = 1024

// CutOff returns few nodes without which all the others can connect to each other.
func (c *Cluster) CutOff() (nodes []*Node) {
	// An obstacle weighs a little more against the end that was dialled, since firewalls mostly keep others out.
	const ofDialler, ofDialled = 10_000, 10_001
	type debt struct {
		other  *Node
		weight int
	}
	weights := map[*Node]int{}
	debts := map[*Node][]debt{} // what the others' weights lose with a node
	for _, from := range c.Nodes {
		for _, o := range from.Limits.Obstacles {
			if to := c.byAddress[o.To]; to != nil {
				weights[from] += ofDialler
				weights[to] += ofDialled
				debts[from] = append(debts[from], debt{to, ofDialled})
				debts[to] = append(debts[to], debt{from, ofDialler})
			}
		}
	}
	for len(weights) > 0 {
		worst := slices.MaxFunc(c.Nodes, func(a, b *Node) int { return cmp.Compare(weights[a], weights[b]) })
		if weights[worst] <= 0 {
			break
		}
		nodes = append(nodes, worst)
		weights[worst] = 0
		for _, d := range debts[worst] {
			weights[d.other] -= d.weight
		}
	}
	return nodes
}

// Reachable returns the nodes that are not cut off, in the order of their names, which mostly keeps racks together.
func (c *Cluster) Reachable() []*Node {
	cutOff := c.CutOff()
	nodes := calc.Filter(c.Nodes, func(n *Node) bool { return !slices.Contains(cutOff, n) })
	slices.SortStableFunc(nodes, func(a, b *Node) int { return hostlist.Compare(a.Name, b.Name) })
	return nodes
}

// WhyCutOff says which nodes are cut off, and what to check. It is empty if none are.
func (c *Cluster) WhyCutOff() string {
	nodes := c.CutOff()
	if len(nodes) == 0 {
		return ""
	}
	isBlocked := slices.ContainsFunc(c.Nodes, func(n *Node) bool {
		return slices.ContainsFunc(n.Limits.Obstacles, func(o resultfile.Obstacle) bool { return !o.FullSize })
	})
	if isBlocked {
		return fmt.Sprintf("connections to or from %s fail; open TCP between the hosts", FoldNames(nodes...))
	}
	return fmt.Sprintf("small packets pass to and from %s, and full-size ones do not; "+
		"give all interfaces and switch ports the same MTU", FoldNames(nodes...))
}

// DeafToUDP lists the reachable nodes that got no UDP packet at all from some other reachable node.
func (c *Cluster) DeafToUDP() string {
	cutOff := c.CutOff()
	return FoldNames(calc.Filter(c.Nodes, func(n *Node) bool {
		return !slices.Contains(cutOff, n) && slices.ContainsFunc(n.Limits.Arrivals, func(a resultfile.Arrivals) bool {
			return a.Arrived == 0 && !slices.Contains(cutOff, c.byAddress[a.From])
		})
	})...)
}

// Network is what the probed paths show.
type Network struct {
	*fabric.Fabric
	Nodes []*Node // by fabric.Host
	// Interfaces has the interface of each node.
	Interfaces []string
}

// Network explains the probed paths. The flows of the impaired nodes are no evidence against a link.
func (c *Cluster) Network(impaired []*Node) Network { return c.explain(impaired, wholePath) }

// EachNetwork explains each network by itself, if the hosts have several. In the sum of their rates, one network
// would hide a slow link of another.
func (c *Cluster) EachNetwork(impaired []*Node) (all []Network) {
	const mostNetworks = 64 // bounds the work for a damaged file
	count := 0
	for _, n := range c.Nodes {
		for _, p := range n.Limits.Paths {
			count = max(count, len(p.Networks))
		}
	}
	for index := range min(count, mostNetworks) {
		all = append(all, c.explain(impaired, func(p resultfile.PathLimit) (float64, string) {
			if index >= len(p.Networks) {
				return 0, ""
			}
			return p.Networks[index].Rate, p.Networks[index].Via
		}))
	}
	return all
}

// pathPart picks a part of a probed path. It returns that part's rate, and the receiver's interface if it knows it.
type pathPart func(resultfile.PathLimit) (rate float64, via string)

func wholePath(p resultfile.PathLimit) (rate float64, via string) { return p.Rate, "" }

func (c *Cluster) explain(impaired []*Node, part pathPart) Network {
	nodes := c.Reachable()
	interfaces := make([]string, len(nodes))
	numbers := map[*Node]fabric.Host{}
	for i, n := range nodes {
		numbers[n] = fabric.Host(i)
		if len(n.Limits.Paths) > 0 {
			_, interfaces[i] = part(n.Limits.Paths[0])
		}
		interfaces[i] = cmp.Or(interfaces[i], n.Interface)
	}
	var flows []fabric.Flow
	for _, p := range c.flowsOf(part) {
		from, isReachable := numbers[p.from]
		if to, isAlso := numbers[p.to]; isReachable && isAlso {
			// Between pods of one node there is no link, and their rate would make every link look slow.
			isUnsure := p.isCPUBound || c.Limits.NoLink || slices.Contains(impaired, p.from) ||
				slices.Contains(impaired, p.to)
			flows = append(flows,
				fabric.Flow{Path: fabric.Path{From: from, To: to}, Round: p.round, Rate: p.rate, Unsure: isUnsure})
		}
	}
	return Network{fabric.Infer(len(nodes), flows), nodes, interfaces}
}

// flow is what the workers of one node received from another node in one round of the probe.
type flow struct {
	from, to   *Node
	round      int
	rate       float64
	isCPUBound bool
}

func (c *Cluster) flows() []flow { return c.flowsOf(wholePath) }

func (c *Cluster) flowsOf(part pathPart) (all []flow) {
	for _, to := range c.Nodes {
		first := len(all)
		for _, probed := range to.Limits.Paths {
			from := c.byAddress[probed.From]
			if from == nil || from == to {
				continue
			}
			i := first + slices.IndexFunc(all[first:], func(f flow) bool {
				return f.round == probed.Round && f.from == from
			})
			if i < first {
				i = len(all)
				all = append(all, flow{from: from, to: to, round: probed.Round})
			}
			rate, _ := part(probed)
			all[i].rate += rate
			all[i].isCPUBound = all[i].isCPUBound || probed.CPUBound
		}
	}
	return all
}

// Rack is the nodes behind one uplink, as the probe has found them.
type Rack struct {
	Nodes   []*Node
	Workers []int
	Rate    float64 // in bytes per second, each way
}

// Racks returns the groups of nodes that share an uplink.
func (c *Cluster) Racks() (racks []Rack) {
	byGroup := map[int]Rack{}
	for _, n := range c.Nodes {
		if u := n.Limits.Uplink; u != nil && u.Rate > 0 {
			r := byGroup[u.Group]
			byGroup[u.Group] = Rack{append(r.Nodes, n), append(r.Workers, n.Workers...), u.Rate}
		}
	}
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		racks = append(racks, byGroup[group])
	}
	return racks
}

// DescribeRack says who shares a rack's uplink, as in "node[01-20] and node[21-40] share 25 Gbit/s".
func (c *Cluster) DescribeRack(r Rack) string {
	others := calc.Filter(c.Nodes, func(n *Node) bool { return !slices.Contains(r.Nodes, n) })
	return fmt.Sprintf("%s and %s share %s", FoldNames(r.Nodes...), FoldNames(others...), doc.Bits(8*r.Rate))
}

// CrossingShare returns the share of a sort's bytes that leave a group of workers, and so also the share that enter it.
func CrossingShare(group, workers int) float64 {
	inside := calc.Ratio(float64(group), float64(workers))
	return max(inside*(1-inside), 0)
}

// uplinkParts returns a part for each rack. Its work is spread over the passes as the shuffle's bytes were.
func (c *Cluster) uplinkParts() (parts []Part) {
	all := float64(len(c.Workers))
	for _, r := range c.Racks() {
		// Of what a worker fetches from the others, this share comes from outside its rack.
		outside := calc.Ratio(all-float64(len(r.Workers)), all-1)
		var work float64
		p := c.newPart(r.Workers, func(pass int) float64 {
			bytes := outside * calc.Sum(r.Nodes, func(n *Node) float64 { return wireIn(n.Counted[pass]) })
			work += bytes
			return bytes / r.Rate
		})
		p.Work = work
		p.Device = r.Nodes[0].Interface
		parts = append(parts, p)
	}
	return parts
}

// groupOf returns the number of the node's rack, or zero if it is behind no uplink.
func (n *Node) groupOf() int { return cmp.Or(n.Limits.Uplink, &resultfile.Uplink{}).Group }
