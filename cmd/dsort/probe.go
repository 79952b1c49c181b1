package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/bench"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/measure/acceptance"
)

func probeCommand() *cobra.Command {
	var b benchFlags
	var workers int
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Measure the limits of disks, memory and network",
		Long: "Probe measures each worker's disks past the page cache, its copying in the cache and in memory, and\n" +
			"what it receives over TCP, TLS and QUIC. All workers are measured at once, so their sum is the\n" +
			"cluster's limit. It also measures each disk alone and pairs of hosts, and lists every fault that\n" +
			"it finds. It takes up to a few minutes, and leaves no files.",
		Example: "  dsort probe\n  dsort probe --hosts 'node[01-40]' --dir /disk1 --dir /disk2 --network ib0",
		Args:    cli.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("workers") {
				b.options.Sweep.Workers = []int{workers}
			}
			isShare := func(m acceptance.Minimum) bool { return m.Name == acceptance.Share }
			if slices.ContainsFunc(b.minimums, isShare) {
				return cli.Usagef("a share is that of a sort; give that minimum to accept or bench")
			}
			if err := b.settle(cmd); err != nil {
				return err
			}
			return b.run(cmd, bench.Probe)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&workers, "workers", 0, "run `N` workers in all (default: 2 here, or one on each host)")
	b.addFlags(flags)
	b.addStoreFlag(flags)
	flags.Lookup("store").Usage = "also measure the object store, under `s3://BUCKET/PREFIX`"
	return cmd
}
