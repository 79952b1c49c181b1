// Package fabric infers what limits a network from the rates of flows between its hosts.
//
// Flows are measured in rounds. In a round, each host sends to at most one other and receives from at most one other,
// so a flow is slow only for one of three reasons:
//
//	a slow link     all flows from one host, or all flows to it, are slow
//	an uplink       the flows that leave a group of hosts, or enter it, never add up to more than one rate
//	a slow path     one flow is slow even when it is the only one
//
// [Schedule] gives the rounds to begin with. [Infer] names the reasons, and says which round would test its weakest
// claim. The package does no I/O, so a stored result can be judged again.
package fabric

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
)

const (
	// A rate is slow if it is under this share of the rate that was expected.
	slowShare = 0.75
	// Two rates are about the same if the lower is at least this share of the higher.
	sameShare = 0.8
	// Flows whose ends lack CPU time scatter widely. One is measured again only if it is under this share.
	doubtfulShare = 0.4
)

// Host is a host's number. Hosts that share a rack should have numbers in a row, as they do in the order of their
// names. Other racks are found only in a small cluster, or if there are just two.
type Host int

// Path leads from one host to another.
type Path struct{ From, To Host }

// Flow is one measurement of a path.
type Flow struct {
	Path
	Round int
	Rate  float64 // in bytes per second
	// Unsure says that something other than the network may have held the flow back.
	Unsure bool
}

// Link is the rates at which a host sent and received when nothing else held it back. A rate is zero if it was not
// measured.
type Link struct {
	Send, Receive              float64
	SlowSending, SlowReceiving bool

	sureSending, sureReceiving bool
}

// IsSlow reports whether the link is slow in either direction.
func (l Link) IsSlow() bool { return l.SlowSending || l.SlowReceiving }

// PathRate is the best rate of a path, beside the rate that the links at its ends allow.
type PathRate struct {
	Path
	Rate, Expected float64
	// Slow says that the path itself is at fault, and not a link or an uplink.
	Slow bool

	// sure says that a flow of about that rate was not Unsure. alone says that the path had a round to itself.
	sure, alone bool
	// inCompany is the best rate of the rounds that had other flows too.
	inCompany float64
}

// Fabric is what the flows show.
type Fabric struct {
	Links []Link // by host
	// Usual is the median rate of a link.
	Usual   float64
	Paths   []PathRate // in order of their hosts
	Uplinks []Uplink
	// Congested has the paths that are slow beside others, where no group of hosts explains that. It is empty unless
	// there are many of them.
	Congested []PathRate
	// Unconfirmed has the paths that were slow in their one flow, where most others like them were in order when they
	// were measured again. Two flows that a switch happens to hash onto one link look so.
	Unconfirmed []PathRate

	flows  []Flow
	pathAt map[Path]int
}

// Infer explains the flows between so many hosts.
func Infer(hosts int, flows []Flow) *Fabric {
	f := &Fabric{Links: make([]Link, hosts), flows: flows, pathAt: map[Path]int{}}
	f.findPaths()
	f.findLinks()
	f.findUplinks()
	f.findSlowPaths()
	return f
}

func (f *Fabric) path(p Path) *PathRate { return &f.Paths[f.pathAt[p]] }

func (f *Fabric) findPaths() {
	inRound := map[int]int{}
	for _, flow := range f.flows {
		inRound[flow.Round]++
		f.Paths = append(f.Paths, PathRate{Path: flow.Path})
	}
	slices.SortFunc(f.Paths, func(a, b PathRate) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	f.Paths = slices.Compact(f.Paths)
	for i, p := range f.Paths {
		f.pathAt[p.Path] = i
	}
	for _, flow := range f.flows {
		p := f.path(flow.Path)
		p.Rate = max(p.Rate, flow.Rate)
		if inRound[flow.Round] == 1 {
			p.alone = true
		} else {
			p.inCompany = max(p.inCompany, flow.Rate)
		}
	}
	for _, flow := range f.flows {
		p := f.path(flow.Path)
		p.sure = p.sure || !flow.Unsure && flow.Rate >= sameShare*p.Rate
	}
}

func (f *Fabric) findLinks() {
	sent, received := make([][]float64, len(f.Links)), make([][]float64, len(f.Links))
	for _, flow := range f.flows {
		sent[flow.From] = append(sent[flow.From], flow.Rate)
		received[flow.To] = append(received[flow.To], flow.Rate)
	}
	var rates []float64
	for h := range f.Links {
		f.Links[h] = Link{Send: calc.Plateau(sent[h]), Receive: calc.Plateau(received[h])}
		rates = append(rates, f.Links[h].Send, f.Links[h].Receive)
	}
	f.Usual = calc.UsualRate(rates)
	// Two hosts have only their one path to go by, so neither end can be blamed.
	hasOnePair := len(f.Links) == 2
	for i := range f.Paths {
		p := &f.Paths[i]
		from, to := &f.Links[p.From], &f.Links[p.To]
		// A link that is full one way delays the acknowledgements of the other, so both its rates count.
		p.Expected = min(f.Usual, from.Send, to.Receive, cmp.Or(from.Receive, f.Usual), cmp.Or(to.Send, f.Usual))
		from.sureSending = from.sureSending || p.sure && p.Rate >= sameShare*from.Send
		to.sureReceiving = to.sureReceiving || p.sure && p.Rate >= sameShare*to.Receive
		if hasOnePair {
			p.Expected = f.Usual
		}
	}
	for i := 0; i < len(f.Links) && !hasOnePair; i++ {
		l := &f.Links[i]
		l.SlowSending = l.sureSending && l.Send < slowShare*f.Usual
		l.SlowReceiving = l.sureReceiving && l.Receive < slowShare*f.Usual
	}
}

// lags reports whether a path is slower than its ends and the uplinks on its way allow.
func (f *Fabric) lags(p PathRate) bool {
	expected := p.Expected
	for _, u := range f.Uplinks {
		if limit, crosses := u.limitOf(p.Path); crosses && !p.alone {
			return false // it has shared the uplink with others, to an extent that only chance decides
		} else if crosses {
			expected = min(expected, limit)
		}
	}
	// The flows of a slow link scatter too, since they lose packets at its full queue.
	if !p.sure || f.Links[p.From].IsSlow() || f.Links[p.To].IsSlow() {
		return p.Rate < doubtfulShare*expected
	}
	return p.Rate < slowShare*expected
}

func (f *Fabric) findSlowPaths() {
	const many, manyShare = 8, 0.1
	var untested []PathRate
	cleared, confirmed := 0, 0
	for _, p := range f.Paths {
		switch {
		case p.alone && !f.lags(p):
			cleared++
		case p.alone:
			confirmed++
		case p.sure && f.lags(p):
			untested = append(untested, p)
		}
	}
	if cleared > 1 && len(untested) >= many && float64(len(untested)) >= manyShare*float64(len(f.Paths)) {
		f.Congested = untested
	}
	for i := range f.Paths {
		p := &f.Paths[i]
		p.Slow = p.sure && f.lags(*p) && (p.alone || f.Congested == nil)
		if p.Slow && !p.alone && cleared > max(confirmed, 1) && p.Rate >= doubtfulShare*p.Expected {
			p.Slow = false
			f.Unconfirmed = append(f.Unconfirmed, *p)
		}
	}
}

// CrossesUplink reports whether a path leads through an uplink.
func (f *Fabric) CrossesUplink(p Path) bool {
	return slices.ContainsFunc(f.Uplinks, func(u Uplink) bool { return u.Holds(p.From) != u.Holds(p.To) })
}

// Shown returns the rate to show for a path. That is its best, unless it shares a limit with others: its rate alone
// would then hide that limit.
func (f *Fabric) Shown(p PathRate) float64 {
	if f.CrossesUplink(p.Path) || f.Congested != nil {
		return cmp.Or(p.inCompany, p.Rate)
	}
	return p.Rate
}

// IsSure reports whether the network, and nothing else, has set both rates of a host's link.
func (f *Fabric) IsSure(host int) bool {
	return f.Links[host].sureSending && f.Links[host].sureReceiving
}

// IsFlawless reports whether nothing is slow.
func (f *Fabric) IsFlawless() bool {
	return len(f.Uplinks) == 0 && !slices.ContainsFunc(f.Links, Link.IsSlow) && !slices.ContainsFunc(f.Paths, f.lags)
}
