package main

import (
	"github.com/spf13/cobra"

	"github.com/dsort/dsort/bench"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/engine/peers/shufflenet"
)

func acceptCommand() *cobra.Command {
	var b benchFlags
	var workers int
	o := &b.options
	cmd := &cobra.Command{
		Use:   "accept",
		Short: "Test a cluster, and say PASS or FAIL with every part to replace",
		Long: "Accept takes an inventory of the hosts, probes their disks and links, sorts on them, probes them\n" +
			"again, and prints a sheet. A cluster passes if no part is slow, missing or unlike its peers, and\n" +
			"every --require is met. Hosts that are down are listed, and the others are still tested.\n" +
			"The exit code is 0 for PASS and 1 for FAIL.",
		Example: "  dsort accept --hosts 'node[01-40]' --dir '/mnt/nvme*' --json accept.json --html accept.html\n" +
			"  dsort accept --slurm --dir /scratch --require 'disk_read>=2GB/s' --require 'tcp>=20Gbit/s'\n" +
			"  dsort accept --hosts @hosts.txt --dir /disk1 --dir /disk2 --duration 12h",
		Args: cli.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("workers") {
				o.Sweep.Workers = []int{workers}
			}
			if cmd.Flags().Changed("size") && o.Size == 0 {
				return cli.Usagef("--size 0 would test nothing; leave it out, and accept chooses one")
			}
			if err := b.settle(cmd); err != nil {
				return err
			}
			return b.run(cmd, bench.Accept)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	b.addFlags(flags)
	b.page.addFlag(flags)
	flags.Var(flagvalue.Size(&o.Size), "size",
		"sort this much in all (default: twice the hosts' memory, as far as the disks have room)")
	flags.Var(flagvalue.Timeout(&o.Duration, 0), "duration", "repeat the sort for this long, as a burn-in")
	flags.IntVar(&workers, "workers", 0, "run `N` workers in all (default: 2 here, or one on each host)")
	o.Transport = bench.AutoTransport
	flags.Var(flagvalue.Choice(&o.Transport, shufflenet.Transports()...), "transport",
		"shuffle over this; with tls or tcp, closed UDP is no fault")
	return cmd
}
