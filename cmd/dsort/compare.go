package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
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
			"or a side has under 4 trials. On a noisy machine, 'dsort bench --against' is the better gate.\n\n" +
			"Three or more files are a history: the latest is set against the one before it, and against the\n" +
			"first, so that a slow drift shows. One file from 'dsort bench --against' holds both sides.",
		Example: "  dsort compare quic.json tcp.json\n  dsort compare old.json new.json --threshold 5\n" +
			"  dsort compare nightly/*.json --threshold 5 --metric cpu",
		Args: cli.Arguments(1, math.MaxInt),
		RunE: cli.Abandonable(func(cmd *cobra.Command, args []string) error {
			if err := g.check(); err != nil {
				return err
			}
			c, decision, err := g.compareFiles(args, cmd.InOrStdin())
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
	cmd.Flags().Var(flagvalue.Choice(&format, "csv", "html", "markdown", "table"), "format", "write this format")
	return cmd
}

// compareFiles compares result files, and decides if there is a gate. For a gate, an unreadable file is a decision and
// not an error, so that the page which is posted for a pull request gives that reason too.
func (g *gate) compareFiles(paths []string, stdin io.Reader) (c compare.Comparison, _ *compare.Decision, _ error) {
	files, err := readResults(paths, stdin)
	switch {
	case err != nil && g.isOn:
		return c, &compare.Decision{Outcome: compare.CannotJudge, Reasons: []string{err.Error()}}, nil
	case err != nil && len(paths) == 1:
		return c, nil, cli.Usagef("%w", err)
	case err != nil:
		return c, nil, err
	case len(files) == 1:
		c = compare.Builds(files[0])
	case len(files) == 2:
		c = compare.Files(files[0], files[1])
	default:
		c = compare.Latest(files)
	}
	if len(files) > 1 || g.flags.Changed("metric") {
		c.Metric = g.metric
	}
	return c, g.decide(c), nil
}

// readResults reads files that have two sides between them.
func readResults(paths []string, stdin io.Reader) ([]resultfile.File, error) {
	const needsNew = "give OLD and NEW, or one file from 'bench --against'"
	files := make([]resultfile.File, len(paths))
	for i, path := range paths {
		var err error
		files[i], err = migrate.Read(path, stdin)
		switch {
		case len(paths) == 1 && errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("%w; %s", err, needsNew)
		case err != nil:
			return nil, err
		case len(paths) == 1 && files[i].Against == nil:
			return nil, fmt.Errorf("%s has only one side; %s", path, needsNew)
		}
		for j := range files[i].Trials {
			files[i].Trials[j].Thin()
		}
	}
	return files, nil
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
