package cli

import (
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/input"
	"github.com/dsort/dsort/internal/output"
	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/result"
)

// Results is where a command's result file goes.
type Results struct {
	Path, Label string
}

// AddFlags adds --json and --label.
func (r *Results) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&r.Path, "json", "", "write the result to `FILE`; with - it goes to stdout, and all else to stderr")
	flags.StringVar(&r.Label, "label", "", "a `TEXT` to know this result by")
}

// Check refuses, before any work, a result file that could not be written or would replace one of the job's inputs.
func (r *Results) Check(inputs ...string) error {
	if r.Path == "" {
		return nil
	}
	if !result.IsStdout(r.Path) {
		for _, in := range inputs {
			// An input that cannot be listed is the job's to report, in this very file.
			if listing, err := input.List([]string{in}); err == nil {
				if err := output.CheckApart(r.Path, []string{in}, listing.Files); err != nil {
					return err
				}
			}
		}
	}
	return result.CheckWritable(r.Path)
}

// Stdout returns where the command's other results go.
func (r *Results) Stdout(cmd *cobra.Command) io.Writer {
	if r.Path != "" && result.IsStdout(r.Path) {
		return cmd.ErrOrStderr()
	}
	return cmd.OutOrStdout()
}

// Publish writes the result file and, unless every trial failed, the table.
func (r *Results) Publish(cmd *cobra.Command, tableTo io.Writer, trials ...result.Trial) (err error) {
	file := result.New(trials...)
	file.Label = r.Label
	if r.Path != "" {
		err = result.Write(r.Path, cmd.OutOrStdout(), file)
	}
	if !slices.ContainsFunc(trials, func(t result.Trial) bool { return t.Error == nil }) {
		return err
	}
	if tableTo == cmd.OutOrStdout() {
		tableTo = r.Stdout(cmd)
	}
	return errors.Join(err, report.Table(tableTo, file))
}
