package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/criteria"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/progress"
)

// Bookkeeping is what a job writes besides its output: its journal and its result file.
type Bookkeeping struct {
	StateDir string
	Results  Results
}

// AddFlags adds --state, --json and --label.
func (b *Bookkeeping) AddFlags(flags *pflag.FlagSet) {
	flags.Var(flagvalue.Path(&b.StateDir).Local(), "state",
		"keep a journal in `DIR`, from which the same command resumes the job")
	b.Results.AddFlags(flags)
}

// Run gives config a display and a journal, and calls run, which must be the master of that job. It then writes the
// result file, and the phase table to tableTo.
func (b *Bookkeeping) Run(
	cmd *cobra.Command, config *master.Config, inputs []string, tableTo io.Writer, run func() (resultfile.Trial, error),
) error {
	display := progress.On(cmd.Context(), cmd.ErrOrStderr())
	config.Observer = display
	return b.withJournal(cmd, config, inputs, func() error {
		trial, err := run()
		display.Close()
		// The result file is left alone if a worker has it as an input, or if a later master has taken over the job.
		overlap, overlaps := errors.AsType[*master.OverlapError](err)
		if overlaps && overlap.Writes(b.Results.Path) || config.Journal.IsFenced() {
			return err
		}
		b.Results.addFingerprint(cmd.Context(), &trial, inputs)
		return errors.Join(err, b.Results.Publish(cmd, tableTo, trial), criteria.CheckConditions(&trial, config.Cold))
	})
}

// withJournal calls run with the job's journal open, if there is to be one. The journal of a finished job is removed
// after run has returned, so run must write the result file.
func (b *Bookkeeping) withJournal(cmd *cobra.Command, job *master.Config, inputs []string, run func() error) error {
	if !cmd.Flags().Changed("state") {
		return run()
	}
	if err := CheckPaths(b.StateDir); err != nil {
		return err
	}
	for _, in := range inputs {
		if _, err := os.Stat(in); err == nil && output.CheckApart(b.StateDir, []string{in}, nil) != nil {
			return Usagef("--state %s is, or lies inside, input %s; keep it somewhere else", b.StateDir, in)
		}
	}
	arguments, err := jobArguments(cmd)
	if err != nil {
		return err
	}
	job.Journal, err = journal.Open(cmd.Context(), journal.Options{
		Dir: b.StateDir, Arguments: arguments, MayChange: resourceFlags, Overtake: !job.OwnsWorkers,
		Timeout:      cmp.Or(job.WorkerTimeout, protocol.DefaultWorkerTimeout),
		StallTimeout: cmp.Or(job.StallTimeout, protocol.DefaultStallTimeout),
	})
	if err != nil {
		return err
	}
	err = run()
	if err != nil && job.Journal.IsResumable() && !job.Journal.IsFenced() {
		err = fmt.Errorf("%w\nwhat is done is kept: the same command resumes the job on the same input; "+
			"for other input or other flags, remove the journal in %s and give --force", err, b.StateDir)
	}
	return errors.Join(err, job.Journal.Close())
}
