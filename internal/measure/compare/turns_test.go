package compare

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// The values are those of the usual tables of the two-sided signed-rank test.
func TestCriticalValues(t *testing.T) {
	for pairs, want := range map[int]int{0: -1, 4: -1, 7: -1, 8: 0, 9: 1, 10: 3, 15: 15, 20: 37, 25: 68} {
		if got := mostBeyond(pairs, 0.99); got != want {
			t.Errorf("%d pairs: got %d, want %d", pairs, got, want)
		}
	}
	for pairs, exact := range map[int]int{26: 75, 30: 109, 50: 373} {
		if got := mostBeyond(pairs, 0.99); got > exact || got < exact-5 {
			t.Errorf("%d pairs: got %d, want at most %d and near it", pairs, got, exact)
		}
	}
}

func TestAveragesMatchASortedList(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for n := 1; n < 20; n++ {
		var r logRatios
		var all []float64
		for range n {
			r = append(r, math.Round(4*random.NormFloat64())/10) // rounded, so that there are ties
			for _, other := range r {
				all = append(all, (other+r[len(r)-1])/2)
			}
		}
		slices.Sort(r)
		slices.Sort(all)
		for rank, want := range all {
			if got := r.average(rank); math.Abs(got-want) > 1e-12 {
				t.Fatalf("average %d of %v is %v, want %v", rank, r, got, want)
			}
		}
	}
}

// A machine returns the factor by which it lengthens each trial in turn.
type machine func(random *rand.Rand) func(isFirstOfPair bool) float64

// The rule was not chosen or tuned on these machines. If it changes, judge it on further ones too.
var machines = map[string]machine{
	"rare stalls of any length": func(random *rand.Rand) func(bool) float64 {
		return func(bool) float64 { return 0.9 + 0.1/math.Pow(1-random.Float64(), 0.7) }
	},
	"a clock that wanders, and slows as it heats": func(random *rand.Rand) func(bool) float64 {
		level := 1.0
		return func(bool) float64 {
			level *= math.Exp(0.01 + 0.1*random.NormFloat64())
			return level * (1 + 0.1*random.Float64())
		}
	},
	"a queue of other jobs": func(random *rand.Rand) func(bool) float64 {
		jobs := 0
		return func(bool) float64 {
			jobs = max(jobs+[]int{-1, -1, 0, 0, 1}[random.IntN(5)], 0)
			return 1 + float64(jobs)*0.4*random.Float64() + 0.08*random.Float64()
		}
	},
	"a chore in step with the trials": func(random *rand.Rand) func(bool) float64 {
		trial := random.IntN(4)
		return func(bool) float64 {
			trial++
			return []float64{1.25, 1, 1, 1}[trial%4] + 0.06*random.Float64()
		}
	},
	"write-back that the second of a pair inherits": func(random *rand.Rand) func(bool) float64 {
		return func(isFirstOfPair bool) float64 {
			if isFirstOfPair {
				return 1 + 0.05*random.Float64()
			}
			return 1.05 + 0.1*random.ExpFloat64()
		}
	},
}

// simulate runs a gate of 5% as bench --against does, on a new build that takes slowdown times as long.
func simulate(t *testing.T, random *rand.Rand, m machine, slowdown float64, mostPairs int) (_ Change, pairs int) {
	t.Helper()
	next := m(random)
	order := Order{Random: random}
	var r logRatios
	settled := Unclear
	for len(r) < mostPairs && settled == Unclear {
		older, newer := next(true), next(false)
		if order.Next() {
			older, newer = newer, older
		}
		ratio := math.Log(slowdown * newer / older)
		at, _ := slices.BinarySearch(r, ratio)
		r = slices.Insert(r, at, ratio)
		settled = r.settledAnswer(DefaultThreshold)
	}
	c := r.change()
	if answer := c.Answer(DefaultThreshold); settled != Unclear && answer != settled {
		t.Fatalf("the trials ended as %q, but the answer is %q", settled, answer)
	}
	return c, len(r)
}

func TestFalseAlarmsAndPower(t *testing.T) {
	const gates = 500
	for name, m := range machines {
		random := rand.New(rand.NewPCG(5, 6))
		count := func(slowdown float64, mostPairs int) map[Answer]int {
			answers := map[Answer]int{}
			pairs := 0
			for range gates {
				c, n := simulate(t, random, m, slowdown, mostPairs)
				answers[c.Answer(DefaultThreshold)]++
				pairs += n
			}
			t.Logf("%s, %g times as long, %d of %d pairs: %v", name, slowdown, pairs/gates, mostPairs, answers)
			return answers
		}
		// A time limit or a signal can end a gate after any number of pairs.
		for _, mostPairs := range []int{MinTrials, 12, 100} {
			same := count(1, mostPairs)
			if same[Slower] > gates/100 {
				t.Errorf("%s: %d false alarms in %d gates of %d pairs", name, same[Slower], gates, mostPairs)
			}
			if mostPairs == 100 && same[NotSlower] < gates*8/10 {
				t.Errorf("%s: the same build passed only %d of %d gates", name, same[NotSlower], gates)
			}
		}
		if slow := count(1.1, 100); slow[Slower] < gates*9/10 || slow[NotSlower] > gates/100 {
			t.Errorf("%s: %d gates of a build that is 10%% slower gave %v", name, gates, slow)
		}
	}
}
