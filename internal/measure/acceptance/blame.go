package acceptance

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// test is some tries on the way from one node to another, of which some failed.
type test struct {
	from, to      *hardware.Node
	via           string
	tried, failed int
}

func oneTest(from, to *hardware.Node, via string, hasFailed bool) test {
	t := test{from: from, to: to, via: via, tried: 1}
	if hasFailed {
		t.failed = 1
	}
	return t
}

// end is one direction of a node's link.
type end struct {
	node      *hardware.Node
	direction resultfile.Direction
}

// blamed is the sum of the tests that are laid to one cause. That is a path if both from and to are set, and otherwise
// the link of the one that is. bothWays says that the other direction has failed too.
type blamed struct {
	test
	bothWays bool
}

func (b blamed) node() *hardware.Node { return cmp.Or(b.to, b.from) }

// either chooses words by what is blamed: a link as it receives, a link as it sends, or anything else.
func (b blamed) either(receiving, sending, other string) string {
	switch {
	case b.bothWays || b.from != nil && b.to != nil:
		return other
	case b.from == nil:
		return receiving
	}
	return sending
}

func (b blamed) finding(kind resultfile.FindingKind) resultfile.Finding {
	if b.from != nil && b.to != nil {
		return onPath(kind, b.from, b.to, b.via)
	}
	f := onLink(kind, b.node(), b.via)
	f.Direction = resultfile.Direction(b.either(string(resultfile.Receiving), string(resultfile.Sending), ""))
	return f
}

// blame lays failed tests to few causes. A link is blamed if its tests fail with several peers, and with at least a
// third of them. What is left is laid to the paths.
func blame(tests []test) (causes []blamed) {
	testsAt := map[end][]*test{}
	var ends []end
	tests = slices.Clone(tests)
	for _, direction := range []resultfile.Direction{resultfile.Receiving, resultfile.Sending} {
		for i := range tests {
			e := end{tests[i].to, direction}
			if direction == resultfile.Sending {
				e.node = tests[i].from
			}
			if e.node != nil && testsAt[e] == nil {
				ends = append(ends, e)
			}
			testsAt[e] = append(testsAt[e], &tests[i])
		}
	}
	failures := map[end]float64{}
	for _, e := range ends {
		failures[e] = calc.Sum(testsAt[e], func(t *test) float64 { return float64(t.failed) })
	}
	slices.SortStableFunc(ends, func(a, b end) int { return cmp.Compare(failures[b], failures[a]) })
	for _, e := range ends {
		sum, isGuilty := sumUp(testsAt[e])
		if !isGuilty {
			continue
		}
		for _, t := range testsAt[e] {
			*t = test{}
		}
		if e.direction == resultfile.Sending {
			sum.from = e.node
		} else {
			sum.to = e.node
		}
		if i := slices.IndexFunc(causes, func(b blamed) bool { return b.node() == e.node }); i >= 0 {
			causes[i].bothWays = true
		} else {
			causes = append(causes, blamed{test: sum})
		}
	}
	for _, t := range tests {
		if t.failed > 0 {
			causes = append(causes, blamed{test: t})
		}
	}
	return causes
}

// sumUp adds up the tests of one end that no other cause has taken, and reports whether the end is to blame.
func sumUp(tests []*test) (sum test, isGuilty bool) {
	peers := map[[2]*hardware.Node]bool{}
	failing := map[[2]*hardware.Node]bool{}
	unnamed := 0
	for _, t := range tests {
		sum.tried += t.tried
		sum.failed += t.failed
		if t.from == nil || t.to == nil {
			unnamed += max(t.tried, 0)
			continue
		}
		peers[[2]*hardware.Node{t.from, t.to}] = true
		if t.failed > 0 {
			sum.via = t.via
			failing[[2]*hardware.Node{t.from, t.to}] = true
		}
	}
	return sum, len(failing) > 1 && 3*len(failing) >= len(peers)+unnamed
}
