package fabric

import (
	"cmp"
	"math"
	"slices"
)

// Round is paths that are measured together. No host sends on two of them, or receives on two.
type Round []Path

// AllPairsUpTo is the number of hosts up to which Schedule measures every path.
const AllPairsUpTo = 17

// leastFlows is the fewest flows that a whole schedule gives a link each way. A TCP flow that starts against traffic
// the other way may stay far under its link's rate for a whole round.
const leastFlows = 3

// Schedule returns the rounds for so many hosts. The first few by themselves show whether anything is slow.
func Schedule(hosts int) []Round {
	if hosts <= AllPairsUpTo {
		peers := max(hosts-1, 1)
		return slices.Repeat(tournament(hosts), (leastFlows+peers-1)/peers)
	}
	var rounds []Round
	for _, shift := range shifts(hosts) {
		round := make(Round, hosts)
		for from := range round {
			round[from] = Path{Host(from), Host((from + shift) % hosts)}
		}
		rounds = append(rounds, round)
	}
	return rounds
}

// tournament pairs every host with every other once, as a round-robin league does. Each round mirrors the row of hosts
// at some point, so some round sends all of a rack's flows across its uplink, and no two racks look the same.
func tournament(hosts int) (rounds []Round) {
	circle := hosts - 1 + hosts%2 // which is odd; the last of an even number of hosts stands outside it
	for sum := range circle {
		var round Round
		for from := range circle {
			// The first round mirrors the row at its middle.
			if to := (hosts - 1 + sum + circle - from) % circle; to != from {
				round = append(round, Path{Host(from), Host(to)})
			} else if circle < hosts {
				round = append(round, Path{Host(from), Host(circle)}, Path{Host(circle), Host(from)})
			}
		}
		if len(round) > 0 {
			rounds = append(rounds, round)
		}
	}
	return rounds
}

// shifts returns the distances between sender and receiver in the rounds of a large cluster. Neighbours show each
// host's own link, and the longest distance loads every uplink. A distance a little under a rack's size shows where
// that rack ends, so the others grow by a constant factor.
func shifts(hosts int) []int {
	all := []int{1, hosts - 1, hosts / 2}
	for distance := float64(hosts) / 2; distance >= 2; distance /= math.Sqrt2 {
		if shift := int(distance); !slices.Contains(all, shift) {
			all = append(all, shift)
		}
	}
	return all
}

// NextRound returns the round that would best test a claim of f, or nil if all have been tested. Whatever was slow
// by chance, or because of other flows, is then seen to be fast.
func (f *Fabric) NextRound() Round {
	for _, u := range f.Uplinks {
		if u.isDoubtful {
			return f.across(u)
		}
	}
	for h, l := range f.Links {
		if round := f.testLink(l.Send, l.SlowSending, func(p Path) (own bool, other float64) {
			return p.From == Host(h), f.Links[p.To].Receive
		}); round != nil {
			return round
		}
		if round := f.testLink(l.Receive, l.SlowReceiving, func(p Path) (own bool, other float64) {
			return p.To == Host(h), f.Links[p.From].Send
		}); round != nil {
			return round
		}
	}
	if p, found := slowest(f.Paths, func(p PathRate) bool { return !p.alone && f.lags(p) }); found {
		return Round{p}
	}
	// A slow path can pass for an uplink, or hide behind one.
	for _, u := range f.Uplinks {
		crosses := func(p PathRate) bool {
			_, isLimited := u.limitOf(p.Path)
			return isLimited
		}
		isTested := slices.ContainsFunc(f.Paths, func(p PathRate) bool {
			return p.alone && crosses(p) && !f.lags(p)
		})
		if p, found := slowest(f.Paths, func(p PathRate) bool { return !p.alone && crosses(p) }); found && !isTested {
			return Round{p}
		}
	}
	return nil
}

// testLink returns a round for one direction of a link, unless that is in order or has had one. ends tells whether a
// path belongs to that direction, and gives the rate of its other end.
func (f *Fabric) testLink(rate float64, isSlow bool, ends func(Path) (own bool, other float64)) Round {
	if !isSlow && (rate == 0 || rate >= doubtfulShare*f.Usual) {
		return nil
	}
	var best Round
	var bestScore float64
	for _, p := range f.Paths {
		own, other := ends(p.Path)
		switch {
		case !own || f.CrossesUplink(p.Path): // an uplink may be slower than a link
		case p.alone && other >= slowShare*f.Usual:
			return nil
		case !p.alone && min(other, f.Usual)+p.Rate > bestScore:
			best = Round{p.Path}
			bestScore = min(other, f.Usual) + p.Rate
		}
	}
	return best
}

// across returns a round in which every host behind an uplink both sends and receives across it. Its partners are
// behind no other uplink, as far as there are enough such hosts.
func (f *Fabric) across(u Uplink) (round Round) {
	var free, limited []Host
	for h := range Host(len(f.Links)) {
		switch {
		case u.Holds(h) || f.Links[h] == Link{}:
		case f.Links[h].IsSlow() || slices.ContainsFunc(f.Uplinks, func(other Uplink) bool { return other.Holds(h) }):
			limited = append(limited, h)
		default:
			free = append(free, h)
		}
	}
	for i, partner := range append(free, limited...) {
		if i < len(u.Hosts) {
			round = append(round, Path{u.Hosts[i], partner}, Path{partner, u.Hosts[i]})
		}
	}
	return round
}

func slowest(paths []PathRate, among func(PathRate) bool) (Path, bool) {
	paths = slices.DeleteFunc(slices.Clone(paths), func(p PathRate) bool { return !among(p) })
	if len(paths) == 0 {
		return Path{}, false
	}
	return slices.MinFunc(paths, func(a, b PathRate) int {
		return cmp.Compare(a.Rate/a.Expected, b.Rate/b.Expected)
	}).Path, true
}
