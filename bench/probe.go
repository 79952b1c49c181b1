package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

// sparePatience is how long peers have to answer on a transport that no trial needs.
const sparePatience = 2 * time.Second

// probe measures all workers at once, a step at a time. A transport that does not work is an error
// if it is the only one that is needed, or if none works, and otherwise a warning.
func (g *group) probe(ctx context.Context, e effort, needed []netshuffle.Transport) error {
	for {
		// The others have measured on their own while an agent was away.
		restarts := g.cluster.Restarts()
		err := g.probeOnce(ctx, e, needed, restarts)
		if g.cluster.Restarts() == restarts || ctx.Err() != nil || g.cluster.Failures() != nil {
			return err
		}
	}
}

func (g *group) probeOnce(ctx context.Context, e effort, needed []netshuffle.Transport, restarts int) error {
	g.display.Note("probe: the limits of " + english.Plural(len(g.workers), "worker", ""))
	for i := range g.limits {
		g.limits[i] = &resultfile.Limits{NoLink: g.workers[i].Host.SharesNode}
	}
	if err := g.probeMachines(ctx, e); err != nil {
		return err
	}
	broken := 0
	for _, transport := range netshuffle.AllTransports() {
		err := g.probeTransport(ctx, transport, e, slices.Contains(needed, transport))
		if err == nil {
			continue
		}
		broken++
		err = fmt.Errorf("%s does not work between the workers: %w", strings.ToUpper(string(transport)), err)
		if broken == len(netshuffle.AllTransports()) || slices.Equal(needed, []netshuffle.Transport{transport}) ||
			ctx.Err() != nil || g.cluster.Failures() != nil || g.cluster.Restarts() > restarts {
			return err
		}
		g.display.Note("warning: " + err.Error())
	}
	if warning := slowQUIC(g.describe()); warning != "" && (needed == nil || slices.Contains(needed, netshuffle.QUIC)) {
		g.display.Note(warning)
	}
	if g.Store != "" {
		if err := g.probeStore(ctx, e); err != nil {
			return err
		}
	}
	return g.clear(ctx, nil)
}

func (g *group) probeMachines(ctx context.Context, e effort) error {
	for _, step := range probeSteps {
		answers, measured, err := g.measure(ctx, e, step, allDisks)
		if err != nil {
			return err
		}
		for i, answer := range answers {
			limits := g.limits[i]
			*step.rateIn(limits), g.machines[i] = answer.Rate, answer.Machine
			limits.NoDevice = limits.NoDevice || answer.NoDevice
			limits.Unsteady = append(limits.Unsteady, measured.unsteady(i, string(step))...)
			for j, disk := range answer.Disks {
				if j == len(limits.Disks) {
					limits.Disks = append(limits.Disks,
						resultfile.DiskLimits{Path: g.asGiven(g.workers[i], disk.Dir), ID: disk.ID})
				}
				*step.diskRateIn(&limits.Disks[j].DiskRates) = disk.Rate
			}
		}
	}
	if e.eachDisk {
		return g.probeEachDisk(ctx, e)
	}
	return nil
}

// measure repeats a step on all workers, and returns their last answers.
func (g *group) measure(
	ctx context.Context, e effort, step probeStep, disk int,
) (answers []measurement, measured rounds, err error) {
	if !step.usesDisks() {
		e.longest = 0
	}
	measured, err = e.repeat(func(duration time.Duration) (rates []float64, err error) {
		answers, err = ask(ctx, g, measureMethod, func(w *launch.Worker) measureRequest {
			return measureRequest{step, duration, disk, w.Claims, w.Budget, w.OnHost.Of, w.IPs()}
		})
		for _, answer := range answers {
			rates = append(rates, answer.Rate)
		}
		return rates, err
	})
	return answers, measured, err
}

// probeEachDisk measures the first disk of every worker, then the second, and so on. A disk that is faster
// alone shares a controller or a bus with the others.
func (g *group) probeEachDisk(ctx context.Context, e effort) error {
	disks := 0
	for _, limits := range g.limits {
		disks = max(disks, len(limits.Disks))
	}
	e.longest /= 2
	for disk := 0; disk < disks && disks > 1; disk++ {
		written, _, err := g.measure(ctx, e, diskWrite, disk)
		if err != nil {
			return err
		}
		read, _, err := g.measure(ctx, e, diskRead, disk)
		if err != nil {
			return err
		}
		for i, limits := range g.limits {
			if disk < len(limits.Disks) {
				limits.Disks[disk].WriteAlone, limits.Disks[disk].ReadAlone = written[i].Rate, read[i].Rate
			}
		}
	}
	return nil
}

func (g *group) probeTransport(ctx context.Context, transport netshuffle.Transport, e effort, needed bool) error {
	if len(g.workers) == 1 {
		return nil
	}
	patience := g.cluster.WorkerTimeout
	if !needed {
		patience = min(patience, sparePatience)
	}
	addresses, err := ask(ctx, g, listenMethod, func(w *launch.Worker) listenRequest {
		return listenRequest{transport, w.IPs(), g.cluster.Token, w.Data.Join(probeName)[0], w.Budget, len(g.workers)}
	})
	if err != nil {
		return err
	}
	places := placesOf(g.workers, addresses)
	_, err = ask(ctx, g, greetMethod, func(w *launch.Worker) greetRequest {
		return greetRequest{places.peersOf(w.InJob.Index), patience}
	})
	if err != nil {
		return err
	}
	// TCP shows the link's own rate. The others, and loopback, show what the cores can do.
	isLink := transport == netshuffle.TCP && places.hosts() > 1
	if !isLink {
		e.longest = e.first
	}
	measured, err := g.flood(ctx, e)
	if err != nil {
		return err
	}
	for i, limits := range g.limits {
		*limits.Transport(string(transport)) = measured.last()[i]
		if isLink {
			limits.Unsteady = append(limits.Unsteady, measured.unsteady(i, "link")...)
		}
	}
	if !isLink {
		return nil
	}
	return g.probePaths(ctx, e, places, patience)
}

// flood measures what every worker receives from its peers. In the first round the windows still grow.
func (g *group) flood(ctx context.Context, e effort) (rounds, error) {
	var latest time.Duration
	measure := func(duration time.Duration) ([]float64, error) {
		latest = duration
		return ask(ctx, g, floodMethod, same(duration))
	}
	measured, err := e.repeat(measure)
	if err != nil || e.longest <= e.first {
		return measured, err
	}
	return measured, measured.confirm(func() ([]float64, error) { return measure(latest) })
}

// probePaths measures pairs of hosts. In each round, every host fetches from one other and serves one other.
func (g *group) probePaths(ctx context.Context, e effort, places places, patience time.Duration) error {
	e.longest = 2 * e.first
	for _, shift := range places.shifts(e.pairRounds) {
		_, err := ask(ctx, g, greetMethod, func(w *launch.Worker) greetRequest {
			return greetRequest{places.addresses(places.shifted(w.InJob.Index, shift)), patience}
		})
		if err != nil {
			return err
		}
		measured, err := g.flood(ctx, e)
		if err != nil {
			return err
		}
		for i, limits := range g.limits {
			from := g.workers[places.shifted(i, shift)[0]]
			limits.Paths = append(limits.Paths,
				resultfile.PathLimit{From: from.IPs()[0].String(), Rate: measured.last()[i]})
		}
	}
	return nil
}

// slowQUIC returns a warning if QUIC reaches under half of TCP's rate on a real link.
func slowQUIC(workers []resultfile.Worker) string {
	advice := analysis.SlowQUIC(analysis.ClusterLimits(workers))
	if advice == "" || analysis.OnLoopback(workers) {
		return ""
	}
	return "warning: between these workers " + advice
}
