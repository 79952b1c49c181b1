package fabric

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

const (
	// Up to allGroupsUpTo hosts, every group is tried. Above that, groups of up to largestRack hosts in a row are.
	allGroupsUpTo = 14
	largestRack   = 256
)

// Uplink is a limit that some hosts share on their way to the others.
type Uplink struct {
	// Hosts is the smaller side, in order.
	Hosts []Host
	// Out and In are the limits in bytes per second. One is zero if that direction was not seen to have a limit.
	Out, In float64
	// Demand is the most that the flows of one round would have carried across in one direction.
	Demand float64

	// isDoubtful says that the slow flows which it explains may have been slow by chance.
	isDoubtful bool
}

// Rate returns the lower of the uplink's limits.
func (u Uplink) Rate() float64 { return min(cmp.Or(u.Out, u.In), cmp.Or(u.In, u.Out)) }

// Holds reports whether a host is behind the uplink.
func (u Uplink) Holds(h Host) bool {
	_, found := slices.BinarySearch(u.Hosts, h)
	return found
}

// limitOf returns the uplink's limit on a path, or false if it has none.
func (u Uplink) limitOf(p Path) (float64, bool) {
	switch leaves, enters := u.Holds(p.From), u.Holds(p.To); {
	case leaves == enters:
		return 0, false
	case leaves:
		return u.Out, u.Out > 0
	}
	return u.In, u.In > 0
}

// load is what the flows of one round carried in one direction across a cut.
type load struct {
	rate, demand float64
	flows, slow  int
}

// edge is a flow, as the search for uplinks sees it.
type edge struct {
	Path
	round int // from 0, without gaps
	load
}

// cut divides the hosts into a group and the rest. It keeps the loads across it up to date as hosts change sides.
type cut struct {
	edgesOf [][]edge // by host, for either end
	inside  []bool
	size    int
	out, in []load // by round
	// slowWithin counts the slow flows that have both ends in the group, which its uplink cannot explain.
	slowWithin int
}

func (f *Fabric) newCut() (c *cut, slowFlows int) {
	c = &cut{edgesOf: make([][]edge, len(f.Links)), inside: make([]bool, len(f.Links))}
	rounds := map[int]int{}
	for _, flow := range f.flows {
		if _, isKnown := rounds[flow.Round]; !isKnown {
			rounds[flow.Round] = len(rounds)
		}
		p := f.path(flow.Path)
		e := edge{flow.Path, rounds[flow.Round], load{rate: flow.Rate, demand: p.Expected, flows: 1}}
		switch {
		case flow.Unsure:
			e.demand = flow.Rate
		case p.alone:
			e.demand = min(p.Expected, p.Rate)
		}
		if e.rate < slowShare*e.demand {
			e.slow = 1
			slowFlows++
		}
		c.edgesOf[e.From] = append(c.edgesOf[e.From], e)
		c.edgesOf[e.To] = append(c.edgesOf[e.To], e)
	}
	c.out = make([]load, len(rounds))
	c.in = make([]load, len(rounds))
	return c, slowFlows
}

// move puts a host on the other side.
func (c *cut) move(h Host) {
	c.count(h, -1)
	c.inside[h] = !c.inside[h]
	c.size--
	if c.inside[h] {
		c.size += 2
	}
	c.count(h, 1)
}

// count adds a host's flows to the loads, or takes them off.
func (c *cut) count(h Host, sign int) {
	for _, e := range c.edgesOf[h] {
		loads := c.out
		switch leaves, enters := c.inside[e.From], c.inside[e.To]; {
		case leaves && enters:
			c.slowWithin += sign * e.slow
			continue
		case enters:
			loads = c.in
		case !leaves:
			continue
		}
		l := &loads[e.round]
		l.rate += float64(sign) * e.rate
		l.demand += float64(sign) * e.demand
		l.flows += sign * e.flows
		l.slow += sign * e.slow
	}
}

// hold makes the group just these hosts.
func (c *cut) hold(hosts ...Host) {
	for h, isInside := range c.inside {
		if isInside {
			c.move(Host(h))
		}
	}
	for _, h := range hosts {
		c.move(h)
	}
}

// crossing counts the flows across the cut that are not excused.
func (c *cut) crossing() (flows int) {
	for round := range c.out {
		flows += c.out[round].flows + c.in[round].flows
	}
	return flows
}

func (c *cut) side(inside bool) (hosts []Host) {
	for h := range c.inside {
		if c.inside[h] == inside {
			hosts = append(hosts, Host(h))
		}
	}
	return hosts
}

// limit is what the rounds show of one direction across a cut. It is all zero if they show no limit.
type limit struct {
	rate, demand float64
	// explained counts the slow flows of the rounds that wanted more than the rate and came near it. witnesses
	// counts the rounds that wanted far more, and reached it.
	explained, witnesses int
}

// limitOf takes the busiest round's rate for the limit. If that round stands far above several that agree, it is left
// out: a host that starts its part of a round late has the uplink to itself.
func limitOf(rounds []load) limit {
	var highest, second float64
	for _, round := range rounds {
		second = max(second, min(highest, round.rate))
		highest = max(highest, round.rate)
	}
	l := limitAt(highest, rounds)
	if second < sameShare*highest {
		if lower := limitAt(second, rounds); lower.witnesses >= leastWitnesses && lower.explained > l.explained {
			return lower
		}
	}
	return l
}

func limitAt(rate float64, rounds []load) limit {
	// Flows that lose packets at a full uplink back off, and may leave a good part of it unused.
	const fullShare = 0.6
	l := limit{rate: rate}
	for _, round := range rounds {
		l.demand = max(l.demand, round.demand)
		if round.rate > rate || round.rate < fullShare*rate || round.demand <= rate {
			continue
		}
		l.explained += round.slow
		if round.rate >= sameShare*rate && rate < slowShare*round.demand {
			l.witnesses++
		}
	}
	if l.witnesses == 0 || rate < 1 {
		return limit{}
	}
	return l
}

// score says how well an uplink at the cut explains the slow flows. A slow flow within the group counts against it, by
// as much as a host from another rack may add to the explained ones.
func (c *cut) score() int {
	hosts := len(c.inside)
	if c.size < 2 || 2*c.size > hosts {
		return 0
	}
	// Such a host has two flows in each round. Where all paths are measured, it has as many slow ones with the group
	// as with any other rack, so a lower cost will do, and a stray slow flow does not hide the few that are explained.
	cost := 2 * len(c.out) * c.slowWithin
	if hosts <= AllPairsUpTo {
		cost = hosts * c.slowWithin / c.size
	}
	return limitOf(c.out).explained + limitOf(c.in).explained - cost
}

func (c *cut) uplink() Uplink {
	out, in := limitOf(c.out), limitOf(c.in)
	return Uplink{Hosts: c.side(true), Out: out.rate, In: in.rate, Demand: max(out.demand, in.demand)}
}

// candidate is a group that may be behind an uplink.
type candidate struct {
	hosts []Host
	score int
}

const (
	// leastExplained is the fewest slow flows that make an uplink. A single one is a slow path.
	leastExplained = 2
	// An uplink is tested until leastWitnesses rounds have shown it, or it explains beyondChance flows.
	leastWitnesses, beyondChance = 3, 16
)

// allGroups tries every group, in the order of a Gray code, in which each differs from the last by one host.
func (c *cut) allGroups() (all []candidate) {
	c.hold()
	for step := uint(1); step < 1<<len(c.inside); step++ {
		c.move(Host(bits.TrailingZeros(step)))
		if score := c.score(); score >= leastExplained {
			all = append(all, candidate{c.side(true), score})
		}
	}
	return all
}

// groupsInARow returns the best group that starts at each host.
func (c *cut) groupsInARow() (all []candidate) {
	hosts := len(c.inside)
	for first := range hosts {
		c.hold()
		var row []Host
		best := candidate{score: leastExplained - 1}
		for len(row) < min(hosts/2, largestRack) {
			row = append(row, Host((first+len(row))%hosts))
			c.move(row[len(row)-1])
			if score := c.score(); score > best.score {
				best = candidate{row, score}
			}
		}
		if best.hosts != nil {
			all = append(all, best)
		}
	}
	return all
}

// twoSides returns the smaller side if the slow flows lie between two racks, whatever their hosts' numbers. It puts
// the ends of each slow flow on different sides, and then moves each host to where it explains more.
func (c *cut) twoSides() candidate {
	c.hold()
	slowFlows := func(edges []edge) (count int) {
		for _, e := range edges {
			count += e.slow
		}
		return count
	}
	start := slices.MaxFunc(c.edgesOf, func(a, b []edge) int { return cmp.Compare(slowFlows(a), slowFlows(b)) })[0].From
	seen := map[Host]bool{start: true}
	for queue := []Host{start}; len(queue) > 0; queue = queue[1:] {
		for _, e := range c.edgesOf[queue[0]] {
			if other := e.From + e.To - queue[0]; e.slow > 0 && !seen[other] {
				seen[other] = true
				queue = append(queue, other)
				if !c.inside[queue[0]] {
					c.move(other)
				}
			}
		}
	}
	if 2*c.size > len(c.inside) {
		c.hold(c.side(false)...)
	}
	for h := range Host(len(c.inside)) {
		before := c.score()
		c.move(h)
		if c.score() <= before {
			c.move(h)
		}
	}
	return candidate{c.side(true), c.score()}
}

// findUplinks takes the best groups in turn, as long as each has hosts of its own and slow flows of its own.
func (f *Fabric) findUplinks() {
	c, slowFlows := f.newCut()
	if slowFlows < leastExplained || len(f.Links) < 4 {
		return
	}
	var candidates []candidate
	if len(f.Links) <= allGroupsUpTo {
		candidates = c.allGroups()
	} else {
		candidates = append(c.groupsInARow(), c.twoSides())
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(len(a.hosts), len(b.hosts)))
	})
	taken := make([]bool, len(f.Links))
	whole, _ := f.newCut()
	for _, group := range candidates {
		if group.score < leastExplained || slices.ContainsFunc(group.hosts, func(h Host) bool { return taken[h] }) {
			continue
		}
		c.hold(group.hosts...)
		// Among so many groups, some explain a few stray flows. A test cannot always clear such a group, since an
		// earlier uplink may hold back its partners. A real uplink slows a good part of the flows across it.
		if score := c.score(); score < leastExplained ||
			len(f.Uplinks) > 0 && score < min(beyondChance, c.crossing()/3) {
			continue
		}
		whole.hold(group.hosts...)
		u := whole.uplink()
		// Rounds that an earlier uplink has slowed are no witnesses.
		witnesses := max(limitOf(c.out).witnesses, limitOf(c.in).witnesses)
		u.isDoubtful = witnesses < leastWitnesses && c.score() < beyondChance
		f.Uplinks = append(f.Uplinks, u)
		c.excuseCrossing()
		for _, h := range group.hosts {
			taken[h] = true
		}
	}
	f.addLastRack(whole, taken)
	slices.SortFunc(f.Uplinks, func(a, b Uplink) int { return cmp.Compare(a.Hosts[0], b.Hosts[0]) })
}

// excuseCrossing makes the flows across the cut no evidence of any other uplink, and empties the group.
func (c *cut) excuseCrossing() {
	inside := slices.Clone(c.inside)
	c.hold()
	for _, edges := range c.edgesOf {
		for i, e := range edges {
			if inside[e.From] != inside[e.To] {
				edges[i].load = load{rate: e.rate, demand: e.rate}
			}
		}
	}
}

// addLastRack handles three or more racks that are alike. The others' uplinks explain all the slow flows of the last
// one, yet it has an uplink too if its flows never add up to more than theirs.
func (f *Fabric) addLastRack(c *cut, taken []bool) {
	c.hold()
	for h, isTaken := range taken {
		if !isTaken {
			c.move(Host(h))
		}
	}
	highest := math.Inf(-1)
	for _, u := range f.Uplinks {
		highest = max(highest, u.Rate())
	}
	if last := c.uplink(); len(f.Uplinks) > 1 && c.score() >= leastExplained && sameShare*last.Rate() <= highest {
		f.Uplinks = append(f.Uplinks, last)
	}
}
