package main

import (
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/report/html"
	"github.com/dsort/dsort/internal/measure/resultfile"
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
			"failed. It exits 2 if it cannot judge: a file is unreadable or from a benchmark that did not\n" +
			"finish, NEW lacks a configuration of OLD or sorted other input, the output was not validated,\n" +
			"or a side has under 4 trials. On a noisy machine, 'dsort bench --against' is the better gate.",
		Example: "  dsort compare quic.json tcp.json\n  dsort compare old.json new.json --threshold 5",
		Args:    cli.Arguments(2, 2),
		RunE: cli.Abandonable(func(cmd *cobra.Command, args []string) error {
			if err := g.check(); err != nil {
				return err
			}
			c, decision, err := g.compareFiles(args[0], args[1], cmd.InOrStdin())
			if err != nil {
				return err
			}
			if err := writeComparison(cmd.OutOrStdout(), c, format, g.threshold, decision); err != nil {
				return g.cannotJudge(err)
			}
			if format != "table" {
				echoRemarks(cmd, c, decision)
			}
			if !g.isOn && c.IsEmpty() {
				return errors.New(compare.NoPair)
			}
			return g.exit(decision)
		}),
	}
	g.addFlags(cmd.Flags())
	cmd.Flags().Var(flagvalue.Choice(&format, "csv", "html", "markdown", "table"), "format", "what to write")
	return cmd
}

// compareFiles compares two result files, and decides if there is a gate. For a gate, an unreadable file is a decision
// and not an error, so that the page which is posted for a pull request gives that reason too.
func (g *gate) compareFiles(
	oldPath, newPath string, stdin io.Reader,
) (compare.Comparison, *compare.Decision, error) {
	var files [2]resultfile.File
	for i, path := range []string{oldPath, newPath} {
		var err error
		files[i], err = migrate.Read(path, stdin)
		if err != nil && g.isOn {
			unreadable := &compare.Decision{Outcome: compare.CannotJudge, Reasons: []string{err.Error()}}
			return compare.Comparison{}, unreadable, nil
		}
		if err != nil {
			return compare.Comparison{}, nil, err
		}
	}
	c := compare.Files(files[0], files[1])
	return c, g.decide(c), nil
}

// echoRemarks repeats on stderr what a user would miss in a format that goes to a file. A decision that sets the exit
// code is printed as the command's error.
func echoRemarks(cmd *cobra.Command, c compare.Comparison, decision *compare.Decision) {
	for _, remark := range c.Remarks(decision) {
		cmd.PrintErrln("warning:", remark)
	}
	if decision != nil && decision.Outcome <= compare.Inconclusive {
		cmd.PrintErrf("%v: %s\n", decision.Outcome, decision.Reason())
	}
}

// writeComparison puts the decision, if there is one, last on a terminal and first on a page.
func writeComparison(
	w io.Writer, c compare.Comparison, format string, threshold float64, decision *compare.Decision,
) error {
	if format == "csv" {
		return c.WriteCSV(w, threshold, decision)
	}
	var verdict doc.Doc
	if decision != nil {
		verdict = decision.Doc()
	}
	body := c.Doc(threshold, decision)
	switch format {
	case "html":
		return html.WriteDoc(w, "dsort compare", slices.Concat(verdict, body))
	case "markdown":
		return slices.Concat(verdict, body).WriteMarkdown(w)
	}
	return slices.Concat(body, verdict).WriteText(w)
}
