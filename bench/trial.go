package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"time"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/verdict"
)

// restarts is how often a worker may die in one trial.
const restarts = 3

// runTrials returns the first failure.
func (b *benchmark) runTrials(ctx context.Context) (first error) {
	everyone, failed := b.group(len(b.cluster.Agents)), map[configuration]bool{}
	var spent []inputID
	for s := range b.withWarmups(b.steps(ctx)) {
		spent = append(spent, s.spent...)
		// A configuration that has failed would only fail again, perhaps slowly. A burn-in counts such failures.
		if failed[s.configuration] && b.Duration == 0 {
			continue
		}
		if s.name != "" {
			b.display.Note(s.name)
		}
		if err := b.prepare(ctx, everyone, s.configuration, spent); err != nil {
			b.record(b.unstarted(s.configuration, cluster.Explain(ctx, err)))
			return err
		}
		spent = nil
		trial, err := b.runTrial(ctx, s.configuration)
		if !s.isWarmup || err != nil {
			if made := b.generated[s.id]; made != nil {
				made.reported = true
			}
			b.record(trial)
		}
		if err == nil {
			if s.name != "" {
				b.display.Note(s.name + ": " + report.Line(&trial))
			}
			continue
		}
		isSpoilt := errors.Is(err, errInputChanged)
		if s.name == "" || ctx.Err() != nil || b.cluster.Failures() != nil || isSpoilt && s.kind == existingData {
			return err
		}
		if isSpoilt { // the next trial makes the input again
			delete(b.generated, s.id)
			spent = append(spent, s.id)
		}
		err = fmt.Errorf("%s failed: %w", s.name, err)
		b.display.Note(err.Error())
		failed[s.configuration] = true
		if first == nil {
			first = err
		}
	}
	return first
}

// withWarmups puts a configuration's warm-ups before its first trial.
func (b *benchmark) withWarmups(steps iter.Seq[step]) iter.Seq[step] {
	return func(yield func(step) bool) {
		warm := map[configuration]bool{}
		for s := range steps {
			for i := 0; i < b.Warmup && !warm[s.configuration]; i++ {
				name := s.named(b.Sweep, fmt.Sprintf("warm-up %d of %d", i+1, b.Warmup))
				if !yield(step{configuration: s.configuration, spent: s.spent, name: name, isWarmup: true}) {
					return
				}
				s.spent = nil
			}
			warm[s.configuration] = true
			if !yield(s) {
				return
			}
		}
	}
}

func (b *benchmark) record(trial resultfile.Trial) {
	if b.Duration > 0 {
		trial.Thin()
	}
	b.trials = append(b.trials, trial)
	if b.AfterTrial != nil {
		b.AfterTrial(resultOf(resultfile.New(trial)))
	}
}

// prepare clears away what earlier trials left, and makes the input if this is its first trial.
func (b *benchmark) prepare(ctx context.Context, everyone *group, c configuration, spent []inputID) error {
	if err := everyone.clear(ctx, spent); err != nil {
		return err
	}
	g := b.groups[c.workers]
	if b.generated[c.id] == nil && c.kind != existingData {
		made, err := g.generate(ctx, c.dataset)
		if err != nil {
			return err
		}
		b.generated[c.id] = made
	}
	inputs, err := ask(ctx, g, hostdata.Prepare, func(w *cluster.Worker) hostdata.PrepareRequest {
		request := hostdata.PrepareRequest{Inputs: b.cluster.Inputs, Evict: !b.Warm}
		if b.LocalInput {
			request.Share = w.OnHost
			request.LinkDir = w.Data.Join(linksName)[0]
		} else if c.kind != existingData && b.Store == "" {
			request.Inputs = w.Data.Join(c.id.name())
		}
		g.files[w.Agent].Prepared = &request
		return request
	})
	if !b.isShared() {
		for i, w := range g.workers {
			w.Inputs = inputs[i]
			w.Outputs = w.Data.Join(outputName)
		}
	}
	return err
}

// runDsort returns the trial, and when its clock started.
func (b *benchmark) runDsort(ctx context.Context, c configuration) (resultfile.Trial, time.Time, error) {
	sort := sortjob.Options{Layout: b.layoutOf(c.dataset), Raw: b.Raw, Validate: true, Rules: b.Rules}
	g := b.groups[c.workers]
	if made := b.generated[c.id]; made != nil {
		sort.Checksum = &made.checksum
		sort.Raw = true // checking the format of generated records would only add requests to a store
	}
	job := master.Config{
		Planner: sortjob.NewPlanner(sort), Observer: g.observer(),
		Transport: protocol.Transport(b.choices.settle(c.transport, c.workers)),
		Compress:  protocol.Compression(c.compress), NoSync: b.NoSync, Cold: !b.Warm, TimeStartUp: b.Rules,
	}
	if b.isShared() {
		job.Inputs = b.cluster.Inputs
		job.Output = b.cluster.Agents[0].Data.Join(outputName)[0]
	}
	if b.Store != "" {
		job.Inputs = listOr(job.Inputs, b.inStore(c.id.name()+"/"))
		job.Output = b.inStore(outputName)
	}
	clockStart := time.Now()
	if !b.Rules {
		job.Joined = func([]netip.Addr) error {
			clockStart = time.Now()
			return nil
		}
	}
	workers := make([]*cluster.Worker, len(g.workers))
	for i, w := range g.workers {
		workers[i] = new(*w)
		workers[i].Budget = c.budget(w.Budget)
	}
	trial, err := b.cluster.Run(ctx, job, workers, restarts)
	g.annotate(trial.Workers)
	return trial, clockStart, err
}

func (b *benchmark) runTrial(ctx context.Context, c configuration) (resultfile.Trial, error) {
	g, run := b.groups[c.workers], b.runDsort
	if !c.sorter.isDsort() {
		run = g.runSorter
	}
	trial, clockStart, err := run(ctx, c)
	if made := b.generated[c.id]; made != nil && !made.reported {
		made.addTo(&trial, clockStart)
	}
	b.complete(&trial, c)
	if trial.Outputs != nil {
		trial.Damage = g.findDamage(ctx, c.dataset, trial.Outputs)
	}
	if b.power != nil && err == nil {
		// The meter's energy takes the place of the processors' own.
		joules, err := b.power.Joules(clockStart, clockStart.Add(duration(trial.Seconds)))
		if err != nil {
			b.noteOnce(fmt.Sprint("warning: --power-command gives this trial no energy: ", err))
		}
		trial.SetEnergy(joules, resultfile.PowerCommand)
	}
	verdict.Conclude(&trial)
	return trial, err
}

// complete adds what the master cannot know. It also fills in what a job that failed early never
// learnt, so that the trial is listed with its configuration.
func (b *benchmark) complete(trial *resultfile.Trial, c configuration) {
	s, layout := &trial.Settings, b.layoutOf(c.dataset)
	if choice, isKnown := b.choices[c.workers]; isKnown && c.transport == AutoTransport && c.sorter.isDsort() {
		s.Transport = choice.Transport
		trial.TransportReason = choice.Reason
	}
	s.Sorter = c.sorter.Name
	s.Data = string(c.kind)
	s.Rules = b.Rules
	s.PricePerHour = b.PricePerHour
	s.InStore = b.usesStore()
	if s.InStore && b.Rules && c.sorter.isDsort() { // another sorter's requests are not counted
		s.RequestPrices = b.requestPrices()
	}
	s.RecordSize = layout.Size
	s.KeySize = layout.KeySize
	s.KeyOffset = layout.KeyOffset
	s.Key = layout.Key
	trial.Bytes = cmp.Or(trial.Bytes, c.bytes)
	trial.Records = cmp.Or(trial.Records, c.records())
	trial.Within = b.Within.Seconds()
	trial.BurnIn = b.Duration.Seconds()
	if g := b.groups[c.workers]; g != nil && len(trial.Workers) == 0 && c.sorter.isDsort() {
		for _, w := range g.workers {
			budget := c.budget(w.Budget)
			s.Memory = min(cmp.Or(s.Memory, budget.Memory), budget.Memory)
			s.Threads = min(cmp.Or(s.Threads, budget.UsableThreads()), budget.UsableThreads())
		}
	}
}

// settings returns what a master would record of a configuration.
func (b *benchmark) settings(c configuration) resultfile.Settings {
	s := resultfile.Settings{
		Job: resultfile.SortJob, Workers: c.workers, Transport: string(protocol.Transport(c.transport).OrFirst()),
		Compress: string(c.compress), Sync: !b.NoSync, Cold: !b.Warm, Shared: b.isShared(),
		Sorter: c.sorter.Name,
	}
	if !c.sorter.isDsort() {
		s.Transport = "none"
		s.Compress = ""
	}
	return s
}

// unstarted returns a trial that failed before it had a master.
func (b *benchmark) unstarted(c configuration, err error) resultfile.Trial {
	trial := resultfile.Trial{Settings: b.settings(c)}
	b.complete(&trial, c)
	trial.Fail(err)
	return trial
}
