package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/bench"
	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/peers/shufflenet"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

func benchCommand() *cobra.Command {
	var (
		b       benchFlags
		layout  record.Layout
		disk    master.Config
		minute  bool
		other   against
		prices  resultfile.RequestPrices
		sorters []string
	)
	o := &b.options
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Generate, sort, validate, report and clean up",
		Long: `Bench measures the hardware's limits, generates records, sorts them on worker processes, validates
the output, prints a table and removes its files. With no flags it sorts 1 GB on 2 workers on this host,
cold: the data is read from the disks and written to them, past the page cache.
Comma lists in --size, --workers, --data, --transport, --compress, --memory, --threads and --record-size
sweep every configuration.`,
		Example: "  dsort bench\n" +
			"  dsort bench --size 10GB --transport quic,tls --trials 5 --json run.json\n" +
			"  dsort bench --against ./dsort-old --threshold 5\n" +
			"  dsort bench --sorter dsort --sorter 'mine=./mysort \"$DSORT_INPUT\" \"$DSORT_OUTPUT\"' --trials 5\n" +
			"  dsort bench --hosts 'node[01-40]' --dir /disk1 --dir /disk2 --size 1TB --rules\n" +
			"  dsort bench --kube --workers 8 --size 100GB --store s3://bucket/bench",
		Args: cli.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.NoSync = disk.NoSync
			o.Cold = disk.Cold
			o.StallTimeout = disk.StallTimeout
			o.Warm = o.Warm || cmd.Flags().Changed("cold") && !o.Cold
			_, o.KeySize, o.KeyOffset, o.Key = layout.Options()
			o.RequestPrices = &bench.RequestPrices{Gets: prices.Gets, Puts: prices.Puts}
			for _, text := range sorters {
				o.Sweep.Sorter = append(o.Sweep.Sorter, bench.ParseSorter(text))
			}
			if minute {
				o.Within = time.Minute
			}
			switch {
			case o.Trials == 0:
				return cli.Usagef("--trials 0 is less than 1")
			case layout.KeySize < 1:
				return cli.Usagef("%w", layout.Check())
			}
			warnOfUnusedPrice(cmd, *o)
			if err := errors.Join(other.check(), b.settle(cmd)); err != nil {
				return err
			}
			switch {
			case cmd.Flags().Changed("against"):
				return other.run(cmd, &b)
			case other.isOn:
				return cli.Usagef("--threshold needs --against, the build to compare with")
			}
			return b.run(cmd, bench.Run)
		},
	}
	sweep, flags := &o.Sweep, cmd.Flags()
	flags.SortFlags = false
	flags.Var(flagvalue.List(&sweep.Size, "SIZE", flagvalue.ParseSize), "size", "sort this much in all (default 1GB)")
	flags.Var(flagvalue.List(&sweep.Data, "KIND", flagvalue.Among(gensort.AllKinds())), "data",
		"generate binary, ascii, skew, ascii-skew, teragen, sorted, reversed, few or zipf records (default binary)")
	flags.Var(flagvalue.List(&sweep.Workers, "N", flagvalue.ParseInt), "workers",
		"run this many workers in all (default: 2 here, or one on each host)")
	flags.Var(flagvalue.List(&sweep.Transport, "NAME", flagvalue.Among(shufflenet.Transports())), "transport",
		"shuffle over quic, tls or unencrypted tcp; auto is quic unless the links need tls (default auto)")
	flags.Var(flagvalue.List(&sweep.Compress, "NAME", flagvalue.Among(netshuffle.AllCompressions())), "compress",
		"compress the shuffle: none, s2, zstd, or auto while that is faster (default auto)")
	flags.StringArrayVar(&sorters, "sorter", nil,
		"time a shell `COMMAND` that sorts $DSORT_INPUT into $DSORT_OUTPUT; repeat it to compare several, "+
			"each as NAME=COMMAND or dsort")
	flags.IntVar(&o.Trials, "trials", 1, "run each configuration `N` times, and report the median")
	flags.IntVar(&o.Warmup, "warmup", 0, "run each configuration `N` times before the trials, and discard those")
	flags.Var(flagvalue.Path(&other.binary).Local(), "against",
		"take turns with the dsort at `PATH` until the answer is clear, "+
			"for at most --trials pairs (default 100, or 1000 with --time-limit)")
	other.addFlags(flags)
	b.addFlags(flags)
	b.addStoreFlag(flags)
	flags.Var(flagvalue.Paths(&o.Inputs), "input",
		"sort the existing data at `PATH`, which all hosts share; repeatable")
	flags.BoolVar(&o.LocalInput, "local-input", false, "take --input from each host's own disks")
	cli.LayoutFlags(flags, &layout)
	cli.RawFlag(flags, &o.Raw)
	cli.DiskFlags(flags, &disk)
	flags.Lookup("cold").Usage = "exit 1 unless the data passes the disks (default: cold wherever it can be)"
	flags.BoolVar(&o.Warm, "warm", false, "let the page cache hold the data, which leaves the disks unmeasured")
	takeList(flags, "record-size", &sweep.RecordSize, flagvalue.ParseInt)
	takeList(flags, "memory", &sweep.Memory, flagvalue.ParseMemory)
	takeList(flags, "threads", &sweep.Threads, parseThreads)
	rulesFlags(flags, &o.Rules, &o.PricePerHour, &prices)
	flags.BoolVar(&minute, "minute", false, "find the most data that sorts within 60 s, starting from --size")
	flags.Var(flagvalue.Timeout(&o.Duration, 0), "duration", "repeat the trials for this long, and report their drift")
	flags.StringVar(&o.PowerCommand, "power-command", "",
		"read the system's watts from a shell `COMMAND`, one line for each reading")
	flags.BoolVar(&o.NoProbe, "no-probe", false, "skip measuring the limits of disks, memory and network")
	flags.BoolVar(&o.Keep, "keep", false,
		"keep the input and the last output, and print the flags that reuse the input")
	return cmd
}

// takeList makes a flag that other commands share take a list.
func takeList[T any](flags *pflag.FlagSet, name string, items *[]T, parse func(string) (T, error)) {
	flag := flags.Lookup(name)
	flag.Value = flagvalue.LastList(items, flag.Value.Type(), parse)
}

func parseThreads(text string) (int, error) {
	n, err := flagvalue.ParseInt(text)
	return n, errors.Join(err, (&cli.Resources{Threads: n}).Check())
}
