package benchmark

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/agent"
	"github.com/dsort/dsort/internal/master"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sortjob"
)

// exitPatience is how long workers have to exit after a job that succeeded, before they are killed.
const exitPatience = 2 * time.Second

// generation is the making of an input. Its phase's times count from began.
type generation struct {
	began time.Time
	phase resultfile.Phase
}

// prepare clears away what earlier trials left, and makes the input if this is its first trial.
func (r *run) prepare(ctx context.Context, everyone *team, c combination, spent []agent.InputID) (made *generation, err error) {
	if err := everyone.tell(ctx, agent.Request{Clear: &agent.Clear{Inputs: spent}}); err != nil {
		return nil, err
	}
	t := r.teams[c.workers]
	if _, exists := r.checksums[c.id]; !exists && c.kind != existingData {
		var sum gensort.Checksum
		if made, sum, err = t.generate(ctx, c.dataset); err != nil {
			return nil, err
		}
		r.checksums[c.id] = sum
	}
	_, err = t.ask(ctx, func(s *seat) agent.Request {
		return agent.Request{Prepare: &agent.Prepare{Input: c.id, Share: s.onHost, Evict: r.Cold}}
	})
	return made, err
}

func (t *team) generate(ctx context.Context, d dataset) (*generation, gensort.Checksum, error) {
	t.crew.generated.Store(0)
	t.crew.observer.Phase(resultfile.Generate, d.bytes)
	g := &generation{began: time.Now(), phase: resultfile.Phase{Name: resultfile.Generate, Workers: make([]resultfile.WorkerPhase, len(t.seats))}}
	var mu sync.Mutex
	var sum gensort.Checksum
	err := t.each(ctx, func(ctx context.Context, s *seat) error {
		answer, err := s.call(ctx, agent.Request{Generate: &agent.Generate{
			Input: d.id, Kind: d.kind, Records: d.bytes / gensort.RecordSize, Share: s.inJob, Threads: s.budget.UsableThreads(),
		}})
		mu.Lock()
		defer mu.Unlock()
		sum, g.phase.Seconds = sum.Add(answer.Checksum), time.Since(g.began).Seconds()
		g.phase.Add(answer.Usage)
		g.phase.Workers[s.inJob.Index] = resultfile.WorkerPhase{Worker: s.inJob.Index, End: g.phase.Seconds, Work: answer.Usage}
		return err
	})
	return g, sum, err
}

// addTo puts the phase before the start of a trial's clock.
func (g *generation) addTo(trial *resultfile.Trial, clockStart time.Time) {
	phase := g.phase
	phase.Start = g.began.Sub(clockStart).Seconds()
	// A job that failed early has no workers to refer to.
	phase.Workers = phase.Workers[:min(len(phase.Workers), len(trial.Workers))]
	for i := range phase.Workers {
		phase.Workers[i].Start, phase.Workers[i].End = phase.Start, phase.Start+phase.Workers[i].End
	}
	trial.Phases = slices.Insert(trial.Phases, 0, phase)
}

// runTrial is the master of one job, on workers that are started for it alone.
func (r *run) runTrial(ctx context.Context, c combination, made *generation) (resultfile.Trial, error) {
	t, job := r.teams[c.workers], r.jobFor(c)
	running, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	clockStart, exited := time.Now(), make(chan struct{})
	var working sync.WaitGroup
	job.Listening = func(address netip.AddrPort) error {
		clockStart = time.Now()
		working.Go(func() {
			defer close(exited)
			if err := t.work(running, address.Port()); err != nil {
				abort(err)
			}
		})
		return nil
	}
	if !r.Rules {
		job.Joined = func([]netip.Addr) error {
			clockStart = time.Now()
			return nil
		}
	}
	trial, err := master.Run(running, job)
	if err == nil {
		select {
		case <-exited:
		case <-time.After(exitPatience):
		}
	}
	abort(nil)
	working.Wait()

	if t.introduce(trial.Workers); made != nil {
		made.addTo(&trial, clockStart)
	}
	r.complete(&trial, c)
	return trial, err
}

func (r *run) jobFor(c combination) master.Config {
	sort := sortjob.Options{Layout: r.Layout, Validate: true}
	if sum, generated := r.checksums[c.id]; generated {
		sort.Checksum = &sum
	}
	job := master.Config{
		Planner: sortjob.NewPlanner(sort), Workers: c.workers, Observer: r.crew.observer,
		Listen: r.crew.listenAddress(), Network: r.Network, Token: r.crew.token, Transport: c.transport, Compress: c.compress,
		NoSync: r.NoSync, Cold: r.Cold, TimeStartUp: r.Rules, JoinTimeout: r.JoinTimeout, WorkerTimeout: r.WorkerTimeout,
	}
	if r.isShared() {
		job.Inputs, job.Output = r.Inputs, r.crew.sharedOutput()
	}
	return job
}

// work runs the team's workers until all have exited, or one has failed for good.
func (t *team) work(ctx context.Context, masterPort uint16) error {
	_, err := t.ask(ctx, func(s *seat) agent.Request {
		return agent.Request{Work: &agent.Work{
			Master: netip.AddrPortFrom(s.route.Master, masterPort), Budget: s.budget, JoinTimeout: t.crew.JoinTimeout,
		}}
	})
	return err
}

// complete adds what the master cannot know. It also fills in what a job that failed early never
// learnt, so that the trial is listed with its combination.
func (r *run) complete(trial *resultfile.Trial, c combination) {
	s := &trial.Settings
	s.Data, s.Rules, s.PricePerHour = string(c.kind), r.Rules, r.PricePerHour
	s.RecordSize, s.KeySize, s.KeyOffset = r.Layout.Size, r.Layout.KeySize, r.Layout.KeyOffset
	trial.Bytes, trial.Records = cmp.Or(trial.Bytes, c.bytes), cmp.Or(trial.Records, c.bytes/gensort.RecordSize)
	if t := r.teams[c.workers]; t != nil && len(trial.Workers) == 0 {
		for _, w := range t.workers() {
			s.Memory, s.Threads = min(cmp.Or(s.Memory, w.Memory), w.Memory), min(cmp.Or(s.Threads, w.Threads), w.Threads)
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
