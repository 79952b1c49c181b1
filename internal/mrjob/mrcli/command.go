// Package mrcli is the command line of a MapReduce job, which dsort's own jobs and users' programs share.
package mrcli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/master"
	"github.com/dsort/dsort/internal/mrjob"
	"github.com/dsort/dsort/internal/resultfile"
)

const modes = "Inputs are files or directories. The output is mr-out-0, mr-out-1, ... in DIR, each in key order.\n" +
	"The job runs in this process; with --workers N, on N worker processes of this host; and with --listen\n" +
	"too, on N workers that you start with '%s worker HOST:PORT', on hosts that share the inputs and DIR."

// invocation is one run of a job, as its flags describe it.
type invocation struct {
	master    cli.Master
	resources cli.Resources
	reducers  int
	splitSize cli.Size
}

// Command returns the command that runs a job. Its root, which is called program, must have a
// worker command that knows the job's kind.
func Command(job mrjob.Job, program, short string) *cobra.Command {
	var in invocation
	cmd := &cobra.Command{
		Use:   job.Name + " INPUT... -o DIR",
		Short: short,
		Long:  short + ".\n\n" + fmt.Sprintf(modes, program),
		Args:  cli.Arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			in.master.Job.Inputs = args
			in.master.Job.Planner = mrjob.NewPlanner(job, mrjob.Options{Reducers: in.reducers, SplitSize: int64(in.splitSize)})
			if err := in.check(cmd); err != nil {
				return err
			}
			if in.master.Job.Listen != "" {
				return in.master.Run(cmd)
			}
			return in.runHere(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&in.master.Job.Output, "output", "o", "", "`DIR` for the output")
	flags.IntVar(&in.master.Job.Workers, "workers", 0, "use `N` worker processes (default: none but this one)")
	flags.IntVar(&in.reducers, "reducers", 0, "write `N` files (default: as many as the workers can write at once)")
	flags.Var(&in.splitSize, "split-size", "the input of one map task (default: 16MB to 64MB)")
	in.resources.AddFlags(flags)
	in.master.AddFlags(flags)
	cli.DiskFlags(flags, &in.master.Job)
	flags.Lookup("listen").Usage = "be the master of workers that you start, and let them join at `HOST:PORT`; :0 is any free port"
	return cmd
}

func (in *invocation) check(cmd *cobra.Command) error {
	config, given := in.master.Job, cmd.Flags().Changed
	switch {
	case config.Output == "" || config.Output == "-":
		return cli.Usagef("name the directory for the output, with -o")
	case given("workers") && (config.Workers < 1 || config.Workers > job.MaxWorkers):
		return cli.Usagef("--workers %d is not between 1 and %d", config.Workers, job.MaxWorkers)
	case given("reducers") && (in.reducers < 1 || in.reducers > mrjob.MaxReducers):
		return cli.Usagef("--reducers %d is not between 1 and %d", in.reducers, mrjob.MaxReducers)
	case given("split-size") && in.splitSize == 0:
		return cli.Usagef("--split-size is zero; write it like 4MB")
	case config.Listen == "" && config.Workers > maxLocalWorkers:
		return cli.Usagef("one host takes at most %d workers; for a cluster, add --listen", maxLocalWorkers)
	case config.Listen != "" && config.Workers == 0:
		return cli.Usagef("--listen needs --workers, the number of workers to wait for")
	case config.Listen != "" && slices.ContainsFunc([]string{"memory", "threads", "tmp"}, given):
		return cli.Usagef("with --listen this process is only the master; give --memory, --threads and --tmp to each worker")
	}
	return cli.CheckPaths(config.Inputs...)
}

// runHere runs the job on this host alone.
func (in *invocation) runHere(cmd *cobra.Command) (err error) {
	job, results := in.master.Job, in.master.Results
	if err := cmp.Or(in.resources.Settle(max(job.Workers, 1)), results.Check(job.Planner.Kind().Naming, job.Inputs...)); err != nil {
		return err
	}
	if len(in.resources.Tmp) == 0 {
		in.resources.Tmp = []string{job.Output}
	}
	display := cli.NewDisplay(cmd)
	job.Observer = display
	var trial resultfile.Trial
	if job.Workers == 0 {
		trial, err = master.RunAlone(cmd.Context(), job, in.resources.Worker())
	} else {
		job.Transport, job.Compress, job.Network = in.master.Shuffle.Transport, in.master.Shuffle.Compress, in.master.Shuffle.Network
		trial, err = runOnLocalWorkers(cmd.Context(), job, in.resources, cmd.Root().Name())
	}
	display.Close()
	return errors.Join(err, results.Publish(cmd, cmd.OutOrStdout(), trial))
}
