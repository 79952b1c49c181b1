package worker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/runstore"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

// wholeMemory is a worker's memory in shares. The master refills a slot as soon as it has cancelled
// the attempt there, so the new one must wait for the old one's share.
const wholeMemory = 1 << 30

// attempt is a task that this worker is running.
type attempt struct {
	job.Task
	keep    sched.Keep
	output  *storage.Pending // nil unless the runner has made one
	cancel  context.CancelFunc
	granted chan struct{}
	// computed is closed once the runner is done with the attempt.
	computed chan struct{}
}

func (l *life) start(ctx context.Context, s *protocol.Start) {
	a := &attempt{
		Task: job.Task{
			ID: sched.TaskID{Stage: l.stage.Index, Index: s.Index}, Attempt: s.Attempt, Payload: s.Payload,
			Shared: l.stage.Shared, Slots: s.Slots, Meter: &meter.Meter{}, Exchange: l.exchange,
		},
		keep: l.stage.Keep, granted: make(chan struct{}, 1), computed: make(chan struct{}),
	}
	a.CreateOutput = func() (_ *storage.File, err error) {
		if a.output, err = l.site.Outputs.Create(s.Index); err != nil {
			return nil, err
		}
		return a.output.File, nil
	}
	ctx, a.cancel = context.WithCancel(ctx)
	leftOver := l.leftOver
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attempts[s.Attempt] = a
	l.tasks.Go(func() {
		defer a.cancel()
		for _, earlier := range leftOver {
			<-earlier.computed
		}
		last, err := l.carryOut(ctx, a)
		if a.output != nil {
			l.tidy(a.output.Discard())
		}
		l.mu.Lock()
		delete(l.attempts, a.Attempt)
		l.mu.Unlock()
		// From here on, a cancellation drops the attempt's runs itself.
		if err != nil || ctx.Err() != nil || a.keep != sched.WithWorker {
			l.tidy(l.site.Store.Drop(a.Attempt))
		}
		if err != nil {
			last = protocol.Report{Failed: failureOf(a.Attempt, err)}
		}
		if ctx.Err() == nil {
			l.tell(last)
		}
	})
}

func (l *life) computing() []*attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.attempts))
}

// tidy reports a failure to remove something, which will be tried again with the whole scratch.
func (l *life) tidy(err error) {
	if err != nil {
		l.Note("warning: " + err.Error())
	}
}

func (l *life) grant(id sched.AttemptID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.attempts[id]; a != nil && len(a.granted) == 0 {
		a.granted <- struct{}{}
	}
}

func (l *life) cancel(id sched.AttemptID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.attempts[id]; a != nil {
		a.cancel()
	} else {
		l.tasks.Go(func() { l.tidy(l.site.Store.Drop(id)) })
	}
}

// carryOut runs an attempt, commits its file if it has one and wins, and returns its last report.
func (l *life) carryOut(ctx context.Context, a *attempt) (protocol.Report, error) {
	finished, err := l.compute(ctx, a)
	close(a.computed)
	if err != nil || a.keep != sched.OnDisk {
		return protocol.Report{Done: finished}, err
	}
	l.tell(protocol.Report{Done: finished})
	select {
	case <-a.granted:
	case <-ctx.Done():
		return protocol.Report{}, ctx.Err()
	}
	commit := &protocol.Committed{Attempt: a.Attempt}
	if a.output != nil {
		commit.Stamp, err = a.output.Commit()
	}
	return protocol.Report{Committed: commit}, err
}

func (l *life) compute(ctx context.Context, a *attempt) (*protocol.Done, error) {
	share := int64(wholeMemory / a.Slots)
	if err := l.memory.Acquire(ctx, share); err != nil {
		return nil, err
	}
	started, d := time.Now(), &protocol.Done{Attempt: a.Attempt}
	var err error
	run := func() { d.Outcome, err = l.runner.Run(ctx, &a.Task) }
	if a.keep == sched.OnDisk && l.node != nil {
		cpu, _ := meter.OnThread(run)
		d.Work.CPUSeconds = cpu.Seconds() + a.Meter.OtherCPU.Seconds()
	} else {
		run()
	}
	l.memory.Release(share)
	if err == nil && a.output != nil {
		var waited meter.Timer
		syncStarted := time.Now()
		if err = waited.Time(1, a.output.Finish); l.welcome.Sync {
			d.SinceSync, d.SyncWait = time.Since(syncStarted).Seconds(), waited.Seconds()
		}
	}
	m := a.Meter
	d.Work.Add(resultfile.Work{
		Bytes: d.Outcome.Bytes, ReadBytes: m.ReadBytes.Load(), WriteBytes: m.WriteBytes.Load(), TaskSeconds: time.Since(started).Seconds(),
		ReadWait: m.ReadWait.Seconds(), WriteWait: m.WriteWait.Seconds(), NetworkWait: m.NetworkWait.Seconds(),
	})
	d.Runs, d.NetworkBytes = l.site.Store.Runs(a.Attempt), m.NetworkBytes.Load()
	d.SinceFetch = time.Since(*cmp.Or(m.LastFetch.Load(), &started)).Seconds()
	return d, err
}

// failureOf tells the master what to blame, and so what to try next.
func failureOf(id sched.AttemptID, err error) *protocol.Failed {
	f := &protocol.Failed{Attempt: id, Error: err.Error()}
	_, fatal := errors.AsType[*job.FatalError](err)
	_, changed := errors.AsType[*storage.ChangedError](err)
	_, unreachable := errors.AsType[*runstore.PeerError](err)
	switch lost, isLost := errors.AsType[*runstore.RunError](err); {
	case fatal || changed || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG):
		f.Blame = sched.BlameJob
	case unreachable:
		f.Blame = sched.BlamePeer
	case isLost:
		f.Blame, f.Input = sched.BlameInput, lost.Task
	}
	return f
}
