package main

import (
	"io"
	"maps"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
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
	cmd := &cobra.Command{
		Use:   "report RESULT...",
		Short: "Show a result file as a table, Markdown, CSV, benchstat's format or a web page",
		Long: "Report reads a file that --json wrote, or stdin if RESULT is -, and writes it to stdout in\n" +
			"the chosen format. The HTML page has charts, and needs no network and no other file.\n" +
			"Several files give a history, in order of time, with a trend chart on the page.",
		Example: "  dsort report run.json\n  dsort report run.json --format html > run.html\n" +
			"  dsort report nightly/*.json --format html > trend.html",
		Args: cli.Arguments(1, math.MaxInt),
		RunE: cli.Abandonable(func(cmd *cobra.Command, args []string) error {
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
			return formats[format](cmd.OutOrStdout(), files...)
		}),
	}
	cmd.Flags().Var(flagvalue.Choice(&format, slices.Sorted(maps.Keys(formats))...), "format", "what to write")
	return cmd
}
