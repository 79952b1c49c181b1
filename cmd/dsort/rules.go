package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/bench"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

func rulesFlags(flags *pflag.FlagSet, rules *bool, pricePerHour *float64, requests *resultfile.RequestPrices) {
	flags.BoolVar(rules, "rules", false,
		"run in the manner of sortbenchmark.org: cold, uncompressed, validated, with start-up and fsync timed")
	flags.Float64Var(pricePerHour, "price-per-hour", 0,
		"with --rules, give the cost per TB for a cluster of this hourly `PRICE`")
	*requests = resultfile.ListPrices
	flags.Var(flagvalue.Price(&requests.Gets), "price-per-1000-gets",
		"add this to the cost for a store's GET and HEAD requests")
	flags.Var(flagvalue.Price(&requests.Puts), "price-per-1000-puts",
		"add this to the cost for a store's PUT, POST and LIST requests")
}

func warnOfUnusedPrice(cmd *cobra.Command, o bench.Options) {
	if o.PricePerHour > 0 && !o.Rules {
		cmd.PrintErrln("warning: the cost per TB is shown only with --rules")
	}
}

// followRules holds a master to the same rules as a benchmark.
func followRules(cmd *cobra.Command, m *cli.Master, sort *sortjob.Options) error {
	asked := bench.Options{Rules: m.Rules, PricePerHour: m.PricePerHour, Cold: m.Job.Cold, NoSync: m.Job.NoSync}
	asked.Warm = cmd.Flags().Changed("cold") && !m.Job.Cold
	if cmd.Flags().Changed("compress") {
		asked.Compress = m.Shuffle.Compress
	}
	if err := asked.Check(); err != nil {
		return cli.Usagef("%w", err)
	}
	if m.Rules {
		m.Job.Cold = true
		m.Job.TimeStartUp = true
		m.Shuffle.Compress = netshuffle.None
		sort.Validate = true
		sort.Rules = true
	}
	warnOfUnusedPrice(cmd, asked)
	return nil
}
