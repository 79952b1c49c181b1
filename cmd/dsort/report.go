package main

import (
	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/resultfile"
)

func reportCommand() *cobra.Command {
	format := report.Text
	cmd := &cobra.Command{
		Use:   "report RESULT",
		Short: "Show a result file as a table, Markdown, CSV, benchstat's format or a web page",
		Long: "Report reads a file that --json wrote, or stdin if RESULT is -, and writes it to stdout in\n" +
			"the chosen format. The HTML page has charts, and needs no network and no other file.",
		Example: "  dsort report run.json\n  dsort report run.json --format html > run.html",
		Args:    cli.Arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := resultfile.Read(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			return report.Write(cmd.OutOrStdout(), file, format)
		},
	}
	cmd.Flags().Var(cli.Choice(&format, report.Formats...), "format", "what to write")
	return cmd
}
