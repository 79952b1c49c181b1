package bench

import (
	"math"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// A rate is steady when two rounds in a row are within steadyShare. It has wandered if the last two are
	// further apart than wanderShare, and had a burst if the first was burstFactor times the last.
	steadyShare, wanderShare, burstFactor = 0.07, 0.15, 1.5
	// Below slowRate, in bytes per second, rounds may grow to slowRound at least. In a short one, what was under way as
	// it began and ended would weigh too much.
	slowRate, slowRound = 25e6, 1600 * time.Millisecond
	// A link under laggingShare of the median gets up to confirmations more rounds.
	laggingShare, confirmations = 0.9, 2
)

// effort says how thorough a probe is.
type effort struct {
	// A measure is repeated, each round twice as long as the last, until it is steady or a round takes longest.
	// If that is zero there is one round.
	first, longest time.Duration
	// pairRounds bounds how many other hosts each host is measured with, one at a time.
	pairRounds int
	eachDisk   bool // alone too
}

// A benchmark's probe is brief, and a probe of its own is full.
var (
	brief = effort{first: 200 * time.Millisecond, longest: 600 * time.Millisecond, pairRounds: 4}
	full  = effort{first: 500 * time.Millisecond, longest: 2000 * time.Millisecond, pairRounds: 16, eachDisk: true}
)

// rounds is the rates of one measure, by round and then by worker.
type rounds [][]float64

// repeat calls measure until every worker's rate is steady, or the effort is spent.
func (e effort) repeat(measure func(time.Duration) ([]float64, error)) (all rounds, _ error) {
	for duration := e.first; ; {
		start := time.Now()
		rates, err := measure(duration)
		if err != nil {
			return nil, err
		}
		all = append(all, rates)
		if e.longest == 0 || len(all) > 1 && (all.isSteady() || duration >= e.longest) {
			return all, nil
		}
		if slices.ContainsFunc(rates, func(rate float64) bool { return 0 < rate && rate < slowRate }) {
			duration, e.longest = max(duration, slowRound/4), max(e.longest, slowRound)
		}
		// A slow device overruns a short round, and would give the same false rate again.
		duration = min(2*max(duration, time.Since(start)), e.longest)
	}
}

// confirm measures again while some rate lags, and keeps each worker's best. One retransmission timeout makes a
// healthy link look slow for a round, and the verdict would blame it.
func (r rounds) confirm(measure func() ([]float64, error)) error {
	best := r.last()
	for range confirmations {
		if slices.Min(best) >= laggingShare*slices.Sorted(slices.Values(best))[len(best)/2] {
			break
		}
		rates, err := measure()
		if err != nil {
			return err
		}
		for worker, rate := range rates {
			best[worker] = max(best[worker], rate)
		}
	}
	return nil
}

func (r rounds) last() []float64 { return r[len(r)-1] }

// change returns by what share a worker's last two rates differ.
func (r rounds) change(worker int) float64 {
	before, last := r[len(r)-2][worker], r.last()[worker]
	return math.Abs(last-before) / max(last, before, 1)
}

func (r rounds) isSteady() bool {
	for worker := range r.last() {
		if r.change(worker) > steadyShare {
			return false
		}
	}
	return true
}

// unsteady says how a worker's rate failed to hold, if it did.
func (r rounds) unsteady(worker int, measure string) []resultfile.Unsteady {
	first, last := r[0][worker], r.last()[worker]
	switch {
	case first > burstFactor*last:
		return []resultfile.Unsteady{{Measure: measure, First: first, Last: last, Burst: true}}
	// The first round may only have warmed up.
	case len(r) > 2 && r.change(worker) > wanderShare:
		return []resultfile.Unsteady{{Measure: measure, First: r[len(r)-2][worker], Last: last}}
	}
	return nil
}
