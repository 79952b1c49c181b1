package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

const (
	// How long each of the eight measures takes, in a benchmark and in a probe of its own.
	briefStep = 200 * time.Millisecond
	fullStep  = 500 * time.Millisecond
	// A link that brings in less than enoughBytes in a step is measured for slowLinkStep instead:
	// what was under way as the step began and ended would weigh too much.
	enoughBytes  = 4 << 20
	slowLinkStep = 1200 * time.Millisecond
	// sparePatience is how long peers have to answer on a transport that no trial needs.
	sparePatience = 2 * time.Second
)

// probe measures all workers at once, a step at a time. A transport that does not work is an error
// if it is the only one that is needed, or if none works, and otherwise a warning.
func (g *group) probe(ctx context.Context, duration time.Duration, needed []netshuffle.Transport) error {
	g.display.Note("probe: the limits of " + english.Plural(len(g.workers), "worker", ""))
	for i := range g.limits {
		g.limits[i] = &resultfile.Limits{}
	}
	if err := g.probeMachines(ctx, duration); err != nil {
		return err
	}
	broken := 0
	for _, transport := range cli.Transports {
		err := g.probeTransport(ctx, transport, duration, slices.Contains(needed, transport))
		if err == nil {
			continue
		}
		broken++
		err = fmt.Errorf("%s does not work between the workers: %w", strings.ToUpper(string(transport)), err)
		if broken == len(cli.Transports) || slices.Equal(needed, []netshuffle.Transport{transport}) ||
			ctx.Err() != nil || g.cluster.Failures() != nil {
			return err
		}
		g.display.Note("warning: " + err.Error())
	}
	if warning := slowQUIC(g.describe()); warning != "" && (needed == nil || slices.Contains(needed, netshuffle.QUIC)) {
		g.display.Note(warning)
	}
	return g.clear(ctx, nil)
}

func (g *group) probeMachines(ctx context.Context, duration time.Duration) error {
	for _, step := range probeSteps {
		answers, err := ask(ctx, g, measureMethod, func(w *launch.Worker) measureRequest {
			return measureRequest{step, duration, w.Claims, w.Budget, w.OnHost.Of, w.IPs}
		})
		if err != nil {
			return err
		}
		for i, answer := range answers {
			limits := g.limits[i]
			*step.rateIn(limits), g.machines[i] = answer.Rate, answer.Machine
			limits.NoDevice = limits.NoDevice || answer.NoDevice
		}
	}
	return nil
}

func (g *group) probeTransport(
	ctx context.Context, transport netshuffle.Transport, duration time.Duration, needed bool,
) error {
	if len(g.workers) == 1 {
		return nil
	}
	patience := g.cluster.WorkerTimeout
	if !needed {
		patience = min(patience, sparePatience)
	}
	addresses, err := ask(ctx, g, listenMethod, func(w *launch.Worker) listenRequest {
		return listenRequest{transport, w.IPs, g.cluster.Token, w.Data.Join(probeName)[0], w.Budget, len(g.workers)}
	})
	if err != nil {
		return err
	}
	_, err = ask(ctx, g, greetMethod, func(w *launch.Worker) greetRequest {
		return greetRequest{peersOf(addresses, w.InJob.Index), patience}
	})
	if err != nil {
		return err
	}
	// The first measure, while the windows grow, only tells a slow link.
	rates, err := ask(ctx, g, floodMethod, same(duration/2))
	if err != nil {
		return err
	}
	if slices.Min(rates)*duration.Seconds() < enoughBytes {
		duration = slowLinkStep
	}
	if rates, err = ask(ctx, g, floodMethod, same(duration)); err != nil {
		return err
	}
	for i, rate := range rates {
		*g.limits[i].Transport(string(transport)) = rate
	}
	return nil
}

// slowQUIC returns a warning if QUIC reaches under half of TCP's rate on a real link.
func slowQUIC(workers []resultfile.Worker) string {
	advice := report.SlowQUIC(report.ClusterLimits(workers))
	if advice == "" || report.OnLoopback(workers) {
		return ""
	}
	return "warning: between these workers " + advice
}
