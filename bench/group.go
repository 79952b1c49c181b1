package bench

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/probe"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

// group is the workers of the jobs of one size. They are in key order, so that a job's input is the
// records in the order of their numbers.
type group struct {
	*benchmark
	workers []*cluster.Worker
	// probed has each worker's limits, once the group has been probed.
	probed []probe.Worker
	broken map[netshuffle.Transport]error
}

func (b *benchmark) group(size int) *group {
	return &group{benchmark: b, workers: b.cluster.Workers(size)}
}

// ask calls a method on all of a group's agents at once, and returns their answers by worker.
func ask[Request, Answer any](
	ctx context.Context, g *group, method call.Method[Request, Answer], request func(*cluster.Worker) Request,
) ([]Answer, error) {
	answers := make([]Answer, len(g.workers))
	return answers, g.cluster.Each(ctx, g.workers, func(ctx context.Context, w *cluster.Worker) (err error) {
		answers[w.InJob.Index], err = method.Call(ctx, w.Agent, request(w))
		return err
	})
}

// same makes ask send one request to every worker.
func same[Request any](request Request) func(*cluster.Worker) Request {
	return func(*cluster.Worker) Request { return request }
}

// clear removes what probes and trials have left, and some inputs.
func (g *group) clear(ctx context.Context, inputs []inputID) error {
	names := []string{outputName, probe.DirName}
	for _, id := range inputs {
		names = append(names, id.name())
	}
	for _, files := range g.files {
		files.Prepared = nil
		for _, id := range inputs {
			delete(files.Inputs, id.name())
		}
	}
	_, err := ask(ctx, g, hostdata.Clear, func(w *cluster.Worker) hostdata.ClearRequest {
		request := hostdata.ClearRequest{
			Claims: w.Claims, Names: append([]string{linksName, stagedName, tmpName}, names...),
		}
		if g.Store != "" && w.InJob.Index == 0 {
			for _, name := range names {
				request.Prefixes = append(request.Prefixes, g.inStore(name+"/"))
			}
		}
		return request
	})
	return err
}

// describe returns the workers as they are before any job. Each is named by its first directory, not its scratch.
func (g *group) describe() []resultfile.Worker {
	workers := make([]resultfile.Worker, len(g.workers))
	for i, w := range g.workers {
		workers[i] = resultfile.Worker{
			Name: w.Host.Name + ":" + w.Data.Paths[0], Memory: w.Budget.Memory, Threads: w.Budget.UsableThreads(),
			Dirs: g.files[w.Agent].dirs,
		}
		if g.probed != nil {
			workers[i].Host = g.probed[i].Machine
			workers[i].Limits = &g.probed[i].Limits
		}
		if w.Node != nil {
			// From inside its node, a worker sees only that node's cores.
			workers[i].NUMANode = &w.Node.ID
			workers[i].Host.Cores = w.Offer.Threads
		}
	}
	return workers
}

// asGiven turns a path in the worker's scratch into the --dir or --tmp that holds it, as the user wrote that.
// It returns any other path as it is.
func (g *group) asGiven(w *cluster.Worker, path string) string {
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
	names := g.cluster.HostNames()
	known, unmatched := g.describe(), slices.Clone(g.workers)
	for i := range reported {
		r := &reported[i]
		names.Give(&r.Host)
		// On shared storage a worker is known by its address alone, and one host's workers are interchangeable.
		address, _ := netip.ParseAddrPort(r.Name)
		j := slices.IndexFunc(unmatched, func(w *cluster.Worker) bool {
			return strings.Contains(r.Name, w.Data.Scratch[0]) || address.Addr() == w.IPs()[0]
		})
		if j >= 0 {
			k := known[unmatched[j].InJob.Index]
			r.Name = k.Name
			r.Limits = k.Limits
			r.Dirs = k.Dirs
			r.NUMANode = k.NUMANode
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
