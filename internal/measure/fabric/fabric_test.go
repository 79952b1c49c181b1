package fabric

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// network is a model whose links carry 100 unless it says otherwise.
type network struct {
	hosts         int
	send, receive map[Host]float64
	paths         map[Path]float64
	racks         [][]Host
	uplink        float64
	// stall slows all flows of this round, which counts from 1.
	stall int
	// strays is the share of the flows that are slow by chance, beside others.
	strays float64
	// unused is the most of a full uplink that its flows may leave unused.
	unused float64
}

func orLink[K comparable](limits map[K]float64, key K) float64 {
	if limit, isSet := limits[key]; isSet {
		return limit
	}
	return 100
}

// measure gives the flows across an uplink unequal shares of it, as TCP does.
func (n network) measure(number int, round Round, random *rand.Rand) (flows []Flow) {
	for _, p := range round {
		rate := min(orLink(n.send, p.From), orLink(n.receive, p.To), orLink(n.paths, p))
		if number == n.stall {
			rate /= 2
		}
		if len(round) > 1 && random.Float64() < n.strays {
			rate *= 0.4 + 0.4*random.Float64()
		}
		flows = append(flows, Flow{Path: p, Round: number, Rate: rate * (1 - 0.04*random.Float64())})
	}
	for _, rack := range n.racks {
		for _, leaving := range []bool{true, false} {
			var crossing []*Flow
			var total, weights float64
			for i, flow := range flows {
				if slices.Contains(rack, flow.From) == leaving && slices.Contains(rack, flow.To) != leaving {
					crossing = append(crossing, &flows[i])
					total += flow.Rate
				}
			}
			if total <= n.uplink {
				continue
			}
			shares := make([]float64, len(crossing))
			for i, flow := range crossing {
				shares[i] = flow.Rate * (0.8 + 0.4*random.Float64())
				weights += shares[i]
			}
			used := n.uplink
			if len(crossing) > 1 {
				used *= 1 - n.unused*random.Float64()*random.Float64()
			}
			for i, flow := range crossing {
				flow.Rate = min(flow.Rate, used*shares[i]/weights)
			}
		}
	}
	return flows
}

// probe measures the schedule and then the rounds that the fabric asks for.
func (n network) probe(seed uint64) (f *Fabric, rounds int) {
	const mostTests = 16
	random := rand.New(rand.NewPCG(seed, 0))
	var flows []Flow
	for _, round := range Schedule(n.hosts) {
		rounds++
		flows = append(flows, n.measure(rounds, round, random)...)
	}
	f = Infer(n.hosts, flows)
	for range mostTests {
		round := f.NextRound()
		if round == nil {
			break
		}
		rounds++
		flows = append(flows, n.measure(rounds, round, random)...)
		f = Infer(n.hosts, flows)
	}
	return f, rounds
}

// isAt reports whether an uplink has a rack's hosts, or the other half of all, and about the network's rate.
func (n network) isAt(u Uplink, rack []Host) bool {
	isOtherHalf := 2*len(rack) == n.hosts && len(u.Hosts) == len(rack) && !slices.ContainsFunc(rack, u.Holds)
	return (slices.Equal(u.Hosts, rack) || isOtherHalf) && math.Abs(u.Rate()/n.uplink-1) < 0.1+n.unused/2
}

func row(first, count, step int) (hosts []Host) {
	for i := range count {
		hosts = append(hosts, Host(first+i*step))
	}
	return hosts
}

func racksOf(size, count int) (racks [][]Host) {
	for i := range count {
		racks = append(racks, row(i*size, size, 1))
	}
	return racks
}

func TestEachFaultIsPlacedAndNothingElseIsBlamed(t *testing.T) {
	type limits = map[Host]float64
	for name, n := range map[string]network{
		"healthy":                {hosts: 7},
		"a round that stalls":    {hosts: 4, stall: 1},
		"a link that sends":      {hosts: 4, send: limits{2: 50}},
		"two links":              {hosts: 4, send: limits{0: 50}, receive: limits{0: 50, 3: 20}},
		"one of two hosts":       {hosts: 2, paths: map[Path]float64{{0, 1}: 50}},
		"a path":                 {hosts: 3, paths: map[Path]float64{{1, 2}: 50}},
		"a path like an uplink":  {hosts: 4, paths: map[Path]float64{{0, 3}: 30, {3, 0}: 30}},
		"racks of two":           {hosts: 4, racks: racksOf(2, 1), uplink: 100},
		"racks of two, by turns": {hosts: 4, racks: [][]Host{{0, 2}}, uplink: 100},
		"6 to 1":                 {hosts: 6, racks: racksOf(3, 1), uplink: 50},
		"a scattered rack":       {hosts: 11, racks: [][]Host{{1, 4, 5, 9}}, uplink: 200},
		"three racks":            {hosts: 12, racks: racksOf(4, 3), uplink: 100},
		"a rack, a link, a path": {
			hosts: 9, racks: racksOf(4, 1), uplink: 150, send: limits{6: 40}, paths: map[Path]float64{{1, 2}: 40},
		},
		"40 hosts, 2 to 1":    {hosts: 40, racks: racksOf(20, 1), uplink: 1000},
		"40 hosts, by turns":  {hosts: 40, racks: [][]Host{row(0, 13, 3)}, uplink: 200},
		"one of twelve racks": {hosts: 480, racks: [][]Host{row(200, 40, 1)}, uplink: 1000, receive: limits{7: 50}},
		"all of twelve racks": {hosts: 480, racks: racksOf(40, 12), uplink: 1000},
	} {
		for seed := range uint64(min(1+100/n.hosts, 10)) {
			f, rounds := n.probe(seed)
			if rounds > 36 {
				t.Errorf("%s took %d rounds", name, rounds)
			}
			for h, l := range f.Links {
				if l.SlowSending != (n.send[Host(h)] > 0) || l.SlowReceiving != (n.receive[Host(h)] > 0) {
					t.Errorf("%s, seed %d: host %d has %+v", name, seed, h, l)
				}
			}
			for _, p := range f.Paths {
				if p.Slow != (n.paths[p.Path] > 0) {
					t.Errorf("%s, seed %d: got %+v", name, seed, p)
				}
			}
			if !slices.EqualFunc(f.Uplinks, n.racks, n.isAt) || f.Congested != nil {
				t.Errorf("%s, seed %d: the uplinks are %+v, with %d paths left", name, seed, f.Uplinks,
					len(f.Congested))
			}
		}
	}
}

func TestRacksThatCannotBePlacedAreStillFound(t *testing.T) {
	n := network{hosts: 60, uplink: 200, racks: make([][]Host, 4)}
	for i, h := range rand.New(rand.NewPCG(1, 0)).Perm(n.hosts) {
		n.racks[i%4] = append(n.racks[i%4], Host(h))
	}
	f, _ := n.probe(1)
	if f.IsFlawless() || slices.ContainsFunc(f.Paths, func(p PathRate) bool { return p.Slow }) {
		t.Errorf("%d uplinks and %d congested paths, or a slow path", len(f.Uplinks), len(f.Congested))
	}
}

func TestFlowsThatLackedCPUTimeBlameNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var flows []Flow
	for i, round := range Schedule(6) {
		for _, p := range round {
			flows = append(flows, Flow{Path: p, Round: i, Rate: 50 + 50*random.Float64(), Unsure: true})
		}
	}
	if f := Infer(6, flows); !f.IsFlawless() || f.NextRound() != nil {
		t.Errorf("got %+v", f)
	}
}

func TestNoHostHasTwoFlowsInARound(t *testing.T) {
	for _, hosts := range []int{1, 2, 3, 4, 5, 16, 17, 18, 500, 10_000} {
		rounds, paths := Schedule(hosts), map[Path]bool{}
		for _, round := range rounds {
			senders, receivers := map[Host]bool{}, map[Host]bool{}
			for _, p := range round {
				senders[p.From] = true
				receivers[p.To] = true
				paths[p] = p.From != p.To
			}
			if len(senders) != len(round) || len(receivers) != len(round) || len(round) < hosts-1 {
				t.Fatalf("%d hosts have the round %v", hosts, round)
			}
		}
		if len(rounds) > 26 || hosts <= AllPairsUpTo && len(paths) != hosts*(hosts-1) {
			t.Errorf("%d hosts have %d paths in %d rounds", hosts, len(paths), len(rounds))
		}
	}
}

func TestNoSlowRoundSetsTheRateOfALink(t *testing.T) {
	for hosts := 2; hosts <= 5; hosts++ {
		flows := map[Host]int{}
		for i, round := range Schedule(hosts) {
			for _, p := range round {
				flows[p.From]++
			}
			f, _ := network{hosts: hosts, stall: i + 1}.probe(1)
			for h, l := range f.Links {
				if min(l.Send, l.Receive) < 90 {
					t.Errorf("of %d hosts, with round %d slow, host %d has %+v", hosts, i+1, h, l)
				}
			}
		}
		for h := range Host(hosts) {
			if flows[h] < 3 {
				t.Errorf("of %d hosts, host %d sends only %d flows", hosts, h, flows[h])
			}
		}
	}
}

func TestStrayFlowsDoNotMoveAnUplink(t *testing.T) {
	for seed := range uint64(120) {
		random := rand.New(rand.NewPCG(seed, 1))
		n := network{hosts: 4 + random.IntN(9), strays: 0.05, unused: 0.35}
		if seed%3 > 0 {
			rack := row(random.IntN(2), 2+random.IntN(n.hosts/2-1), 1)
			n.racks = [][]Host{rack}
			n.uplink = float64(len(rack)) * (15 + 35*random.Float64())
		}
		f, _ := n.probe(seed)
		if !slices.EqualFunc(f.Uplinks, n.racks, n.isAt) || f.Congested != nil ||
			slices.ContainsFunc(f.Links, Link.IsSlow) ||
			slices.ContainsFunc(f.Paths, func(p PathRate) bool { return p.Slow }) {
			t.Errorf("seed %d: %+v has %+v", seed, n, f.Uplinks)
		}
	}
}
