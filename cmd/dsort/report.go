package main

import (
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/report/html"
	"github.com/dsort/dsort/internal/resultfile"
)

// formats are the ways to write a report.
var formats = map[string]func(io.Writer, resultfile.File) error{
	"table":     report.Table,
	"markdown":  report.Markdown,
	"csv":       report.CSV,
	"benchstat": report.Benchstat,
	"html":      html.Write,
}

func reportCommand() *cobra.Command {
	format := "table"
	cmd := &cobra.Command{
		Use:   "report RESULT",
		Short: "Show a result file as a table, Markdown, CSV, benchstat's format or a web page",
		Long: "Report reads a file that --json wrote, or stdin if RESULT is -, and writes it to stdout in\n" +
			"the chosen format. The HTML page has charts, and needs no network and no other file.",
		Example: "  dsort report run.json\n  dsort report run.json --format html > run.html",
		Args:    cli.Arguments(1, 1),
		RunE: cli.Abandonable(func(cmd *cobra.Command, args []string) error {
			file, err := resultfile.Read(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			return formats[format](cmd.OutOrStdout(), file)
		}),
	}
	cmd.Flags().Var(cli.Choice(&format, slices.Sorted(maps.Keys(formats))...), "format", "what to write")
	return cmd
}
