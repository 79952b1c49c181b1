package bench

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/dsort/dsort/bench/internal/contest"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// maxBurnInWorkers bounds the sum of the workers of a burn-in's trials, and so the size of its result file.
const maxBurnInWorkers = 40_000

// steps returns the trials to run. Each is decided once the one before has been recorded.
func (b *benchmark) steps(ctx context.Context) iter.Seq[step] {
	switch {
	case b.Within > 0:
		return b.search(ctx)
	case b.Duration > 0:
		return b.burnIn()
	}
	return slices.Values(sweep(&b.Options, b.choices))
}

// burnIn repeats every configuration, round after round, until the time is up.
func (b *benchmark) burnIn() iter.Seq[step] {
	return func(yield func(step) bool) {
		start := time.Now()
		var trials, workers int
		for trials == 0 || time.Since(start) < b.Duration {
			for _, c := range configurations(b.Sweep, b.choices) {
				trials++
				workers += c.workers
				left := max(b.Duration-time.Since(start), 0).Round(time.Second)
				name := c.named(b.Sweep, fmt.Sprintf("trial %d, with %v to go", trials, left))
				if !yield(step{configuration: c, name: name}) {
					return
				}
			}
			if workers >= maxBurnInWorkers && time.Since(start) < b.Duration {
				b.trials[len(b.trials)-1].BurnInCutShort = true
				b.noteOnce("warning: the burn-in ends early, as its result file is full; give it a larger --size")
				return
			}
		}
	}
}

// search looks for the most data that sorts in time. It ends at a failure.
func (b *benchmark) search(ctx context.Context) iter.Seq[step] {
	return func(yield func(step) bool) {
		var tried []contest.Attempt
		var spent []inputID
		for c := configurations(b.Sweep, b.choices)[0]; ; {
			for trial := range b.Trials {
				name := fmt.Sprintf("size %d (%s)", len(tried)+1, doc.Bytes(c.bytes))
				if b.Trials > 1 {
					name += fmt.Sprintf(", trial %d of %d", trial+1, b.Trials)
				}
				if !yield(step{configuration: c, spent: spent, name: name}) ||
					b.trials[len(b.trials)-1].Failure() != "" {
					return
				}
				spent = nil
			}
			series := (&resultfile.File{Trials: b.trials[len(b.trials)-b.Trials:]}).Series()
			last := contest.Attempt{Bytes: c.bytes, Seconds: series[0].Typical().Seconds}
			tried = append(tried, last)
			spent = []inputID{c.id}
			next, more := contest.NextSize(tried, b.Within.Seconds())
			c.dataset = c.withBytes(next)
			c.id++
			if more && c.bytes > last.Bytes {
				c.bytes, more = b.fitDisks(ctx, c, last.Bytes, spent)
			} else if c.bytes == 0 || c.bytes == last.Bytes {
				more = false
			}
			if !more {
				return
			}
		}
	}
}

// fitDisks lowers a size until the disks have room for it, or returns false if it would be hardly more than least.
func (b *benchmark) fitDisks(ctx context.Context, c configuration, least int64, spent []inputID) (int64, bool) {
	g := b.groups[c.workers]
	err := g.clear(ctx, spent)
	for ; err == nil || call.IsReported(err); c.dataset = c.withBytes(c.bytes / 10 * 9) {
		if err != nil && float64(c.bytes) < (1+contest.NearEnough)*float64(least) {
			b.display.Note("warning: the search ends, as the disks have no room for more: " + err.Error())
			return 0, false
		}
		err = b.cluster.Each(ctx, g.workers, func(ctx context.Context, w *cluster.Worker) error {
			need := roomNeeded([]step{{configuration: c}}, func(int) (int, mem.Budget) { return w.OnHost.Of, w.Budget })
			return b.checkHost(ctx, w.Agent, need)
		})
		if err == nil {
			break
		}
	}
	return c.bytes, true // any other failure is met again by the trial, which reports it
}
