package worker

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// attempt is a task that this worker is running.
type attempt struct {
	job.Task
	keep    sched.Keep
	proof   *protocol.Proof
	output  output.Pending // nil unless the runner has made one
	cancel  context.CancelFunc
	granted chan *protocol.Grant
}

func (l *life) start(ctx context.Context, s *protocol.Start) {
	a := &attempt{
		Task: job.Task{
			ID: sched.TaskID{Stage: l.stage.Index, Index: s.Index}, Attempt: s.Attempt, Payload: s.Payload,
			Shared: l.stage.Shared, Slots: s.Slots, Meter: &meter.Meter{}, Exchange: l.exchange,
		},
		keep: l.stage.Keep, proof: s.Proof, granted: make(chan *protocol.Grant, 1),
	}
	ctx, a.cancel = context.WithCancel(ctx)
	if a.keep == sched.OnDisk && l.mayHaveToProve() {
		a.Digester = &disk.Digester{}
	}
	a.CreateOutput = func(size int64) (_ disk.Output, err error) {
		a.output, err = l.site.Outputs.Create(ctx, s.Index, size, s.Permissions)
		return digested{a.output, a.Digester}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attempts[s.Attempt], l.held[s.Attempt] = a, &work{task: a.ID, keep: a.keep, started: time.Now()}
	l.tasks.Go(func() {
		defer a.cancel()
		last, err := l.carryOut(ctx, a)
		if a.output != nil {
			l.warnOf(a.output.Discard())
		}
		l.mu.Lock()
		delete(l.attempts, a.Attempt)
		if err != nil || a.keep == sched.OnDisk {
			delete(l.held, a.Attempt)
		}
		l.mu.Unlock()
		// From here on, a cancellation drops the attempt's runs itself.
		if err != nil || ctx.Err() != nil || a.keep != sched.WithWorker {
			l.warnOf(l.site.Store.Drop(a.RunOwner()))
		}
		if err != nil {
			last = protocol.Report{Failed: failureOf(a.Attempt, err)}
		}
		if ctx.Err() == nil {
			l.tell(last)
		}
	})
}

func (l *life) grant(g *protocol.Grant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.attempts[g.Attempt]; a != nil && len(a.granted) == 0 {
		a.granted <- g
	}
}

func (l *life) cancel(id sched.AttemptID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.held, id)
	if a := l.attempts[id]; a != nil {
		a.cancel()
	} else {
		l.tasks.Go(func() { l.warnOf(l.site.Store.Drop(runstore.AttemptID(id))) })
	}
}

// carryOut runs an attempt, commits its file if it has one and wins, and returns its last report.
func (l *life) carryOut(ctx context.Context, a *attempt) (protocol.Report, error) {
	if a.proof != nil && l.prove(ctx, a, a.proof) {
		return protocol.Report{Proved: a.Attempt}, nil
	}
	finished, err := l.compute(ctx, a)
	if err != nil {
		return protocol.Report{}, err
	}
	l.hold(a.Attempt, finished)
	if a.keep != sched.OnDisk {
		return protocol.Report{Done: finished}, nil
	}
	l.tell(protocol.Report{Done: finished})
	select {
	case grant := <-a.granted:
		commit := &protocol.Committed{Attempt: a.Attempt}
		if a.output != nil && !l.need(a.output.Dir()) {
			err = errors.New("its directory has been given up")
		} else if a.output != nil {
			commit.Stamp, err = a.output.Commit(grant.Earlier)
		}
		return protocol.Report{Committed: commit}, err
	case <-ctx.Done():
		return protocol.Report{}, ctx.Err()
	}
}

func (l *life) compute(ctx context.Context, a *attempt) (*protocol.Done, error) {
	// The master refills a slot as soon as it has cancelled the attempt there, which may still hold its share.
	share := int64(sched.WholeMemory / a.Slots)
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
	if a.keep == sched.OnDisk {
		d.Outcome.Digest = a.Digester.Digest()
	}
	if err == nil && a.output != nil {
		err = l.finishOutput(a.output, d)
	}
	m := a.Meter
	d.Work.Add(resultfile.Work{
		Bytes: d.Outcome.Bytes, ReadBytes: m.ReadBytes.Load(), WriteBytes: m.WriteBytes.Load(),
		TaskSeconds: time.Since(started).Seconds(),
		ReadWait:    m.ReadWait.Seconds(), WriteWait: m.WriteWait.Seconds(), NetworkWait: m.NetworkWait.Seconds(),
	})
	d.Runs, d.NetworkBytes = l.site.Store.Runs(a.RunOwner()), m.NetworkBytes.Load()
	if first, last, ok := a.Exchange.Traffic.Span(); ok {
		d.SinceFirstFetch, d.SinceFetch = time.Since(first).Seconds(), time.Since(last).Seconds()
	}
	return d, err
}

// finishOutput syncs and closes an attempt's file, and describes it in the attempt's report.
func (l *life) finishOutput(output output.Pending, d *protocol.Done) error {
	var waited meter.Timer
	started := time.Now()
	if err := waited.Time(1, output.Finish); err != nil {
		return err
	}
	if l.welcome.Sync {
		d.SinceSync, d.SyncWait = time.Since(started).Seconds(), waited.Seconds()
	}
	stamp, err := output.Stamp()
	d.File = &stamp
	return err
}

// lasting are the failures that another attempt would meet too.
var lasting = []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, fs.ErrExist}

// failureOf tells the master what to blame, and so what to try next.
func failureOf(id sched.AttemptID, err error) *protocol.Failed {
	f := &protocol.Failed{Attempt: id, Error: err.Error()}
	fatalErr, fatal := errors.AsType[*job.FatalError](err)
	f.BadInput = fatal && fatalErr.BadInput
	_, changed := errors.AsType[*input.ChangedError](err)
	_, unreachable := errors.AsType[*exchange.PeerError](err)
	_, dropped := errors.AsType[*runstore.DiskError](err)
	switch lost, isLost := errors.AsType[*exchange.RunError](err); {
	case fatal || changed || slices.ContainsFunc(lasting, func(kind error) bool { return errors.Is(err, kind) }):
		f.Blame = sched.BlameJob
	case dropped:
		f.Blame = sched.BlameDisk
	case unreachable:
		f.Blame = sched.BlamePeer
	case isLost:
		f.Blame, f.Input = sched.BlameInput, lost.Task
	}
	return f
}
