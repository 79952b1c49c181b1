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

// start runs with in.mu held.
func (in *incarnation) start(s *protocol.Start, stage *protocol.StageEntry) {
	ctx, cancel := context.WithCancel(in.working)
	a := &attempt{
		Task: job.Task{
			ID: sched.TaskID{Stage: stage.Index, Index: s.Index}, Attempt: s.Attempt, Payload: s.Payload,
			Shared: stage.Shared, Slots: s.Slots, Meter: &meter.Meter{}, Exchange: in.exchange,
		},
		keep: stage.Keep, proof: s.Proof, cancel: cancel, granted: make(chan *protocol.Grant, 1),
	}
	if a.keep == sched.OnDisk && in.node != nil { // the rest of that phase's CPU time is the shuffle's
		a.Meter.CPU = &meter.Timer{}
	}
	if a.keep == sched.OnDisk && in.mayHaveToProve() {
		a.Digester = &disk.Digester{}
	}
	a.CreateOutput = func(size int64) (_ disk.Output, err error) {
		a.output, err = in.site.Outputs.Create(ctx, s.Index, size, s.Permissions)
		return digested{a.output, a.Digester}, err
	}
	in.running[a.Attempt] = a
	in.tasks.Go(func() {
		defer cancel()
		last, err := in.run(ctx, a)
		if err != nil {
			last = protocol.Report{Failed: failureOf(a.Attempt, err)}
		}
		// The space is freed first, since the master answers a failure with the next task.
		if a.output != nil {
			in.warnOf(a.output.Discard())
		}
		if err != nil {
			in.warnOf(in.site.Store.Drop(a.RunOwner()))
		}
		in.handle(func(m *machine) {
			delete(in.running, a.Attempt)
			m.attemptEnded(a.Attempt, last)
		})
	})
}

// run computes an attempt's result, commits its file if it has one and wins, and returns its last report.
func (in *incarnation) run(ctx context.Context, a *attempt) (protocol.Report, error) {
	if a.proof != nil && in.prove(ctx, a) {
		return protocol.Report{Proved: a.Attempt}, nil
	}
	done, err := in.compute(ctx, a)
	if err != nil {
		return protocol.Report{}, err
	}
	// The space of any extra passes is freed first, since the master answers the result with the next task.
	if a.keep != sched.WithWorker {
		in.warnOf(in.site.Store.Drop(a.RunOwner()))
	}
	in.handle(func(m *machine) { m.computed(done) })
	if a.keep != sched.OnDisk {
		return protocol.Report{Done: done}, nil
	}
	select {
	case grant := <-a.granted:
		committed := &protocol.Committed{Attempt: a.Attempt}
		if a.output != nil && !in.dirs.Need(a.output.Dir()) {
			err = errors.New("its directory has been given up")
		} else if a.output != nil {
			committed.Stamp, err = a.output.Commit(grant.Earlier)
		}
		return protocol.Report{Committed: committed}, err
	case <-ctx.Done():
		return protocol.Report{}, ctx.Err()
	}
}

func (in *incarnation) compute(ctx context.Context, a *attempt) (*protocol.Done, error) {
	// The master refills a slot as soon as it has cancelled the attempt there, which may still hold its share.
	share := int64(sched.WholeMemory / a.Slots)
	if err := in.memory.Acquire(ctx, share); err != nil {
		return nil, err
	}
	started := time.Now()
	d := &protocol.Done{Attempt: a.Attempt}
	var err error
	d.Outcome, err = in.runner.Run(ctx, &a.Task)
	if a.Meter.CPU != nil {
		d.Work.CPUSeconds = a.Meter.CPU.Seconds()
	}
	in.memory.Release(share)
	if a.keep == sched.OnDisk {
		d.Outcome.Digest = a.Digester.Digest()
	}
	if err == nil && a.output != nil {
		err = in.finishOutput(a.output, d)
	}
	m := a.Meter
	d.Work.Add(resultfile.Work{
		Bytes: d.Outcome.Bytes, TaskSeconds: time.Since(started).Seconds(),
		ReadWait: m.ReadWait.Seconds(), WriteWait: m.WriteWait.Seconds(), NetworkWait: m.NetworkWait.Seconds(),
	})
	d.Runs = in.site.Store.Runs(a.RunOwner())
	d.NetworkBytes = m.NetworkBytes.Load()
	if first, last, ok := a.Exchange.Traffic.Span(); ok {
		d.SinceFirstFetch = time.Since(first).Seconds()
		d.SinceFetch = time.Since(last).Seconds()
	}
	return d, err
}

// finishOutput syncs and closes an attempt's file, and describes it in the attempt's report.
func (in *incarnation) finishOutput(output output.Pending, d *protocol.Done) error {
	var waited meter.Timer
	started := time.Now()
	if err := waited.Time(1, output.Finish); err != nil {
		return err
	}
	if in.welcome.Sync {
		d.SinceSync = time.Since(started).Seconds()
		d.SyncWait = waited.Seconds()
	}
	stamp, err := output.Stamp()
	d.File = &stamp
	return err
}

// lasting are the failures that another attempt would meet too.
var lasting = []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, fs.ErrExist}

// failureOf tells the master what to blame, and so what to try next.
func failureOf(id sched.AttemptID, err error) *protocol.Failed {
	f := &protocol.Failed{Attempt: id, Error: err.Error(), Damaged: errors.Is(err, exchange.ErrDamaged)}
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
		f.Blame = sched.BlameInput
		f.Input = lost.Task
	}
	return f
}
