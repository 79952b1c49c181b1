package cli

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/local"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/jobs/mrjob"
	"github.com/dsort/dsort/internal/jobs/mrjob/text"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const mrModes = `Inputs are files or directories. The output is mr-out-0, mr-out-1, ... in DIR, each in key order.
The job runs in this process; with --workers N, on N worker processes of this host; with --hosts, --slurm or
--kube, on other hosts; and with --listen, on N workers that you start with '%s worker HOST:PORT'.
All of those hosts must have the inputs and DIR at the same paths.`

// mrRestarts is how often each worker may be started again. A worker dies whenever the job's code exits.
const mrRestarts = 32

// mrCommand is a MapReduce job, as its flags describe it.
type mrCommand struct {
	master    Master
	hosts     Hosts
	resources Resources
	reducers  int
	splitSize int64
}

// MapReduceCommand returns the command that runs a job. Its root, which is called program, must have a
// worker command that knows the job's kind, and its program must call agent.ServeIfAgent first.
func MapReduceCommand(job mrjob.Job, program, short string) *cobra.Command {
	var c mrCommand
	cmd := &cobra.Command{
		Use:   job.Name + " INPUT... -o DIR",
		Short: short,
		Long:  short + ".\n\n" + fmt.Sprintf(mrModes, program),
		Args:  Arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			options := mrjob.Options{Reducers: c.reducers, SplitSize: c.splitSize}
			c.master.Job.Inputs = args
			c.master.Job.Planner = mrjob.NewPlanner(job, options)
			return c.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.VarP(flagvalue.Path(&c.master.Job.Output), "output", "o", "write the output to `DIR`")
	flags.IntVar(&c.master.Job.Workers, "workers", 0,
		"use `N` worker processes (default: none but this one, or one on each host)")
	flags.IntVar(&c.reducers, "reducers", 0, "write `N` files (default: as many as the workers can write at once)")
	if job.Partition == nil {
		flags.BoolVar(&job.TotalOrder, "total-order", job.TotalOrder,
			"give each file a range of keys, and pad the names, so that name order is key order")
	}
	flags.Var(flagvalue.New(&job.Encoding, "NAME", text.ParseEncoding, text.Encoding.String), "encoding",
		"decode files without a byte order mark as this IANA encoding; "+
			text.Binary+" takes any bytes")
	flags.Var(flagvalue.Size(&c.splitSize), "split-size",
		"cut files into splits of this size, one for each call of Map; compressed files stay whole "+
			"(default: up to 64MB)")
	c.hosts.AddFlags(flags)
	c.resources.AddFlags(flags)
	c.master.AddFlags(flags)
	DiskFlags(flags, &c.master.Job)
	flags.Lookup("listen").Usage = "be the master of workers that you start, and let them join at `HOST:PORT`; " +
		":0 is any free port"
	return cmd
}

// AddJobFlags adds a job's own flags to its MapReduceCommand. It must come last, to find every name that is taken.
func AddJobFlags(cmd *cobra.Command, flags *mrjob.Flags) error {
	cmd.InitDefaultHelpFlag()
	for _, own := range flags.All() {
		added := &pflag.Flag{Name: own.Name, Usage: own.Usage, DefValue: own.DefValue, Value: jobFlag{own, flags}}
		if len(own.Name) == 1 {
			added.Shorthand = own.Name
		}
		if cmd.Flag(own.Name) != nil || cmd.Flags().ShorthandLookup(added.Shorthand) != nil {
			return fmt.Errorf("the job's flag %q is one that every MapReduce program has; rename it", own.Name)
		}
		if added.Value.Type() == "bool" {
			added.NoOptDefVal = "true"
		}
		added.Annotations = map[string][]string{jobAnnotation: {own.Name}}
		cmd.Flags().AddFlag(added)
	}
	return nil
}

const jobAnnotation = "mapreduce-job"

// belongsToJob reports whether a flag is a MapReduce job's own. Such a flag may have the name of one that another of
// dsort's commands has.
func belongsToJob(f *pflag.Flag) bool { return f.Annotations[jobAnnotation] != nil }

// jobFlag is a flag of the standard library as a pflag.Value.
type jobFlag struct {
	flag *flag.Flag
	all  *mrjob.Flags
}

func (f jobFlag) Set(text string) error { return f.all.Set(f.flag.Name, text) }
func (f jobFlag) String() string        { return f.flag.Value.String() }

func (f jobFlag) Type() string {
	// Given no usage text, UnquoteUsage returns the name of the type, which is empty for a boolean.
	name, _ := flag.UnquoteUsage(&flag.Flag{Value: f.flag.Value})
	return cmp.Or(name, "bool")
}

func (c *mrCommand) run(cmd *cobra.Command) error {
	site, err := c.hosts.JobSite(c.master.Job, c.resources, c.master.Shuffle)
	if err != nil {
		return err
	}
	if err := c.check(site, cmd.Flags().Changed); err != nil {
		return err
	}
	config := c.master.Job
	if config.Listen != "" {
		return c.master.Run(cmd)
	}
	if c.hosts.DryRun {
		return PrintManifests(cmd, site, config.Workers)
	}
	if err := c.resources.Check(); err != nil {
		return err
	}
	if err := c.master.Results.Check(config.Planner.Kind().Naming, config.Inputs...); err != nil {
		return err
	}
	config.OwnsWorkers = true
	return c.master.Bookkeeping.Run(cmd, &config, config.Inputs, cmd.OutOrStdout(), func() (resultfile.Trial, error) {
		return c.runOwn(cmd.Context(), site, config)
	})
}

// runOwn runs the job in this process, or on workers that it starts.
func (c *mrCommand) runOwn(ctx context.Context, site cluster.Site, config master.Config) (resultfile.Trial, error) {
	if !site.IsLocal() || config.Workers > 0 {
		return Launched{Site: site, Shuffle: c.master.Shuffle, Restarts: mrRestarts}.Run(ctx, config)
	}
	return local.Run(ctx, config, c.resources.Worker())
}

func (c *mrCommand) check(site cluster.Site, given func(flag string) bool) error {
	config := c.master.Job
	switch {
	case config.Output == "" || config.Output == "-":
		return Usagef("name the directory for the output, with -o")
	case given("workers") && (config.Workers < 1 || config.Workers > job.MaxWorkers):
		return Usagef("--workers %d is not between 1 and %d", config.Workers, job.MaxWorkers)
	case given("reducers") && (c.reducers < 1 || c.reducers > mrjob.MaxReducers):
		return Usagef("--reducers %d is not between 1 and %d", c.reducers, mrjob.MaxReducers)
	case given("split-size") && c.splitSize == 0:
		return Usagef("--split-size is zero; write it like 4MB")
	case config.Listen == "":
		if err := site.Check(max(config.Workers, 1)); err != nil {
			return Usagef("%w", err)
		}
	case !site.IsLocal() || len(site.RemoteBinaries) > 0:
		return Usagef("--listen is for workers that you start; drop it, or --hosts, --slurm and --kube")
	case config.Workers == 0:
		return Usagef("--listen needs --workers, the number of workers to wait for")
	case slices.ContainsFunc([]string{"memory", "threads", "tmp"}, given):
		return Usagef("with --listen this process is only the master; " +
			"give --memory, --threads and --tmp to each worker")
	}
	return nil
}
