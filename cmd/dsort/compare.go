package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/resultfile"
)

func compareCommand() *cobra.Command {
	var threshold string
	cmd := &cobra.Command{
		Use:   "compare OLD NEW",
		Short: "Show how each phase changed between two result files, and gate on a slowdown",
		Long: "Compare pairs the trials of two result files by settings and size, and shows each phase's\n" +
			"median time, its change and whether the change is significant.\n\n" +
			"With --threshold it is a gate. It exits 1 if a pair is significantly slower by more than that,\n" +
			"or a NEW trial failed, and 2 if it cannot judge: an unreadable file, no pair, or under 4\n" +
			"trials a side.",
		Example: "  dsort bench --trials 6 --json new.json\n  dsort compare old.json new.json --threshold 5",
		Args:    cli.Arguments(2, 2),
		RunE: cli.Abandonable(func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("threshold") {
				return runGate(cmd, args, threshold)
			}
			comparison, err := showComparison(cmd, args)
			if err == nil && len(comparison.Pairs) == 0 {
				return errors.New(report.NoPair)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&threshold, "threshold", "", "fail on a significant slowdown above this `PERCENT`")
	return cmd
}

func runGate(cmd *cobra.Command, paths []string, threshold string) error {
	percent, err := strconv.ParseFloat(strings.Trim(threshold, " %"), 64)
	if err != nil || percent < 0 || math.IsNaN(percent) || math.IsInf(percent, 0) {
		return cli.Usagef("--threshold %q is not a percentage of 0 or more; write it like 5 or 2.5%%", threshold)
	}
	outcome := report.CannotJudge
	var reason string
	if comparison, err := showComparison(cmd, paths); err != nil {
		reason = err.Error()
	} else {
		outcome, reason = comparison.Gate(percent)
	}
	switch outcome {
	case report.Pass:
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "\nPassed: %s\n", reason)
		return err
	case report.CannotJudge:
		reason = "cannot judge: " + reason
	}
	return &cli.ExitError{Code: int(outcome), Err: errors.New(reason)}
}

func showComparison(cmd *cobra.Command, paths []string) (report.Comparison, error) {
	var files [2]resultfile.File
	for i, path := range paths {
		var err error
		if files[i], err = resultfile.Read(path, cmd.InOrStdin()); err != nil {
			return report.Comparison{}, err
		}
	}
	comparison := report.Compare(files[0], files[1])
	for _, warning := range slices.Concat(comparison.Warnings, comparison.Failures) {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
	return comparison, comparison.Write(cmd.OutOrStdout())
}
