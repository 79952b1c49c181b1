package cli

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/launch/agent"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/launch/kube"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// JobSite returns where the workers of a job on shared storage run, if this process starts them.
func (h *Hosts) JobSite(config master.Config, resources Resources, shuffle Shuffle) (cluster.Site, error) {
	site, err := h.Site()
	site.ServeInProcess = agent.ServeInProcess
	site.Memory = resources.Memory
	site.Threads = resources.Threads
	site.JoinTimeout = config.JoinTimeout
	site.WorkerTimeout = config.WorkerTimeout
	site.StallTimeout = config.StallTimeout
	site.Paths = call.Paths{
		Tmp: resources.Tmp, Networks: shuffle.Networks, DirFlag: "-o",
		Inputs: config.Inputs, InputAdvice: "the input must be at the same path on every host",
	}
	if site.Kube != nil {
		site.Kube.Memory = site.Memory
		site.Kube.Threads = site.Threads
	}
	// On a cluster the output is on a file server, which is no place for runs.
	site.SystemTmp = !site.IsLocal() || location.IsObject(config.Output)
	site.UsesStore = slices.ContainsFunc(append([]string{config.Output}, config.Inputs...), location.IsObject)
	if !site.SystemTmp && len(site.Tmp) == 0 {
		site.Dirs = []string{config.Output}
	}
	return site, err
}

// UseOwnPaths readies a site for paths that each host looks up for itself.
func UseOwnPaths(site *cluster.Site, paths ...string) (err error) {
	site.Expands = true
	site.UsesStore = slices.ContainsFunc(paths, location.IsObject)
	if slices.ContainsFunc(paths, location.IsRelative) {
		site.Here, err = os.Getwd()
	}
	return err
}

// AgentsOn returns the number of agents for Cluster.Start, given --workers.
func AgentsOn(site cluster.Site, workers int) int {
	if site.Kube != nil {
		return cmp.Or(workers, kube.DefaultPods)
	}
	return workers
}

// Launched is a job whose workers this process starts.
type Launched struct {
	Site    cluster.Site
	Shuffle Shuffle
	// Restarts is how often each worker may be started again.
	Restarts int
}

// Run is the job's master. If the job has no Output, each worker sorts its host's Inputs into its Dirs.
func (l Launched) Run(ctx context.Context, config master.Config) (resultfile.Trial, error) {
	config.Workers = AgentsOn(l.Site, config.Workers)
	config.Transport = protocol.Transport(l.Shuffle.Transport)
	config.Compress = protocol.Compression(l.Shuffle.Compress)
	trial := resultfile.Trial{Settings: config.Settings(false)}
	trial.Settings.Workers = cmp.Or(config.Workers, len(l.Site.Hosts))
	agents := &cluster.Cluster{Site: l.Site, Note: config.Observer.Note}
	isShared := config.Output != ""
	var err error
	if l.Site.IsLocal() { // input that cannot be read is refused before the output's directory is made
		_, err = input.ListInputs(slices.DeleteFunc(slices.Clone(config.Inputs), location.IsObject))
	} else if isShared {
		err = agents.MakeInputsAbsolute()
	}
	if err == nil {
		err = agents.Start(ctx, config.Workers, nil)
	}
	if err == nil {
		workers := agents.Workers(len(agents.Agents))
		for i := 0; i < len(workers) && !isShared; i++ {
			workers[i].Inputs = workers[i].GivenInputs
			workers[i].Outputs = workers[i].Data.Paths
		}
		trial, err = agents.Run(ctx, config, workers, l.Restarts)
	}
	if err = agents.Close(ctx, err); err != nil {
		trial.Fail(err)
	}
	return trial, err
}
