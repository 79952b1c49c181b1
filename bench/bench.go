// Package bench runs dsort's benchmark, as "dsort bench", "dsort probe" and "dsort accept" do. A benchmark measures
// the hardware's limits, generates records, sorts them on worker processes, validates the output and cleans up.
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
	if b.Duration > 0 && !b.NoProbe && len(b.trials) > 0 && b.cluster.Failures() == nil {
		widest := b.groups[slices.Max(b.Sweep.Workers)]
		b.survey.Before = widest.describe()
		err = errors.Join(err, b.probeAgain(ctx))
	}
	err = b.close(ctx, err)
	for i := 0; i < len(b.trials) && err == nil; i++ {
		err = criteria.CheckConditions(&b.trials[i], b.Cold)
	}
	result := b.result(ctx)
	result.Kept = kept
	return result, optionNames.Apply(err)
}

// close ends the cluster, and sees to it that a failure is in the trials.
func (b *benchmark) close(ctx context.Context, err error) error {
	b.noteAbsent()
	err = b.cluster.Close(ctx, err)
	if err != nil && !slices.ContainsFunc(b.trials, func(t resultfile.Trial) bool { return t.Error != nil }) {
		b.settleWorkers()
		b.trials = append(b.trials, b.unstarted(configurations(b.Sweep, b.choices)[0], err))
	}
	return err
}

// Probe measures only the limits of the workers' disks, memory and links, for longer than Run does. It heeds the
// options that say where workers run and with what. The limits are in the result's table and JSON. Probe goes on past
// hosts and directories that it cannot use, and then returns an error beside the result.
func Probe(ctx context.Context, options Options) (Result, error) {
	b := newBenchmark(ctx, options)
	defer b.display.Close()
	b.cluster.LeavesOut = true
	trial := resultfile.Trial{Started: time.Now().UTC().Format(time.RFC3339)}
	err := options.check()
	if err == nil {
		err = b.startAgents(ctx, nil)
	}
	if err == nil {
		var g *group
		g, err = b.probeAll(ctx, probe.Full)
		trial.Workers = g.describe()
		g.warnOfSlowQUIC()
	}
	trial.Settings = resultfile.Settings{Job: resultfile.ProbeJob, Workers: len(b.cluster.Agents)}
	b.noteAbsent()
	if err = b.cluster.Close(ctx, err); err != nil {
		trial.Fail(err)
	} else {
		err = leftOut(b.survey.Absent, trial.Workers)
	}
	b.trials = []resultfile.Trial{trial}
	return b.result(ctx), optionNames.Apply(err)
}

// Accept tests a cluster: it probes the hosts, sorts on them, probes them again, and judges. Result.Passed has the
// answer. Accept goes on past hosts and directories that it cannot use, which are findings. The error is for what has
// kept it from measuring. Without Options.Size, it chooses a size that memory cannot hide, within the free space.
func Accept(ctx context.Context, options Options) (Result, error) {
	b := newBenchmark(ctx, options)
	defer b.display.Close()
	b.cluster.LeavesOut = true
	b.survey.IsAcceptance = true
	err := options.checkForAccept()
	if err == nil {
		err = b.startAgents(ctx, nil)
	}
	if err == nil {
		err = b.accept(ctx, len(options.given().Size) > 0)
	}
	err = b.close(ctx, err)
	return b.result(ctx), optionNames.Apply(err)
}
