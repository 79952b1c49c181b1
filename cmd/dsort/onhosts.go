package main

import (
	"cmp"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/progress/live"
)

// onHosts is what gen and validate need to work on each host's own paths.
type onHosts struct {
	cli.Hosts
	pods                       int
	joinTimeout, workerTimeout time.Duration

	isOffered bool // the gensort and valsort links have none of the flags
	site      cluster.Site
	bar       atomic.Pointer[live.Bar]
}

func (o *onHosts) addFlags(flags *pflag.FlagSet) {
	o.isOffered = true
	o.AddFlags(flags)
	flags.IntVar(&o.pods, "workers", 0, "with --kube, use `N` pods")
	cli.TimeoutFlags(flags, &o.joinTimeout, &o.workerTimeout)
}

// find reads the flags, and reports whether they name any hosts.
func (o *onHosts) find(cmd *cobra.Command, threads int, paths []string) (found bool, err error) {
	if !o.isOffered {
		return false, nil
	}
	if o.site, err = o.Site(); err != nil {
		return false, err
	}
	if cmd.Flags().Changed("workers") && o.site.Kube == nil {
		return false, cli.Usagef("--workers needs --kube; elsewhere every host takes part")
	}
	if o.site.IsLocal() {
		return false, needHosts(cmd, "remote-binary", "join-timeout", "worker-timeout")
	}
	o.site.Threads = max(threads, 0)
	o.site.JoinTimeout = o.joinTimeout
	o.site.WorkerTimeout = o.workerTimeout
	if err := o.site.Check(cmp.Or(o.pods, 1)); err != nil {
		return true, cli.Usagef("%w", err)
	}
	if err := checkHostPaths(paths...); err != nil {
		return true, err
	}
	return true, cli.UseOwnPaths(&o.site, paths...)
}

// needHosts refuses any of some flags, for a command that runs on this host alone.
func needHosts(cmd *cobra.Command, flags ...string) error {
	for _, flag := range flags {
		if cmd.Flags().Changed(flag) {
			return cli.Usagef("--%s needs --hosts, --slurm or --kube", flag)
		}
	}
	return nil
}

// checkHostPaths refuses paths that mean nothing on another host.
func checkHostPaths(paths ...string) error {
	for _, path := range paths {
		if stream.IsStdin(path) || stream.IsStdout(path) {
			return cli.Usagef("%s is a stream of this host; with --hosts, --slurm or --kube, name stored data", path)
		}
		if err := location.CheckScheme(path); err != nil {
			return err
		}
	}
	return cli.CheckPaths(paths...)
}

// showProgress starts a bar for what the agents do. It is closed when run ends.
func (o *onHosts) showProgress(terminal io.Writer, name string, bytes int64) {
	o.bar.Store(live.NewBar(terminal, name, bytes))
}

// run starts an agent on every host, calls work, and ends the agents.
func (o *onHosts) run(cmd *cobra.Command, work func(*cluster.Cluster) error) error {
	agents := &cluster.Cluster{Site: o.site}
	agents.Note = func(text string) { fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", cmd.Root().Name(), text) }
	agents.Progress = func(bytes int64) {
		if bar := o.bar.Load(); bar != nil {
			bar.Add(bytes)
		}
	}
	err := agents.Start(cmd.Context(), cli.AgentsOn(o.site, o.pods), nil)
	if err == nil {
		err = work(agents)
	}
	if bar := o.bar.Swap(nil); bar != nil {
		bar.Close()
	}
	return agents.Close(cmd.Context(), err)
}
