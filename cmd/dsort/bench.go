package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/benchmark"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/master"
	"github.com/dsort/dsort/internal/storage"
)

type benchFlags struct {
	options benchmark.Options
	site    siteFlags
	disk    master.Config
	results cli.Results
}

func benchCommand() *cobra.Command {
	var b benchFlags
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Generate, sort, validate, report and clean up",
		Long: "Bench measures the hardware's limits, generates records, sorts them on worker processes, validates\n" +
			"the output, prints a table and removes its files. With no flags it sorts 1 GB on 2 workers on this host.\n" +
			"Comma lists in --size, --workers, --data, --transport and --compress sweep every combination.",
		Example: "  dsort bench\n" +
			"  dsort bench --size 10GB --transport quic,tcp --trials 5 --json run.json\n" +
			"  dsort bench --hosts 'node[01-40]' --dir /disk1 --dir /disk2 --size 1TB --rules",
		Args: cli.Arguments(0, 0),
		RunE: b.run,
	}
	o, flags := &b.options, cmd.Flags()
	flags.SortFlags = false
	flags.Var(listOf(&o.Sizes, "SIZE", cli.ParseSize), "size", "the whole job's input (default 1GB)")
	flags.Var(listOf(&o.Data, "KIND", among(gensort.Kinds())), "data", "binary, ascii, skew, ascii-skew or teragen (default binary)")
	flags.Var(listOf(&b.site.Workers, "N", parseWorkers), "workers", "worker processes in all (default: 2 here, or one on each host)")
	flags.Var(listOf(&o.Transports, "NAME", among(benchmark.Transports)), "transport", "quic, or tcp, which is faster but not encrypted (default quic)")
	flags.Var(listOf(&o.Compress, "NAME", among(benchmark.Compressions)), "compress", "auto, none, s2 or zstd (default auto)")
	flags.IntVar(&o.Trials, "trials", 1, "run each combination `N` times, and report the median")
	b.results.AddFlags(flags)
	b.site.addFlags(flags)
	flags.StringArrayVar(&o.Inputs, "input", nil, "sort the data at `PATH`, on storage that all hosts share, and generate none; repeatable")
	flags.BoolVar(&o.LocalInput, "local-input", false, "each host has its own data at --input")
	cli.LayoutFlags(flags, &o.Layout)
	cli.DiskFlags(flags, &b.disk)
	flags.BoolVar(&o.Rules, "rules", false, "run in the manner of sortbenchmark.org: cold, uncompressed, with start-up and fsync timed")
	flags.Float64Var(&o.PricePerHour, "price-per-hour", 0, "the whole cluster's `PRICE`, for the cost per TB under --rules")
	flags.BoolVar(&o.NoProbe, "no-probe", false, "skip measuring the limits of disks, memory and network")
	flags.BoolVar(&o.Keep, "keep", false, "keep the input and the last output, and print the flags that reuse the input")
	return cmd
}

func (b *benchFlags) run(cmd *cobra.Command, _ []string) (err error) {
	o := b.options
	if o.Site, err = b.site.settle(); err != nil {
		return err
	}
	o.NoSync, o.Cold = b.disk.NoSync, b.disk.Cold
	switch err := cmp.Or(o.Layout.Check(), o.Check()); {
	case err != nil:
		return cli.Usagef("%w", err)
	case o.Trials == 0:
		return cli.Usagef("--trials 0 is less than 1")
	case o.Rules && !o.Cold && cmd.Flags().Changed("cold"):
		return cli.Usagef("--rules needs a cold input; drop --cold=false, or --rules")
	}
	if err := b.results.Check(storage.Naming{}, o.Inputs...); err != nil {
		return err
	}
	display := cli.NewDisplay(cmd)
	if o.PricePerHour > 0 && !o.Rules {
		display.Note("warning: the cost per TB is shown only with --rules")
	}
	outcome, err := benchmark.Run(cmd.Context(), o, display)
	display.Close()
	return errors.Join(err, b.results.Publish(cmd, cmd.OutOrStdout(), outcome.Trials...), writeKept(b.results.Stdout(cmd), outcome.Kept))
}

func writeKept(w io.Writer, kept benchmark.Kept) error {
	var text strings.Builder
	if len(kept.Output) > 0 {
		fmt.Fprintf(&text, "The last output is in %s\n", shellescape.QuoteCommand(kept.Output))
	}
	for _, flags := range kept.Reuse {
		fmt.Fprintf(&text, "To sort the kept input again: dsort bench %s\n", shellescape.QuoteCommand(flags))
	}
	if text.Len() == 0 {
		return nil
	}
	_, err := io.WriteString(w, "\n"+text.String())
	return err
}
