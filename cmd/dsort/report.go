package main

import (
	"io"
	"maps"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/measure/acceptance"
	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/report/html"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// formats are the ways to write a report.
var formats = map[string]func(io.Writer, ...resultfile.File) error{
	"table":     report.Table,
	"markdown":  report.Markdown,
	"csv":       report.CSV,
	"benchstat": report.Benchstat,
	"html":      html.Write,
}

func reportCommand() *cobra.Command {
	format := "table"
	var minimums []acceptance.Minimum
	cmd := &cobra.Command{
		Use:   "report RESULT...",
		Short: "Show a result file as a table, Markdown, CSV, benchstat's format or a web page",
		Long: "Report reads a file that --json wrote, or stdin if RESULT is -, and writes it to stdout in\n" +
			"the chosen format. The HTML page has charts, and needs no network and no other file.\n" +
			"Several files give a history, in order of time, with a trend chart on the page. With --require,\n" +
			"report judges the same measurements by other minimums, and exits 1 unless they pass.",
		Example: "  dsort report run.json\n  dsort report run.json --format html > run.html\n" +
			"  dsort report nightly/*.json --format html > trend.html",
		Args: cli.Arguments(1, math.MaxInt),
		RunE: cli.Abandonable(func(cmd *cobra.Command, args []string) error {
			if len(minimums) > 0 && len(args) > 1 {
				return cli.Usagef("--require judges one result file, and %d are given", len(args))
			}
			files := make([]resultfile.File, len(args))
			for i, path := range args {
				var err error
				if files[i], err = migrate.Read(path, cmd.InOrStdin()); err != nil {
					return err
				}
				for j := 0; j < len(files[i].Trials) && len(args) > 1; j++ {
					files[i].Trials[j].Thin()
				}
			}
			if len(minimums) == 0 {
				return formats[format](cmd.OutOrStdout(), files...)
			}
			files[0].Acceptance = acceptance.Judge(files[0].OfDsort(), minimums)
			if err := formats[format](cmd.OutOrStdout(), files...); err != nil {
				return err
			}
			return failUnlessPassed(&files[0])
		}),
	}
	cmd.Flags().Var(flagvalue.Choice(&format, slices.Sorted(maps.Keys(formats))...), "format", "write this format")
	requireFlag(cmd.Flags(), &minimums)
	return cmd
}
