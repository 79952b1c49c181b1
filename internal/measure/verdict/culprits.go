package verdict

import (
	"cmp"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
)

// culprits returns the parts of a resource that needed far longer than is usual, the slowest first.
func (j judge) culprits(r hardware.Resource) []hardware.Part {
	const nearlyAsSlow = 0.85
	least := max(hardware.StandsOut*j.usualNeed(r), nearlyAsSlow*j.longest(r))
	slow := calc.Filter(j.parts[r], func(p hardware.Part) bool { return p.Total() >= least && p.Total() > 0 })
	slices.SortStableFunc(slow, func(a, b hardware.Part) int { return byTotal(b, a) })
	return slow
}

func byTotal(a, b hardware.Part) int { return cmp.Compare(a.Total(), b.Total()) }

// isUneven reports whether a part took long because its workers had more records than the other parts' workers.
func (j judge) isUneven(r hardware.Resource, p hardware.Part, records func(workers []int) float64) bool {
	usual := calc.Usual(j.parts[r], func(p hardware.Part) float64 { return records(p.Workers) })
	more := records(p.Workers) / max(usual, 1)
	// The part took longer by the product of two factors: more records, and fewer records in a second. The larger
	// factor is the cause.
	return !j.Settings.Shared && r != hardware.Paths && r != hardware.Pauses && more >= unevenFactor &&
		more*more >= calc.Ratio(p.Total(), j.usualNeed(r))
}

// pace returns a part's bytes per second or, for a CPU, its records per second.
func (j judge) pace(r hardware.Resource, p hardware.Part) float64 {
	if r.IsCPU() {
		return calc.Ratio(j.RecordsIn(p.Workers)+j.RecordsOut(p.Workers), p.Total())
	}
	return calc.Ratio(p.Work, p.Total())
}

// goodPace returns the pace of the better parts whose work is like that of p. A disk that is only read is no measure
// for a disk that is written.
func (j judge) goodPace(r hardware.Resource, p hardware.Part) float64 {
	const alike = 0.4
	like := calc.Filter(j.parts[r], func(q hardware.Part) bool { return math.Abs(q.Reading-p.Reading) <= alike })
	return calc.Sample(like, func(p hardware.Part) float64 { return j.pace(r, p) }).Quantile(0.75)
}

// isSlow reports whether a part is slow for its work. A part that merely has more work is not slow.
func (j judge) isSlow(r hardware.Resource, p hardware.Part) bool {
	const slowFactor = 1.15
	switch {
	case r == hardware.Paths || r == hardware.Pauses || r == hardware.Quotas || r == hardware.Transports:
		return true
	case r.IsCPU() && j.wasRestarted(p):
		return false
	}
	return slowFactor*j.pace(r, p) <= j.goodPace(r, p)
}

func (j judge) wasRestarted(p hardware.Part) bool {
	return slices.ContainsFunc(p.Workers, func(i int) bool { return j.Workers[i].Restarts > 0 })
}

// findSlowPeers looks at how fast each node fetched from each other node. If all flows that were both slow and long
// touch one node, that node is slow. If they all lie between two nodes, the path between those is slow.
func findSlowPeers(c *hardware.Cluster) []*hardware.Node {
	type flow struct {
		ends          []*hardware.Node
		rate, seconds float64
	}
	if len(c.Nodes) < 3 || !c.HasLink() || c.Workers[0].Peers == nil {
		return nil
	}
	var flows []flow
	for _, to := range c.Nodes {
		for _, from := range c.Nodes {
			if bytes, seconds := c.Received(to, from); from != to && bytes > 0 && seconds > 0 {
				flows = append(flows, flow{[]*hardware.Node{from, to}, bytes / seconds, seconds})
			}
		}
	}
	const slowFactor = 1.5
	good := calc.Sample(flows, func(f flow) float64 { return f.rate }).Quantile(0.75)
	longest := calc.Max(flows, func(f flow) float64 { return f.seconds })
	slow := calc.Filter(flows, func(f flow) bool { return slowFactor*f.rate <= good && f.seconds >= nearLimit*longest })
	if len(slow) == 0 {
		return nil
	}
	return calc.Filter(slow[0].ends, func(n *hardware.Node) bool {
		return !slices.ContainsFunc(slow, func(f flow) bool { return !slices.Contains(f.ends, n) })
	})
}
