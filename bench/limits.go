package bench

import (
	"context"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/probe"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

// settleCache makes a benchmark warm if it is cold only by default, and cannot be cold here. This is decided before the
// first trial, so that a trial which is reported as warm can be compared with one that ran with Options.Warm.
func (b *benchmark) settleCache(ctx context.Context) error {
	if b.Warm || b.Cold {
		return nil
	}
	obstacle, err := b.group(len(b.cluster.Agents)).obstacleToCold(ctx)
	if obstacle != "" {
		b.Warm = true
		b.noteOnce("warning: " + obstacle + ", so this benchmark is warm and does not measure the disks")
	}
	return err
}

// obstacleToCold says why the data would not pass a device, or returns nothing if it would.
func (g *group) obstacleToCold(ctx context.Context) (string, error) {
	inMemory, err := ask(ctx, g, hostdata.InMemory, same(g.cluster.Inputs))
	if err != nil {
		return "", err
	}
	if i := slices.Index(inMemory, true); i >= 0 {
		return "--input is in the memory of " + g.workers[i].Host.Name, nil
	}
	if g.Store != "" {
		return "", nil // the directories hold only runs, which may fit in memory
	}
	if len(g.Tmp) > 0 {
		inMemory, err := ask(ctx, g, hostdata.InMemory, func(w *cluster.Worker) []string { return w.Runs.Paths })
		if err != nil {
			return "", err
		}
		if i := slices.Index(inMemory, true); i >= 0 {
			return "--tmp is in the memory of " + g.workers[i].Host.Name, nil
		}
	}
	i, err := g.newProbe().WithoutDevice(ctx)
	if err != nil || i < 0 {
		return "", err
	}
	return "files in --dir on " + g.workers[i].Host.Name + " were not seen to pass a device", nil
}

// newProbe describes the workers as they are now. An agent that is started again may have other addresses.
func (g *group) newProbe() *probe.Group {
	restarts := g.cluster.Restarts()
	p := &probe.Group{
		Each: func(ctx context.Context, do func(context.Context, int) error) error {
			return g.cluster.Each(ctx, g.workers, func(ctx context.Context, w *cluster.Worker) error {
				return do(ctx, w.InJob.Index)
			})
		},
		LostAgent: func() bool { return g.cluster.Failures() != nil || g.cluster.Restarts() > restarts },
		Note:      g.noteOnce,
		Step: func(name string, done float64, left time.Duration) {
			g.display.Step("probe: "+name, done, left)
		},
		LeavesOut: g.cluster.LeavesOut,
		Token:     g.cluster.Token,
		Timeout:   g.cluster.WorkerTimeout,
	}
	if g.Store != "" {
		p.StorePrefix = g.inStore(probe.DirName)
	}
	for _, w := range g.workers {
		p.Workers = append(p.Workers, probe.Worker{
			Share:     probe.Share{Claims: w.Claims, Budget: w.Budget, Neighbours: w.OnHost.Of, IPs: w.IPs()},
			Agent:     w.Agent,
			GivenName: g.cluster.GivenName(w.Agent),
			AsGiven:   func(path string) string { return g.asGiven(w, path) },
			Limits:    resultfile.Limits{NoLink: w.Host.SharesNode},
		})
	}
	return p
}

// probe measures the workers' limits. If an agent is started again meanwhile, the others have been measured without
// its load, so the probe begins anew.
func (g *group) probe(ctx context.Context, effort probe.Effort, needed []netshuffle.Transport) (err error) {
	for again := true; again; {
		g.display.Note("probe: the limits of " + english.Plural(len(g.workers), "worker", ""))
		p := g.newProbe()
		p.Needed = possibleTransports(needed)
		if err = p.Measure(ctx, effort); err == nil {
			err = g.clear(ctx, nil)
		}
		g.display.Close()
		g.probed = p.Workers
		g.broken = p.Broken
		again = p.LostAgent() && ctx.Err() == nil && g.cluster.Failures() == nil
	}
	return err
}
