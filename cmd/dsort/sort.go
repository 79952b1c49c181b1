package main

import (
	"io"
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/cli/sidefile"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/engine/local"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/progress"
)

func sortCommand() *cobra.Command {
	var (
		job       local.Sort
		resources cli.Resources
		books     cli.Bookkeeping
		dirs      []string
		quiet     bool
		hosts     sortHosts
	)
	cmd := &cobra.Command{
		Use:   "sort INPUT... -o OUTPUT",
		Short: "Sort fixed-width records, in one process or on a cluster",
		Long: "Sort writes the records of its inputs, which are files or directories, in key order.\n" +
			"Equal keys keep their order. OUTPUT is one file, or partitions if it is a directory or ends in /.\n" +
			"- is stdin or stdout. To spread the partitions over several disks, give -O for each instead.\n" +
			"All records have one width. For text lines and CSV, use GNU sort or DuckDB.\n" +
			"With --hosts, --slurm or --kube, OUTPUT is a directory. All hosts share it and the inputs,\n" +
			"or with --local-input each has its own, and their paths may be patterns.",
		Example: "  dsort sort in.dat -o out.dat\n" +
			"  dsort sort trades -o by-price --record-size 32 --key 8:f64le:desc --key 0:bytes4 --validate\n" +
			"  dsort sort data/ -o sorted/ --memory 4GB --tmp /mnt/a --tmp /mnt/b\n" +
			"  dsort sort s3://bucket/data -o s3://bucket/sorted/ --tmp /mnt/a\n" +
			"  dsort sort /mnt/a/in /mnt/b/in -O /mnt/a/out -O /mnt/b/out\n" +
			"  dsort sort --hosts 'node[01-40]' --local-input '/mnt/nvme*/in' -o '/mnt/nvme*/out'",
		Args: cli.Arguments(1, math.MaxInt),
		PreRun: func(cmd *cobra.Command, _ []string) {
			if quiet {
				cmd.SetContext(progress.WithDisplay(cmd.Context(), progress.Quiet))
			}
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			job.Inputs = args
			if err := checkSort(job, dirs, books); err != nil {
				return err
			}
			if err := resources.Check(); err != nil {
				return err
			}
			onHosts, err := hosts.find(cmd, &job, dirs, resources)
			if err != nil {
				return err
			}
			if hosts.DryRun {
				return cli.PrintManifests(cmd, hosts.launched.Site, hosts.workers)
			}
			if err := books.Results.Check(sortjob.Kind.Naming, args...); err != nil {
				return err
			}
			job.Worker = resources.Worker()
			job.Worker.Outputs = dirs
			job.Job.OwnsWorkers = true
			tableTo := cmd.OutOrStdout()
			if quiet {
				tableTo = io.Discard
			} else if stream.IsOutput(job.Output) {
				tableTo = cmd.ErrOrStderr()
			}
			return books.Run(cmd, &job.Job, args, tableTo, func() (resultfile.Trial, error) {
				if onHosts {
					return hosts.launched.Run(cmd.Context(), job.Job)
				}
				return job.Run(cmd.Context())
			})
		},
	}
	flags := cmd.Flags()
	flags.VarP(flagvalue.Path(&job.Output), "output", "o", "write to `OUTPUT`: a file, a directory or -")
	flags.VarP(flagvalue.Paths(&dirs), "output-dir", "O",
		"write partitions to `DIR` instead of -o; repeat it for each disk")
	flags.BoolVar(&job.Validate, "validate", false, "check the output against the input's checksum")
	flags.BoolVarP(&quiet, "quiet", "q", false, "print only warnings and errors: no progress and no table")
	cli.LayoutFlags(flags, &job.Layout)
	cli.RawFlag(flags, &job.Raw)
	cli.DiskFlags(flags, &job.Job)
	cli.ForceFlag(flags, &job.Job.Force)
	books.AddFlags(flags)
	resources.AddFlags(flags)
	hosts.addFlags(flags, &job.Job)
	return cmd
}

func checkSort(job local.Sort, dirs []string, books cli.Bookkeeping) error {
	if err := job.Layout.Check(); err != nil {
		return cli.Usagef("%w", err)
	}
	switch {
	case books.StateDir != "" && (stream.IsOutput(job.Output) || slices.ContainsFunc(job.Inputs, stream.IsInput)):
		return cli.Usagef("--state needs files to come back to, and a stream is gone once it has passed")
	case job.Output != "" && len(dirs) > 0:
		return cli.Usagef("give either -o or -O, not both")
	case len(dirs) > 0:
	case job.Output == "":
		return cli.Usagef("say where the sorted records go, with -o")
	case job.Validate && stream.IsOutput(job.Output):
		return cli.Usagef("--validate reads the output back, and %s is a stream; "+
			"write a file, or pipe the records through 'dsort validate -'", job.Output)
	case books.Results.Path != "" && sharePlace(job.Output, books.Results):
		return cli.Usagef("-o and --json both name %s; give each its own place", job.Output)
	}
	return cli.CheckPaths(slices.Concat(job.Inputs, dirs)...)
}

// sharePlace reports whether the records and the result file would go to one place.
func sharePlace(output string, results cli.Results) bool {
	if !stream.IsOutput(output) {
		return sidefile.IsSamePath(output, results.Path)
	}
	return stream.IsStdout(output) && results.OnStdout() || isSameFile(stream.Path(output), results.Path)
}

// isSameFile finds a stream that the shell has pointed at a file. A device, such as /dev/null, may be shared.
func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && infoA.Mode()&os.ModeDevice == 0 && os.SameFile(infoA, infoB)
}
