package sortjob

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/data/sink"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/jobs/sizing"
)

// runner is a worker's half of the sort.
type runner struct {
	sizing.Shape
	keys    record.Keys
	host    sizing.Worker
	memory  sizing.Allotment
	site    *job.Site
	input   *input.Sequence
	threads int
	sink    sink.Sink // nil for partition files
	passes  passes

	// As a rule one chunk at a time is read from each device, and one is sorted, so that the tasks do not move in
	// step.
	readTurns map[disk.Device]*semaphore.Weighted
	sortTurn  *semaphore.Weighted
	// inHand counts the records of the chunks that are being read, sorted or written. It holds a task back only if the
	// chunks were cut when this worker had more memory for them.
	inHand *semaphore.Weighted
	// runMemory is what runs have taken. A run that is dropped does not give its part back, since a peer may still
	// be reading it.
	runMemory atomic.Int64
	whole     atomic.Pointer[sortedChunk]
}

// readsAtOnce is the most chunks that are read from one device. A chunk that fills its queue takes all these turns.
const readsAtOnce = 2

var errBadTask = &job.FatalError{Err: errors.New("the master sent a task that does not fit the job")}

func newRunner(config json.RawMessage, site *job.Site, out sink.Sink) (job.Runner, error) {
	r := &runner{
		host: hostOf(job.Member{Budget: site.Budget, Files: site.Files, OutputDisks: site.Outputs.Disks()}),
		site: site, input: input.NewSequence(site.FS, site.Files), sink: out,
		readTurns: map[disk.Device]*semaphore.Weighted{}, sortTurn: semaphore.NewWeighted(1),
	}
	for _, f := range site.Files {
		if r.readTurns[f.Device] == nil {
			r.readTurns[f.Device] = semaphore.NewWeighted(readsAtOnce)
		}
	}
	var want input.Records
	err := json.Unmarshal(config, &want)
	if err != nil {
		return nil, err
	}
	r.Layout = want.Layout
	if r.keys, err = r.Layout.Keys(); err != nil {
		return nil, err
	}
	if site.Shared { // the master has checked the input
		return r, nil
	}
	return r, input.CheckRecordFiles(site.FS, site.Files, want)
}

func (r *runner) RecordSize() int { return r.Layout.Size }

func (r *runner) outcome(records int64) job.Outcome {
	return job.Outcome{Records: records, Bytes: r.Bytes(records)}
}

// mostRecords returns how many records the chunks in hand may have together.
func (r *runner) mostRecords() int64 { return max(r.memory.Chunks/r.SortMemory(1), 1) }

// checkFits refuses a chunk that was cut for a worker with far more memory.
func (r *runner) checkFits(records int64) error {
	if records > r.mostRecords() {
		return &job.FatalError{Err: fmt.Errorf(
			"--memory is too small for the job's chunks of %s; use as much as the job started with",
			humanize.Bytes(uint64(r.Bytes(records))))}
	}
	return nil
}

func (r *runner) Prepare(body json.RawMessage, self sched.WorkerID) (needs job.Needs, err error) {
	if err := json.Unmarshal(body, &r.Shape); err != nil {
		return needs, err
	}
	if !r.IsSound() || !r.Shared && int(self) >= r.Workers {
		return needs, errors.New("the master sent a malformed plan")
	}
	r.host.Budget = r.site.Budget
	r.threads = r.site.Budget.UsableThreads()
	r.memory = r.Allot(r.host)
	r.site.FS.Buffers.SetLimit(r.PoolMemory(r.host))
	r.inHand = semaphore.NewWeighted(r.mostRecords())
	needs.Output = r.Share()
	switch {
	case r.Whole || r.memory.Runs > 0:
	case r.Shared:
		needs.Runs = r.Share()
	default:
		needs.Runs = r.host.Input
	}
	if r.Window == 0 && r.Runs > r.FanIn(r.host) {
		needs.Runs += r.Bytes(r.Records) / int64(r.Partitions) // for the extra pass of the one merge
	}
	if r.sink != nil {
		out := r.sink.Describe()
		needs.OutputDir = out.Dir
		needs.Output -= out.Held
		needs.Replaced = out.Replaced
		if needs.OutputDir == "" {
			needs.Output = 0
		}
	}
	if !r.Shared && !r.Whole {
		needs.Exchange = r.exchangePlan(self, needs.Runs+needs.Output)
	}
	return needs, r.checkFits(r.SharedChunk)
}

func (r *runner) exchangePlan(self sched.WorkerID, diskNeeds int64) exchange.Lookahead {
	each := r.Partitions / r.Workers
	plan := exchange.Lookahead{Own: runstore.Group{First: int(self) * each, Count: each}}
	if r.Window > 0 {
		memory := r.WindowMemory(r.host)
		arena := r.WindowArena(r.Share() / int64(each/r.Window))
		plan.Windows = exchange.WindowPlan{Partitions: r.Window, Bytes: min(arena, memory), Memory: memory}
	}
	if r.Workers > 1 && r.WaitsForDevices(r.host) {
		plan.Prefetch = exchange.PrefetchPlan{
			Input: r.host.Input, Output: r.Share(), Incoming: r.Incoming(r.host),
			Memory: r.memory.Copies, DiskNeeds: diskNeeds,
		}
	}
	return plan
}

func (r *runner) Run(ctx context.Context, task *job.Task) (job.Outcome, error) {
	var a assignment
	err := json.Unmarshal(task.Payload, &a)
	if err != nil || a.First < 0 || a.Count < 0 || a.Count > r.host.Input/int64(r.Layout.Size)-a.First {
		return job.Outcome{}, errBadTask
	}
	if err := r.enter(ctx, task, a.Step); err != nil {
		return job.Outcome{}, err
	}
	defer r.passes.leave()
	isPartition := task.ID.Index < r.Partitions
	switch {
	case a.Step == sampleStep:
		return r.sample(ctx, task, a.stretch)
	case a.Step == sortStep:
		return r.sort(ctx, task, a.stretch)
	case a.Step == mergeStep && isPartition:
		return r.merge(ctx, task)
	case a.Step == syncStep && r.sink != nil:
		return r.outcome(a.Count), fatal(task.Meter.WriteWait.TimeSleep(1, r.sink.Finish))
	case a.Step == validateStep && isPartition:
		return r.validate(ctx, task)
	case a.Step == checksumStep:
		return r.checksum(ctx, task, a.stretch)
	}
	return job.Outcome{}, errBadTask
}

// enter waits until the memory is free for a step.
func (r *runner) enter(ctx context.Context, task *job.Task, s step) error {
	if s == checksumStep {
		s = validateStep
	}
	changed, err := r.passes.enter(ctx, s)
	if err != nil {
		return err
	}
	if s != mergeStep && s != syncStep {
		err = errors.Join(r.releaseWhole(), task.Exchange.DropWindows(ctx))
	}
	if changed { // the new step wants buffers of other sizes, and not all of them from the pool
		err = errors.Join(err, r.site.FS.Buffers.Trim())
	}
	if err != nil {
		r.passes.leave()
	}
	return err
}

func fatal(err error) error {
	if err == nil {
		return nil
	}
	return &job.FatalError{Err: err}
}

func (r *runner) releaseWhole() error {
	if held := r.whole.Swap(nil); held != nil {
		return held.Close()
	}
	return nil
}

func (r *runner) Close() error { return r.releaseWhole() }
