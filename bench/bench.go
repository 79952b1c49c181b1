// Package bench is dsort's benchmark, which "dsort bench" and "dsort probe" run: it measures the hardware's limits,
// generates records, sorts them on worker processes, validates the output and cleans up.
//
// The workers are copies of your program, so its main function must call Serve first.
package bench

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Result is what a benchmark measured.
type Result struct {
	// Trials has those that succeeded, in the order in which they ran.
	Trials []Trial
	// Details has more on each of Trials, in the same order.
	Details []Detail
	// Limits has those of each worker, from the first trial or probe that has any.
	Limits []Limits
	// Kept says, for people, where Options.Keep has left the data and how to sort it again.
	Kept string

	file resultfile.File
}

// Trial is one sort, whose output was valid.
type Trial struct {
	Records, Bytes int64
	// Time leaves out generating and validating.
	Time time.Duration
	// Checksum is that of the records, as valsort prints it.
	Checksum string
}

func newResult(trials ...resultfile.Trial) Result { return resultOf(resultfile.New(trials...)) }

func resultOf(file resultfile.File) Result {
	r := Result{file: file}
	for _, t := range file.Trials {
		if r.Limits == nil {
			r.Limits = limitsOf(t.Workers)
		}
		if t.Failure() == "" && t.Settings.IsSort() {
			r.Trials = append(r.Trials, Trial{t.Records, t.Bytes, duration(t.Seconds), t.Checksum})
			r.Details = append(r.Details, detailOf(&t))
		}
	}
	return r
}

// ReadResult reads a result file, as WriteJSON or the --json flag of any release has written it.
func ReadResult(r io.Reader) (Result, error) {
	file, err := resultfile.Decode("the result", r)
	return resultOf(file), err
}

// WriteTable writes the phase table and the bottleneck, for people.
func (r Result) WriteTable(w io.Writer) error { return report.Table(w, r.file) }

// WriteJSON writes the result file, which has every figure. "dsort report" and "dsort compare" read it.
func (r Result) WriteJSON(w io.Writer) error { return resultfile.Write(w, r.file) }

var serves atomic.Bool

// Serve does the work of a process that Run or Probe has started, and exits. In any other it returns at
// once. It tells them apart by the first argument, so "agent" and "worker" are not your program's to use.
func Serve() {
	launch.ServeIfAgent(newExtension())
	if len(os.Args) > 1 && os.Args[1] == "worker" {
		root := &cobra.Command{Use: "dsort"}
		root.AddCommand(cli.WorkerCommand(sortjob.Kind))
		os.Exit(cli.Execute(root, os.Args[1:]))
	}
	serves.Store(true)
}

// Run runs a benchmark. After a trial fails, the other combinations of a sweep go on. If it fails, or ctx ends, the
// result holds what was measured until then. Either way no process is left, and no file but what Keep asks for.
// If a trial did not meet Options.Cold or Options.Rules, Run returns an error and the whole result.
func Run(ctx context.Context, options Options) (Result, error) {
	r := newRun(ctx, options)
	defer r.display.Close()
	err := options.check()
	if err == nil && r.PowerCommand != "" {
		if r.power, err = startPowerMeter(ctx, r.PowerCommand); err == nil {
			defer r.power.close()
		}
	}
	if err == nil {
		err = r.start(ctx)
	}
	if err == nil {
		err = r.runTrials(ctx)
	}
	var kept string
	if r.Keep && ctx.Err() == nil && len(r.trials) > 0 && r.cluster.Failures() == nil {
		var keepErr error
		kept, keepErr = r.keep(ctx)
		err = errors.Join(err, keepErr)
	}
	err = r.cluster.Close(ctx, err)
	if err != nil && !slices.ContainsFunc(r.trials, func(t resultfile.Trial) bool { return t.Error != nil }) {
		r.settleWorkers()
		r.trials = append(r.trials, r.unstarted(combinations(r.Sweep)[0], err))
	}
	for i := 0; i < len(r.trials) && err == nil; i++ {
		err = analysis.CheckConditions(&r.trials[i], r.Cold)
	}
	result := newResult(r.trials...)
	result.Kept = kept
	return result, optionNames.Apply(err)
}

// Probe measures only the limits of the workers' disks, memory and links, for longer than Run does. It heeds the
// options that say where workers run and with what. The limits are in the result's table and JSON.
func Probe(ctx context.Context, options Options) (Result, error) {
	r := newRun(ctx, options)
	defer r.display.Close()
	trial := resultfile.Trial{Started: time.Now().UTC().Format(time.RFC3339)}
	err := options.check()
	if err == nil {
		err = r.startAgents(ctx, nil)
	}
	trial.Settings = resultfile.Settings{Job: resultfile.ProbeJob, Workers: len(r.cluster.Agents)}
	if err == nil {
		g := r.group(len(r.cluster.Agents))
		err = g.probe(ctx, full, nil)
		trial.Workers = g.describe()
	}
	if err = r.cluster.Close(ctx, err); err != nil {
		trial.Fail(err)
	}
	return newResult(trial), optionNames.Apply(err)
}
