package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsort/dsort/bench/internal/testsize"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/probe"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// accept runs the steps of Accept, once the agents are there.
func (b *benchmark) accept(ctx context.Context, hasSize bool) error {
	g, err := b.probeAll(ctx, probe.Full)
	if err != nil {
		return err
	}
	b.survey.Before = g.describe()
	g = g.withoutCutOff()
	b.Sweep.Workers = []int{len(g.workers)}
	b.groups[len(g.workers)] = g
	// A burn-in's trials must be so long that its result file has room for them all.
	size, caveat := testsize.Choose(g.describe(), b.Duration/maxBurnInWorkers*time.Duration(len(g.workers)))
	if hasSize {
		caveat = testsize.Caveat(g.describe(), slices.Max(b.Sweep.Size), "--size was given")
	} else {
		b.Sweep.Size = []int64{size}
	}
	if caveat != "" {
		b.noteOnce("warning: " + caveat)
	}
	steps := sweep(&b.Options, nil)
	err = b.cluster.Each(ctx, g.workers, func(ctx context.Context, w *cluster.Worker) error {
		return b.checkHost(ctx, w.Agent, roomNeeded(steps, func(int) (int, mem.Budget) {
			return w.OnHost.Of, w.Budget
		}))
	})
	if err = errors.Join(err, g.chooseTransport()); err != nil {
		return err
	}
	err = b.runTrials(ctx)
	b.cluster.LeaveOutFailed()
	if b.cluster.Failures() != nil {
		return err
	}
	return errors.Join(err, b.probeAgain(ctx))
}

// probeAll probes all workers. If the cluster allows, it leaves out a host on which the probe fails, and begins anew.
func (b *benchmark) probeAll(ctx context.Context, effort probe.Effort) (*group, error) {
	// An error that every host shares would otherwise have each of them named in turn.
	const mostAttempts = 8
	for attempt := 1; ; attempt++ {
		g := b.group(len(b.cluster.Agents))
		err := g.probe(ctx, effort, nil)
		if err == nil || ctx.Err() != nil || !b.cluster.LeavesOut {
			return g, err
		}
		if attempt == mostAttempts {
			return g, fmt.Errorf("the probe has failed %d times, so the fault may not be one host's: %w", attempt, err)
		}
		// Where an agent is lost, its peers' errors follow from that.
		if failed, ok := errors.AsType[*cluster.HostError](err); ok && failed.Agent != nil &&
			b.cluster.Failures() == nil {
			failed.Agent.Fail(failed.Err)
		}
		if !b.cluster.LeaveOutFailed() {
			return g, err
		}
		b.display.Note(err.Error() + "; going on without that host")
	}
}

// probeAgain follows the trials, in order to see what has changed under their load.
func (b *benchmark) probeAgain(ctx context.Context) error {
	if ctx.Err() != nil {
		return nil
	}
	// The last trial's output would take the probe's room.
	if err := b.group(len(b.cluster.Agents)).clear(ctx, nil); err != nil {
		return err
	}
	g, err := b.probeAll(ctx, probe.Closing)
	if err == nil {
		b.survey.After = g.describe()
	}
	return err
}

// withoutCutOff leaves out the hosts that cannot connect to the others, and returns the group of the rest.
func (g *group) withoutCutOff() *group {
	var machines []*launcher.Machine
	for _, n := range hardware.Probed(g.describe()).CutOff() {
		machines = append(machines, g.workers[n.Workers[0]].Host)
	}
	if !g.cluster.LeaveOut(machines...) {
		return g
	}
	rest := g.group(len(g.cluster.Agents))
	rest.broken = g.broken
	for i, w := range g.workers {
		if !slices.Contains(machines, w.Host) {
			rest.probed = append(rest.probed, g.probed[i])
		}
	}
	return rest
}

// noteAbsent adds the hosts that have failed to the survey, and the directories that hosts have skipped.
func (b *benchmark) noteAbsent() {
	if !b.cluster.LeavesOut {
		return
	}
	all := slices.Concat(b.cluster.Agents, b.cluster.LeftOut)
	lacksDirs := map[*launcher.Machine]bool{} // which is then why all of the host's agents have failed
	for _, a := range all {
		lacksDirs[a.Host] = lacksDirs[a.Host] || a.HasNoDirs()
	}
	for _, a := range all {
		var absent []resultfile.Absence
		for _, skipped := range a.Skipped {
			absent = append(absent, resultfile.Absence{Dir: skipped.Dir, Reason: skipped.Reason})
		}
		if err := a.Failure(); err != nil && !lacksDirs[a.Host] {
			absence := resultfile.Absence{Reason: process.OneLine(err.Error())}
			if files := b.files[a]; files != nil {
				absence.Dir = resultfile.DirNamedIn(files.dirs, absence.Reason)
			}
			absent = append(absent, absence)
		}
		for _, absence := range absent {
			absence.Host = a.Host.Name
			if !slices.Contains(b.survey.Absent, absence) {
				b.survey.Absent = append(b.survey.Absent, absence)
			}
		}
	}
}

// leftOut returns an error if a probe could not measure all that it was given.
func leftOut(absent []resultfile.Absence, workers []resultfile.Worker) error {
	names := hardware.NamesOf(hardware.Probed(workers).CutOff()...)
	for _, a := range absent {
		names = append(names, a.Host)
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("the probe could not measure all of %s; its findings say why", hostlist.Fold(names))
}
