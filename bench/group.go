package bench

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// group is the workers of the jobs of one size. They are in key order, so that a job's input is the
// records in the order of their numbers.
type group struct {
	*run
	workers []*launch.Worker
	// These are by worker, and known once the group has been probed.
	limits   []*resultfile.Limits
	machines []resultfile.Host
}

func (r *run) group(size int) *group {
	return &group{
		run: r, workers: r.cluster.Workers(size),
		limits: make([]*resultfile.Limits, size), machines: make([]resultfile.Host, size),
	}
}

// ask calls a method on all of a group's agents at once, and returns their answers by worker.
func ask[Request, Answer any](
	ctx context.Context, g *group, method launch.Method[Request, Answer], request func(*launch.Worker) Request,
) ([]Answer, error) {
	answers := make([]Answer, len(g.workers))
	return answers, g.cluster.Each(ctx, g.workers, func(ctx context.Context, w *launch.Worker) (err error) {
		answers[w.InJob.Index], err = method.Call(ctx, w.Agent, request(w))
		return err
	})
}

// same is the request for ask that is the same for every worker.
func same[Request any](request Request) func(*launch.Worker) Request {
	return func(*launch.Worker) Request { return request }
}

// clear removes what probes and trials have left, and some inputs.
func (g *group) clear(ctx context.Context, inputs []inputID) error {
	for _, made := range g.made {
		made.prepared = nil
		for _, id := range inputs {
			delete(made.inputs, id)
		}
	}
	_, err := ask(ctx, g, clearMethod, func(w *launch.Worker) clearRequest { return clearRequest{w.Claims, inputs} })
	if err != nil || g.Store == "" {
		return err
	}
	return g.clearStore(ctx, inputs)
}

// describe returns the workers as they are before any job. Their names are the user's words, not their scratch.
func (g *group) describe() []resultfile.Worker {
	workers := make([]resultfile.Worker, len(g.workers))
	for i, w := range g.workers {
		workers[i] = resultfile.Worker{
			Name: w.Host.Name + ":" + w.Data.Paths[0], Memory: w.Budget.Memory, Threads: w.Budget.UsableThreads(),
			Host: g.machines[i], Limits: g.limits[i], Dirs: g.dirs[w.Agent],
		}
		if w.Node != nil {
			// From inside its node, a worker sees only that node's cores.
			workers[i].NUMANode, workers[i].Host.Cores = &w.Node.ID, w.Offer.Threads
		}
	}
	return workers
}

// asGiven returns the --dir or --tmp, as the user wrote it, that has the worker's scratch with this path in it.
// Any other path is the user's own already.
func (g *group) asGiven(w *launch.Worker, path string) string {
	given := slices.Concat(w.GivenDirs, g.Tmp)
	for i, scratch := range slices.Concat(w.Data.Scratch, w.Runs.Scratch) {
		if i < len(given) && strings.HasPrefix(path, scratch) {
			return given[i]
		}
	}
	return path
}

// annotate gives a trial's workers their names, directories, nodes and limits.
func (g *group) annotate(reported []resultfile.Worker) {
	known, unmatched := g.describe(), slices.Clone(g.workers)
	for i := range reported {
		r := &reported[i]
		// On shared storage a worker is known by its address alone, and those of a host are alike.
		address, _ := netip.ParseAddrPort(r.Name)
		j := slices.IndexFunc(unmatched, func(w *launch.Worker) bool {
			return strings.Contains(r.Name, w.Data.Scratch[0]) || address.Addr() == w.IPs()[0]
		})
		if j >= 0 {
			k := known[unmatched[j].InJob.Index]
			r.Name, r.Limits, r.Dirs, r.NUMANode = k.Name, k.Limits, k.Dirs, k.NUMANode
			for d := range r.Disks {
				r.Disks[d].Path = g.asGiven(unmatched[j], r.Disks[d].Path)
			}
			r.Host.Cores = max(r.Host.Cores, k.Host.Cores)
			unmatched = slices.Delete(unmatched, j, j+1)
		}
	}
}

// observer returns the display. If that shows the workers, it is told their names and limits too.
func (g *group) observer() job.Observer {
	if watcher, watches := g.display.(job.Watcher); watches {
		return annotator{g.display, watcher, g}
	}
	return g.display
}

type annotator struct {
	job.Observer
	watcher job.Watcher
	group   *group
}

func (a annotator) Watch(s job.Snapshot) {
	a.group.annotate(s.Workers)
	a.watcher.Watch(s)
}
