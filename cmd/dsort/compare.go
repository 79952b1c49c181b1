package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/report/html"
	"github.com/dsort/dsort/internal/resultfile"
)

func compareCommand() *cobra.Command {
	var g gate
	format := "table"
	cmd := &cobra.Command{
		Use:   "compare OLD NEW",
		Short: "Set two result files side by side, and gate on a slowdown",
		Long: "Compare lists what differs between two results, such as settings, hosts or versions. For each pair\n" +
			"of jobs it shows the median time, CPU time and memory, and answers: slower, not slower, or\n" +
			"inconclusive. Two probes give their rates.\n\n" +
			"With --threshold it is a gate. It exits 1 if a pair is slower by more than that, or a NEW trial\n" +
			"failed, and 2 if it cannot judge: an unreadable file, no pair with the same settings, or under 4\n" +
			"trials a side. On a noisy machine, 'dsort bench --against' is the better gate.",
		Example: "  dsort compare quic.json tcp.json\n  dsort compare old.json new.json --threshold 5",
		Args:    cli.Arguments(2, 2),
		RunE: cli.Abandonable(func(cmd *cobra.Command, args []string) error {
			if err := g.check(); err != nil {
				return err
			}
			var files [2]resultfile.File
			for i, path := range args {
				var err error
				if files[i], err = resultfile.Read(path, cmd.InOrStdin()); err != nil {
					return g.cannotJudge(err)
				}
			}
			c := report.Compare(files[0], files[1])
			warnOf(cmd, c)
			if err := writeComparison(cmd.OutOrStdout(), c, format, g.threshold); err != nil {
				return g.cannotJudge(err)
			}
			switch {
			case !g.isOn && c.IsEmpty():
				return errors.New(report.NoPair)
			case format == "csv" || format == "html":
				return g.decide(cmd.ErrOrStderr(), c)
			}
			return g.decide(cmd.OutOrStdout(), c)
		}),
	}
	g.addFlags(cmd.Flags())
	cmd.Flags().Var(cli.Choice(&format, "csv", "html", "markdown", "table"), "format", "what to write")
	return cmd
}

func warnOf(cmd *cobra.Command, c report.Comparison) {
	for _, warning := range slices.Concat(c.Warnings, c.Failures) {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
}

func writeComparison(w io.Writer, c report.Comparison, format string, threshold float64) error {
	switch format {
	case "csv":
		return c.WriteCSV(w, threshold)
	case "html":
		return html.WriteDoc(w, "dsort compare", c.Doc(threshold))
	case "markdown":
		return c.Doc(threshold).WriteMarkdown(w)
	}
	return c.Doc(threshold).WriteText(w)
}
