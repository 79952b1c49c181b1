package cli

import (
	"errors"
	"io"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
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

// Check refuses, before any work, a result file that could not be written, or would replace one of
// the job's inputs or a file of its output.
func (r *Results) Check(outputs storage.Naming, inputs ...string) error {
	if r.Path == "" {
		return nil
	}
	if !resultfile.IsStdout(r.Path) {
		if path, err := storage.Resolve(r.Path); err == nil && outputs.Has(filepath.Base(path)) {
			return Usagef("--json %s has the name of one of the job's output files; choose another", r.Path)
		}
		if err := checkSparesInputs(r.Path, inputs); err != nil {
			return err
		}
	}
	return resultfile.CheckWritable(r.Path)
}

// checkSparesInputs refuses to write a file that is an input, or lies inside one.
func checkSparesInputs(path string, inputs []string) error {
	for _, in := range inputs {
		if storage.IsStdin(in) {
			in = "/dev/stdin" // which the shell may have opened on a file
		}
		// An input that cannot be listed is the job's to report.
		if listing, err := storage.ListInputs([]string{in}); err == nil {
			if err := storage.CheckApart(path, []string{in}, listing.Files); err != nil {
				return err
			}
		}
	}
	return nil
}

// Stdout returns where the command's other results go.
func (r *Results) Stdout(cmd *cobra.Command) io.Writer {
	if r.Path != "" && resultfile.IsStdout(r.Path) {
		return cmd.ErrOrStderr()
	}
	return cmd.OutOrStdout()
}

// Publish writes the result file and, unless every trial failed, the table.
func (r *Results) Publish(cmd *cobra.Command, tableTo io.Writer, trials ...resultfile.Trial) (err error) {
	file := resultfile.New(trials...)
	file.Label = r.Label
	if r.Path != "" {
		err = resultfile.Write(r.Path, cmd.OutOrStdout(), file)
	}
	if !slices.ContainsFunc(trials, func(t resultfile.Trial) bool { return t.Error == nil }) {
		return err
	}
	if tableTo == cmd.OutOrStdout() {
		tableTo = r.Stdout(cmd)
	}
	return errors.Join(err, report.Table(tableTo, file))
}
