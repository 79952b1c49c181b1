// Package bench runs dsort's benchmark, as "dsort bench" and "dsort probe" do. A benchmark measures the hardware's
// limits, generates records, sorts them on worker processes, validates the output and cleans up.
//
// The workers are copies of your program, so its main function must call Serve first.
package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/measure/criteria"
	"github.com/dsort/dsort/internal/measure/power"
	"github.com/dsort/dsort/internal/measure/probe"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Run runs a benchmark. After a trial fails, the other configurations of a sweep go on. If Run fails, or ctx ends, the
// result holds what was measured until then. Either way no process is left, and no file but what Keep asks for.
// If a trial did not meet Options.Cold or Options.Rules, Run returns an error and the whole result.
func Run(ctx context.Context, options Options) (Result, error) {
	b := newBenchmark(ctx, options)
	defer b.display.Close()
	err := options.check()
	if err == nil && b.PowerCommand != "" {
		if b.power, err = power.Start(ctx, b.PowerCommand); err == nil {
			defer b.power.Close()
		}
	}
	if err == nil {
		err = b.start(ctx)
	}
	if err == nil {
		err = b.runTrials(ctx)
	}
	var kept string
	if b.Keep && ctx.Err() == nil && len(b.trials) > 0 && b.cluster.Failures() == nil {
		var keepErr error
		kept, keepErr = b.keep(ctx)
		err = errors.Join(err, keepErr)
	}
	err = b.cluster.Close(ctx, err)
	if err != nil && !slices.ContainsFunc(b.trials, func(t resultfile.Trial) bool { return t.Error != nil }) {
		b.settleWorkers()
		b.trials = append(b.trials, b.unstarted(configurations(b.Sweep, b.choices)[0], err))
	}
	for i := 0; i < len(b.trials) && err == nil; i++ {
		err = criteria.CheckConditions(&b.trials[i], b.Cold)
	}
	result := newResult(b.trials...)
	result.Kept = kept
	return result, optionNames.Apply(err)
}

// Probe measures only the limits of the workers' disks, memory and links, for longer than Run does. It heeds the
// options that say where workers run and with what. The limits are in the result's table and JSON.
func Probe(ctx context.Context, options Options) (Result, error) {
	b := newBenchmark(ctx, options)
	defer b.display.Close()
	trial := resultfile.Trial{Started: time.Now().UTC().Format(time.RFC3339)}
	err := options.check()
	if err == nil {
		err = b.startAgents(ctx, nil)
	}
	trial.Settings = resultfile.Settings{Job: resultfile.ProbeJob, Workers: len(b.cluster.Agents)}
	if err == nil {
		g := b.group(len(b.cluster.Agents))
		err = g.probe(ctx, probe.Full, nil)
		trial.Workers = g.describe()
		g.warnOfSlowQUIC()
	}
	if err = b.cluster.Close(ctx, err); err != nil {
		trial.Fail(err)
	}
	return newResult(trial), optionNames.Apply(err)
}
