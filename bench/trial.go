package bench

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/netip"
	"time"

	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// restarts is how often a worker may die in one trial.
const restarts = 3

// runTrials returns the first failure.
func (r *run) runTrials(ctx context.Context) (first error) {
	everyone, failed := r.group(len(r.cluster.Agents)), map[combination]bool{}
	var spent []inputID
	for s := range r.withWarmups(r.steps(ctx)) {
		spent = append(spent, s.spent...)
		// A combination that has failed would only fail again, perhaps slowly. A burn-in is there to count that.
		if failed[s.combination] && r.Duration == 0 {
			continue
		}
		if s.name != "" {
			r.display.Note(s.name)
		}
		if err := r.prepare(ctx, everyone, s.combination, spent); err != nil {
			r.record(r.unstarted(s.combination, launch.Explain(ctx, err)))
			return err
		}
		spent = nil
		trial, err := r.runTrial(ctx, s.combination)
		if !s.isWarmup || err != nil {
			delete(r.unreported, s.id)
			r.record(trial)
		}
		if err == nil {
			if s.name != "" {
				r.display.Note(s.name + ": " + report.Line(&trial))
			}
			continue
		}
		if s.name == "" || ctx.Err() != nil || r.cluster.Failures() != nil {
			return err
		}
		err = fmt.Errorf("%s failed: %w", s.name, err)
		r.display.Note(err.Error())
		failed[s.combination] = true
		if first == nil {
			first = err
		}
	}
	return first
}

// withWarmups puts a combination's warm-ups before its first trial.
func (r *run) withWarmups(steps iter.Seq[step]) iter.Seq[step] {
	return func(yield func(step) bool) {
		warm := map[combination]bool{}
		for s := range steps {
			for i := 0; i < r.Warmup && !warm[s.combination]; i++ {
				name := s.named(r.Sweep, fmt.Sprintf("warm-up %d of %d", i+1, r.Warmup))
				if !yield(step{combination: s.combination, spent: s.spent, name: name, isWarmup: true}) {
					return
				}
				s.spent = nil
			}
			warm[s.combination] = true
			if !yield(s) {
				return
			}
		}
	}
}

func (r *run) record(trial resultfile.Trial) {
	if r.Duration > 0 {
		trial.Thin()
	}
	r.trials = append(r.trials, trial)
	if r.AfterTrial != nil {
		r.AfterTrial(newResult(trial))
	}
}

// prepare clears away what earlier trials left, and makes the input if this is its first trial.
func (r *run) prepare(ctx context.Context, everyone *group, c combination, spent []inputID) error {
	if err := everyone.clear(ctx, spent); err != nil {
		return err
	}
	g := r.groups[c.workers]
	if _, exists := r.checksums[c.id]; !exists && c.kind != existingData {
		made, err := g.generate(ctx, c.dataset)
		if err != nil {
			return err
		}
		r.checksums[c.id], r.unreported[c.id] = made.checksum, made
	}
	inputs, err := ask(ctx, g, prepareMethod, func(w *launch.Worker) prepareRequest {
		request := prepareRequest{Inputs: r.cluster.Inputs, Evict: !r.Warm}
		if r.LocalInput {
			request.Share, request.LinkDir = w.OnHost, w.Data.Join(linksName)[0]
		} else if c.kind != existingData && r.Store == "" {
			request.Inputs = w.Data.Join(c.id.name())
		}
		g.made[w.Agent].prepared = &request
		return request
	})
	if !r.isShared() {
		for i, w := range g.workers {
			w.Inputs, w.Outputs = inputs[i], w.Data.Join(outputName)
		}
	}
	return err
}

func (r *run) runTrial(ctx context.Context, c combination) (resultfile.Trial, error) {
	sort := sortjob.Options{Layout: r.layoutOf(c.dataset), Raw: r.Raw, Validate: true, Rules: r.Rules}
	if sum, generated := r.checksums[c.id]; generated {
		sort.Checksum = &sum
		sort.Raw = true // generated records need no look, which in a store would add to the trial's requests
	}
	job := master.Config{
		Planner: sortjob.NewPlanner(sort), Observer: r.groups[c.workers].observer(), Transport: c.transport,
		Compress: c.compress,
		NoSync:   r.NoSync, Cold: !r.Warm, TimeStartUp: r.Rules,
	}
	if r.isShared() {
		job.Inputs, job.Output = r.cluster.Inputs, r.cluster.Agents[0].Data.Join(outputName)[0]
	}
	if r.Store != "" {
		job.Inputs, job.Output = listOr(job.Inputs, r.inStore(c.id.name()+"/")), r.inStore(outputName)
	}
	clockStart := time.Now()
	if !r.Rules {
		job.Joined = func([]netip.Addr) error {
			clockStart = time.Now()
			return nil
		}
	}
	g := r.groups[c.workers]
	workers := make([]*launch.Worker, len(g.workers))
	for i, w := range g.workers {
		workers[i] = new(*w)
		workers[i].Budget = c.budget(w.Budget)
	}
	trial, err := r.cluster.Run(ctx, job, workers, restarts)
	g.annotate(trial.Workers)
	if made := r.unreported[c.id]; made != nil {
		made.addTo(&trial, clockStart)
	}
	r.complete(&trial, c)
	if r.power != nil && err == nil {
		r.addEnergy(&trial, clockStart)
	}
	analysis.Conclude(&trial)
	return trial, err
}

// complete adds what the master cannot know. It also fills in what a job that failed early never
// learnt, so that the trial is listed with its combination.
func (r *run) complete(trial *resultfile.Trial, c combination) {
	s, layout := &trial.Settings, r.layoutOf(c.dataset)
	s.Data, s.Rules, s.PricePerHour = string(c.kind), r.Rules, r.PricePerHour
	s.InStore = r.usesStore()
	if s.InStore && r.Rules {
		s.RequestPrices = r.requestPrices()
	}
	s.RecordSize, s.KeySize, s.KeyOffset, s.Key = layout.Size, layout.KeySize, layout.KeyOffset, layout.Key
	trial.Bytes, trial.Records = cmp.Or(trial.Bytes, c.bytes), cmp.Or(trial.Records, c.records())
	trial.Within, trial.BurnIn = r.Within.Seconds(), r.Duration.Seconds()
	if g := r.groups[c.workers]; g != nil && len(trial.Workers) == 0 {
		for _, w := range g.workers {
			b := c.budget(w.Budget)
			s.Memory = min(cmp.Or(s.Memory, b.Memory), b.Memory)
			s.Threads = min(cmp.Or(s.Threads, b.UsableThreads()), b.UsableThreads())
		}
	}
}

// unstarted returns a trial that failed before it had a master.
func (r *run) unstarted(c combination, err error) resultfile.Trial {
	trial := resultfile.Trial{Settings: resultfile.Settings{
		Job: resultfile.SortJob, Workers: c.workers, Transport: string(c.transport), Compress: string(c.compress),
		Sync: !r.NoSync, Cold: !r.Warm, Shared: r.isShared(),
	}}
	r.complete(&trial, c)
	trial.Fail(err)
	return trial
}
