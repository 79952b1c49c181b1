package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/measure/forecast"
	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/mem"
)

func planCommand() *cobra.Command {
	var target forecast.Target
	cmd := &cobra.Command{
		Use:   "plan RESULT --size SIZE [--workers N]",
		Short: "Estimate a larger sort from a measured one",
		Long: "Plan estimates the time, passes, memory, disk space and bottleneck of a sort from a result\n" +
			"file. Each planned worker is taken to be like a measured one, so a sort on the real hosts is\n" +
			"the best start. Plan refuses a sort that other programs or faults disturbed. It also refuses to\n" +
			"leave out a disk or a link that the sort did not measure: give --disk-rate or --link-rate.",
		Example: "  dsort bench --json run.json\n" +
			"  dsort plan run.json --size 100TB --workers 512 --link-rate 25Gbit/s",
		Args: cli.Arguments(1, 1),
		RunE: cli.Abandonable(func(cmd *cobra.Command, args []string) error {
			switch given := cmd.Flags().Changed; {
			case target.Bytes <= 0:
				return cli.Usagef("plan needs a --size above zero, such as --size 100TB")
			case given("workers") && (target.Workers < 1 || target.Workers > forecast.MaxWorkers):
				return cli.Usagef("--workers must be from 1 to %d", forecast.MaxWorkers)
			case given("memory") && target.Memory < mem.MinBudget:
				return cli.Usagef("--memory must be at least 64MB")
			}
			file, err := migrate.Read(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			estimate, err := forecast.From(file.OfDsort(), target)
			if err != nil {
				return fmt.Errorf("cannot plan from %s: %w", args[0], err)
			}
			return estimate.WriteText(cmd.OutOrStdout())
		}),
	}
	flags := cmd.Flags()
	flags.Var(flagvalue.Size(&target.Bytes), "size", "plan for this much input in all")
	flags.IntVar(&target.Workers, "workers", 0, "plan for `N` workers (default: as measured)")
	flags.Var(flagvalue.Size(&target.Memory), "memory",
		"plan for this much memory in each worker (default: as measured)")
	flags.Var(flagvalue.Rate(&target.DiskRate), "disk-rate",
		"plan for workers whose disks together read or write this, like 2GB/s (default: as measured)")
	flags.Var(flagvalue.Rate(&target.LinkRate), "link-rate",
		"plan for links of this rate, like 25Gbit/s (default: as measured)")
	return cmd
}
