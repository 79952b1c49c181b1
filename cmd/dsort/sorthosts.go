package main

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/engine/local"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/jobs/sortjob"
)

// sortRestarts is how often each worker of a sort may be started again.
const sortRestarts = 3

// sortHosts is what sort needs to run on a cluster.
type sortHosts struct {
	cli.Hosts
	workers    int
	localInput bool
	launched   cli.Launched
}

func (s *sortHosts) addFlags(flags *pflag.FlagSet, job *master.Config) {
	s.AddFlags(flags)
	flags.IntVar(&s.workers, "workers", 0, "on a cluster, use `N` workers (default: one on each host)")
	flags.BoolVar(&s.localInput, "local-input", false, "take INPUT from each host's own disks, and "+
		"write the output there")
	cli.TimeoutFlags(flags, &job.JoinTimeout, &job.WorkerTimeout)
	s.launched.Shuffle.AddFlags(flags)
}

// find reads the flags, and reports whether they name any hosts. If so, it readies job.Job for a cluster.
// The directories are those of -O.
func (s *sortHosts) find(cmd *cobra.Command, job *local.Sort, dirs []string, r cli.Resources) (found bool, _ error) {
	config := job.Job
	config.Inputs = job.Inputs
	config.Output = job.Output
	site, err := s.JobSite(config, r, s.launched.Shuffle)
	if err != nil {
		return false, err
	}
	if site.IsLocal() {
		return false, needHosts(cmd, "workers", "local-input", "remote-binary", "join-timeout", "worker-timeout",
			"transport", "compress", "network")
	}
	if len(dirs) == 0 {
		dirs = []string{job.Output}
	}
	paths := slices.Concat(job.Inputs, dirs)
	hasWorkers := cmd.Flags().Changed("workers")
	switch err := site.Check(cmp.Or(s.workers, 1)); {
	case err != nil:
		return true, cli.Usagef("%w", err)
	case hasWorkers && s.workers == 0:
		return true, cli.Usagef("--workers 0 is too few; give at least 1")
	case !s.localInput && job.Output == "":
		return true, cli.Usagef("-O is for each host's own disks; give --local-input, or -o on shared storage")
	case s.localInput && slices.ContainsFunc(paths, location.IsObject):
		return true, cli.Usagef("a store is shared by all hosts; drop --local-input")
	case s.localInput && hasWorkers && site.Kube == nil:
		return true, cli.Usagef("--local-input needs one worker on each host; drop --workers")
	}
	if err := checkHostPaths(paths...); err != nil {
		return true, err
	}
	site.InputAdvice += ", or each host's own with --local-input"
	if s.localInput {
		config = job.Job
		site.Dirs = dirs
		site.SystemTmp = false
		site.InputAdvice = "with --local-input every host needs data of its own there"
		err = cli.UseOwnPaths(&site, paths...)
	}
	config.Workers = s.workers
	config.Planner = sortjob.NewPlanner(job.Options)
	job.Job = config
	s.launched.Site = site
	s.launched.Restarts = sortRestarts
	return true, err
}
