package bench

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// maxBurnInWorkers bounds a burn-in's trials times their workers, and so its result file.
const maxBurnInWorkers = 40_000

// steps returns the trials to run. Each is decided once the one before has been recorded.
func (r *run) steps(ctx context.Context) iter.Seq[step] {
	switch {
	case r.Within > 0:
		return r.search(ctx)
	case r.Duration > 0:
		return r.burnIn()
	}
	return slices.Values(sweep(&r.Options))
}

// burnIn repeats every combination, round after round, until the time is up.
func (r *run) burnIn() iter.Seq[step] {
	return func(yield func(step) bool) {
		start, trials, workers := time.Now(), 0, 0
		for trials == 0 || time.Since(start) < r.Duration {
			for _, c := range combinations(r.Sweep) {
				trials, workers = trials+1, workers+c.workers
				left := max(r.Duration-time.Since(start), 0).Round(time.Second)
				if !yield(step{combination: c,
					name: c.named(r.Sweep, fmt.Sprintf("trial %d, with %v to go", trials, left))}) {
					return
				}
			}
			if workers >= maxBurnInWorkers && time.Since(start) < r.Duration {
				r.trials[len(r.trials)-1].BurnInCutShort = true
				r.display.Note("warning: the burn-in ends early, as its result file is full; give it a larger --size")
				return
			}
		}
	}
}

// attempt is a size that has been sorted, and its median time.
type attempt struct {
	bytes   int64
	seconds float64
}

const (
	// A search ends when a size is within nearEnough of the time, or of a size that takes too long.
	nearEnough  = 0.05
	maxAttempts = 12
	// maxGrowth bounds a step either way. A small job's rate may be the page cache's.
	maxGrowth = 10
)

// nextSize returns the size to try after some, to find the most that sorts within so many seconds, or false at the end.
func nextSize(tried []attempt, within float64) (int64, bool) {
	var fits attempt
	tooLarge := int64(maxSize)
	for _, a := range tried {
		if a.seconds <= within && a.bytes > fits.bytes {
			fits = a
		}
	}
	for _, a := range tried {
		if a.seconds > within && a.bytes > fits.bytes {
			tooLarge = min(tooLarge, a.bytes)
		}
	}
	if len(tried) >= maxAttempts || fits.seconds >= (1-nearEnough)*within ||
		float64(fits.bytes) >= (1-nearEnough)*float64(tooLarge) {
		return 0, false
	}
	// The time is taken to lie on a line through the last two sizes, or through the last and zero.
	last, before := tried[len(tried)-1], attempt{}
	if n := len(tried); n > 1 && float64(last.bytes-tried[n-2].bytes)*(last.seconds-tried[n-2].seconds) > 0 {
		before = tried[n-2]
	}
	rate := float64(last.bytes-before.bytes) / (last.seconds - before.seconds)
	size := float64(last.bytes) + rate*((1-nearEnough/2)*within-last.seconds)
	size = min(max(size, float64(last.bytes)/maxGrowth), float64(last.bytes)*maxGrowth)
	if size <= float64(fits.bytes) || size >= float64(tooLarge) {
		size = min(float64(fits.bytes+tooLarge)/2, maxGrowth*float64(max(fits.bytes, last.bytes)))
	}
	return int64(size), int64(size) > fits.bytes
}

// search looks for the most data that sorts in time. It ends at a failure.
func (r *run) search(ctx context.Context) iter.Seq[step] {
	return func(yield func(step) bool) {
		var tried []attempt
		var spent []inputID
		for c, more := combinations(r.Sweep)[0], true; more; c.id++ {
			for trial := range r.Trials {
				name := fmt.Sprintf("size %d (%s)", len(tried)+1, doc.Bytes(c.bytes))
				if r.Trials > 1 {
					name += fmt.Sprintf(", trial %d of %d", trial+1, r.Trials)
				}
				if !yield(step{combination: c, spent: spent, name: name}) || r.trials[len(r.trials)-1].Failure() != "" {
					return
				}
				spent = nil
			}
			series := (&resultfile.File{Trials: r.trials[len(r.trials)-r.Trials:]}).Series()
			tried, spent = append(tried, attempt{c.bytes, series[0].Typical().Seconds}), []inputID{c.id}
			last := c.bytes
			next, wanted := nextSize(tried, r.Within.Seconds())
			c.dataset = c.withBytes(next)
			if more = wanted && c.bytes > 0 && c.bytes != last; more && c.bytes > last {
				c.bytes, more = r.fitDisks(ctx, c, last, spent)
			}
		}
	}
}

// fitDisks lowers a size until the disks have room for it, or returns false if it would be hardly more than least.
func (r *run) fitDisks(ctx context.Context, c combination, least int64, spent []inputID) (int64, bool) {
	g := r.groups[c.workers]
	err := g.clear(ctx, spent)
	for ; err == nil || launch.IsReported(err); c.dataset = c.withBytes(c.bytes / 10 * 9) {
		if err != nil && float64(c.bytes) < (1+nearEnough)*float64(least) {
			r.display.Note("warning: the search ends, as the disks have no room for more: " + err.Error())
			return 0, false
		}
		err = r.cluster.Each(ctx, g.workers, func(ctx context.Context, w *launch.Worker) error {
			need := roomNeeded([]step{{combination: c}}, func(int) (int, mem.Budget) { return w.OnHost.Of, w.Budget })
			return r.checkHost(ctx, w.Agent, need)
		})
		if err == nil {
			break
		}
	}
	return c.bytes, true // any other failure is met again by the trial, which reports it
}
