package probe

import (
	"math"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/measure/netprobe"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// A rate is steady when two rounds in a row differ by at most steadyShare.
	steadyShare = 0.07
	// A rate has wandered if its last two rounds differ by more than wanderShare.
	wanderShare = 0.15
	// A rate had a burst if its first round was burstFactor times its last.
	burstFactor = 1.5
	// Below slowRate, in bytes per second, rounds may grow to at least slowRound. In a shorter round, the requests
	// that were under way as it began and ended would weigh too much.
	slowRate  = 25e6
	slowRound = 1600 * time.Millisecond
	// maxTests bounds the rounds that measure again what has seemed slow: of paths, and of disks.
	maxTests     = 16
	maxDiskTests = 32
)

// Effort says how thorough a probe is.
type Effort struct {
	// A measurement is repeated, each round twice as long as the last, until it is steady or a round takes longest.
	// If longest is zero there is one round.
	first, longest time.Duration
	// eachDisk measures each disk alone too.
	eachDisk bool
	// flood times a round on the network. At least leastRounds measure paths, and all do if those find a slow one.
	flood       netprobe.Timing
	leastRounds int
	// packets is how many each host sends to find loss.
	packets int
	// onlyParts leaves out the rates that say nothing of a single disk, link or processor.
	onlyParts bool
}

// A benchmark's probe is Brief, and "dsort probe" is Full. Closing follows the trials, to see what has changed.
var (
	Brief = Effort{
		first: 200 * time.Millisecond, longest: 600 * time.Millisecond, leastRounds: 3, packets: 600,
		flood: netprobe.Timing{WarmUp: 120 * time.Millisecond, Window: 250 * time.Millisecond,
			Linger: 30 * time.Millisecond},
	}
	Full = Effort{
		first: 500 * time.Millisecond, longest: 2 * time.Second, eachDisk: true, leastRounds: math.MaxInt,
		packets: 4000,
		flood:   slowTiming,
	}
	Closing = Effort{
		first: Full.first, longest: Full.longest, leastRounds: Brief.leastRounds, packets: Full.packets / 2,
		flood: Full.flood, onlyParts: true,
	}
)

// rounds is the rates of one measurement, by round and then by worker.
type rounds [][]float64

// repeat calls measure until every worker's rate is steady, or the effort is spent.
func (e Effort) repeat(measure func(time.Duration) ([]float64, error)) (all rounds, _ error) {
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
			duration = max(duration, slowRound/4)
			e.longest = max(e.longest, slowRound)
		}
		// A slow device overruns a short round, and would give the same false rate again.
		duration = min(2*max(duration, time.Since(start)), e.longest)
	}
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
