package benchmark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/agent"
	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
)

// Outcome is what a benchmark gives, as far as it got.
type Outcome struct {
	// Trials are in the order in which they ran. A run that fails has at least one, with the error.
	Trials []resultfile.Trial
	Kept   Kept
}

// run is a benchmark under way.
type run struct {
	Options
	outcome Outcome
	crew    *crew
	teams   map[int]*team
	// checksums has the inputs that have been generated.
	checksums map[agent.InputID]gensort.Checksum
}

// Run runs a benchmark, and leaves nothing behind but what Keep asks for. After a trial fails, the
// other combinations go on. The executable must have the agent and worker commands.
func Run(ctx context.Context, options Options, observer job.Observer) (Outcome, error) {
	r := &run{Options: options.withDefaults(), teams: map[int]*team{}, checksums: map[agent.InputID]gensort.Checksum{}}
	err := options.Check()
	if err == nil {
		err = r.start(ctx, observer)
	}
	if err == nil {
		err = r.runTrials(ctx)
	}
	if r.Keep && ctx.Err() == nil && len(r.outcome.Trials) > 0 && r.crew.failures() == nil {
		err = errors.Join(err, r.keep(ctx))
	}
	if err = explain(ctx, err); r.crew != nil {
		err = errors.Join(err, r.crew.close(ctx))
	}
	if err != nil && !slices.ContainsFunc(r.outcome.Trials, func(t resultfile.Trial) bool { return t.Error != nil }) {
		r.Workers = r.workerCounts(len(r.Hosts))
		r.outcome.Trials = append(r.outcome.Trials, r.unstarted(combinations(&r.Options)[0], err))
	}
	return r.outcome, err
}

// start makes all the checks, and then the probes, before any data is generated.
func (r *run) start(ctx context.Context, observer job.Observer) (err error) {
	if r.isShared() {
		if err := r.checkSharedInput(); err != nil {
			return err
		}
	}
	if r.crew, err = newCrew(ctx, &r.Site, observer); err != nil {
		return err
	}
	if err := r.checkEveryHostWorks(len(r.crew.hosts)); err != nil {
		return err
	}
	open := agent.Open{
		Inputs: agent.Paths[agent.Path](r.Inputs), Shared: r.isShared(), Layout: r.Layout,
		// There the directories are on a file server, which is no place for runs.
		SystemTmp: r.isShared() && !r.isLocal(),
	}
	steps := sweep(&r.Options)
	err = r.crew.muster(ctx, open, func(m *member) agent.Check {
		return roomNeeded(steps, len(r.crew.hosts), m.hostIndex, func(n int) mem.Budget { return r.crew.budgetOf(m, n) })
	})
	if err == nil && r.Cold {
		r.checkCold()
	}
	for i := 0; i < len(r.Workers) && err == nil; i++ {
		t := r.crew.team(r.Workers[i])
		if r.teams[r.Workers[i]] = t; !r.NoProbe {
			err = t.probe(ctx, briefStep, r.Transports)
		}
	}
	return err
}

// checkCold keeps a run from being reported as cold, or as meeting the rules, where it cannot be.
func (r *run) checkCold() {
	for _, m := range r.crew.members {
		if m.inMemory {
			r.Cold = false
			r.crew.note(m, "warning: the input is on a file system in memory, so this run is not cold; put it on a disk")
		}
	}
}

// checkSharedInput also makes the paths absolute, since other hosts have other working directories.
func (r *run) checkSharedInput() error {
	listing, err := storage.ListInputs(r.Inputs)
	if err := cmp.Or(err, storage.CheckRecordFiles(listing.Files, r.Layout)); err != nil || r.isLocal() {
		return err
	}
	r.Inputs = slices.Clone(r.Inputs)
	for i := 0; i < len(r.Inputs) && err == nil; i++ {
		r.Inputs[i], err = filepath.Abs(r.Inputs[i])
	}
	return err
}

func (r *run) runTrials(ctx context.Context) error {
	var first error
	steps, failed := sweep(&r.Options), map[combination]bool{}
	everyone := r.crew.team(len(r.crew.members))
	var spent []agent.InputID
	for i, s := range steps {
		// A combination that has failed would only fail again, perhaps slowly.
		if spent = append(spent, s.spent...); failed[s.combination] {
			continue
		}
		name := fmt.Sprintf("trial %d of %d", i+1, len(steps))
		if varied := s.describe(&r.Options); varied != "" {
			name += " (" + varied + ")"
		}
		if len(steps) > 1 {
			r.crew.observer.Note(name)
		}
		generation, err := r.prepare(ctx, everyone, s.combination, spent)
		if spent = nil; err != nil {
			r.outcome.Trials = append(r.outcome.Trials, r.unstarted(s.combination, explain(ctx, err)))
			return err
		}
		trial, err := r.runTrial(ctx, s.combination, generation)
		switch r.outcome.Trials = append(r.outcome.Trials, trial); {
		case err == nil:
		case len(steps) == 1 || ctx.Err() != nil || r.crew.failures() != nil:
			return err
		default:
			err = fmt.Errorf("%s failed: %w", name, err)
			failed[s.combination], first = true, cmp.Or(first, err)
			r.crew.observer.Note(err.Error())
		}
	}
	return first
}
