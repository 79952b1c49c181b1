package main

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/jobs/sortjob"
)

func masterCommand() *cobra.Command {
	var (
		master  cli.Master
		options sortjob.Options
	)
	cmd := &cobra.Command{
		Use:   "master N",
		Short: "Sort on N workers that you start",
		Long: "Master prints the address for 'dsort worker', waits for N workers, prints their IPs in key order and\n" +
			"runs the sort. With --input and --output, storage is shared: any worker can do any task,\n" +
			"and more may join.",
		Example: "  dsort master 2 --validate\n  dsort master 8 --input /nfs/data --output /nfs/sorted\n" +
			"  dsort master 8 --input s3://bucket/data --output s3://bucket/sorted",
		Args: cli.Arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if master.Job.Workers, err = strconv.Atoi(args[0]); err != nil {
				return cli.Usagef("%q is not a number of workers", args[0])
			}
			if err := options.Layout.Check(); err != nil {
				return cli.Usagef("%w", err)
			}
			if (len(master.Job.Inputs) > 0) != (master.Job.Output != "") {
				return cli.Usagef("shared storage needs both --input and --output; " +
					"for the workers' own disks, give neither")
			}
			if err := followRules(cmd, &master, &options); err != nil {
				return err
			}
			master.Job.Planner = sortjob.NewPlanner(options)
			return master.Run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.Var(flagvalue.Paths(&master.Job.Inputs), "input",
		"sort the data at `PATH`, which all workers share; repeatable")
	flags.Var(flagvalue.Path(&master.Job.Output), "output", "write partitions to `DIR`, which all workers share")
	flags.BoolVar(&options.Validate, "validate", false, "check the output against the input's checksum")
	cli.LayoutFlags(flags, &options.Layout)
	cli.RawFlag(flags, &options.Raw)
	cli.DiskFlags(flags, &master.Job)
	rulesFlags(flags, &master.Rules, &master.PricePerHour, &master.RequestPrices)
	master.AddFlags(flags)
	return cmd
}
