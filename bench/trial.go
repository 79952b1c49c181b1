package bench

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/analysis"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/master"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sortjob"
)

// restarts is how often a worker may die in one trial.
const restarts = 3

// prepare clears away what earlier trials left, and makes the input if this is its first trial.
func (r *run) prepare(
	ctx context.Context, everyone *group, c combination, spent []inputID,
) (made *generation, err error) {
	if err := everyone.clear(ctx, spent); err != nil {
		return nil, err
	}
	g := r.groups[c.workers]
	if _, exists := r.checksums[c.id]; !exists && c.kind != existingData {
		if made, err = g.generate(ctx, c.dataset); err != nil {
			return nil, err
		}
		r.checksums[c.id] = made.checksum
	}
	inputs, err := ask(ctx, g, prepareMethod, func(w *launch.Worker) prepareRequest {
		request := prepareRequest{Inputs: r.cluster.Inputs, Evict: r.Cold}
		if r.LocalInput {
			request.Share, request.LinkDir = w.OnHost, w.Data.Join(linksName)[0]
		} else if c.kind != existingData {
			request.Inputs = w.Data.Join(c.id.name())
		}
		return request
	})
	if !r.isShared() {
		for i, w := range g.workers {
			w.Inputs, w.Outputs = inputs[i], w.Data.Join(outputName)
		}
	}
	return made, err
}

func (r *run) runTrial(ctx context.Context, c combination, made *generation) (resultfile.Trial, error) {
	sort := sortjob.Options{Layout: r.layout(), Validate: true}
	if sum, generated := r.checksums[c.id]; generated {
		sort.Checksum = &sum
	}
	job := master.Config{
		Planner: sortjob.NewPlanner(sort), Observer: r.groups[c.workers].observer(), Transport: c.transport, Compress: c.compress,
		NoSync: r.NoSync, Cold: r.Cold, TimeStartUp: r.Rules,
	}
	if r.isShared() {
		job.Inputs, job.Output = r.cluster.Inputs, r.cluster.Agents[0].Data.Join(outputName)[0]
	}
	clockStart := time.Now()
	if !r.Rules {
		job.Joined = func([]netip.Addr) error {
			clockStart = time.Now()
			return nil
		}
	}
	g := r.groups[c.workers]
	trial, err := r.cluster.Run(ctx, job, g.workers, restarts)
	g.annotate(trial.Workers)
	if made != nil {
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
	s, layout := &trial.Settings, r.layout()
	s.Data, s.Rules, s.PricePerHour = string(c.kind), r.Rules, r.PricePerHour
	s.RecordSize, s.KeySize, s.KeyOffset = layout.Size, layout.KeySize, layout.KeyOffset
	trial.Bytes, trial.Records = cmp.Or(trial.Bytes, c.bytes), cmp.Or(trial.Records, c.bytes/gensort.RecordSize)
	trial.ForeignRecords, trial.Within, trial.BurnIn = r.foreign.Load(), r.Within.Seconds(), r.Duration.Seconds()
	if g := r.groups[c.workers]; g != nil && len(trial.Workers) == 0 {
		for _, w := range g.describe() {
			s.Memory = min(cmp.Or(s.Memory, w.Memory), w.Memory)
			s.Threads = min(cmp.Or(s.Threads, w.Threads), w.Threads)
		}
	}
}

// unstarted returns a trial that failed before it had a master.
func (r *run) unstarted(c combination, err error) resultfile.Trial {
	trial := resultfile.Trial{Settings: resultfile.Settings{
		Job: resultfile.SortJob, Workers: c.workers, Transport: string(c.transport), Compress: string(c.compress),
		Sync: !r.NoSync, Cold: r.Cold, Shared: r.isShared(),
	}}
	r.complete(&trial, c)
	trial.Fail(err)
	return trial
}
