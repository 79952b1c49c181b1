package sortjob

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
)

// runner is a worker's half of the sort.
type runner struct {
	shape
	keys    record.Keys
	host    host
	memory  allotment
	site    *job.Site
	input   *input.Sequence
	threads int
	sink    sink
	passes  passes

	// One chunk at a time is read from each device, and one is sorted, so that the tasks do not move in step.
	readTurns map[disk.Device]*semaphore.Weighted
	sortTurn  *semaphore.Weighted
	// runMemory is what runs have taken. It is not given back when one is dropped, since a peer may be reading it.
	runMemory atomic.Int64
	whole     atomic.Pointer[sortedChunk]
}

var errBadTask = &job.FatalError{Err: errors.New("the master sent a task that does not fit the job")}

func newRunner(config json.RawMessage, site *job.Site, out sink) (job.Runner, error) {
	r := &runner{
		host: hostOf(job.Member{Budget: site.Budget, Files: site.Files, OutputDisks: site.Outputs.Disks()}),
		site: site, input: input.NewSequence(site.FS, site.Files), sink: out,
		readTurns: map[disk.Device]*semaphore.Weighted{}, sortTurn: semaphore.NewWeighted(1),
	}
	for _, f := range site.Files {
		if r.readTurns[f.Device] == nil {
			r.readTurns[f.Device] = semaphore.NewWeighted(turnsOn(f))
		}
	}
	var want input.Records
	if err := json.Unmarshal(config, &want); err != nil {
		return nil, err
	}
	if err := r.configure(want.Layout); err != nil {
		return nil, err
	}
	if site.Shared { // the master has checked the input
		return r, nil
	}
	return r, input.CheckRecordFiles(site.FS, site.Files, want)
}

// turnsOn returns how many chunks are read at once from an input's device. With a store's long round trips, one would
// leave the link idle before its first bytes and during its last.
func turnsOn(f input.File) int64 {
	if f.IsObject() {
		return 2
	}
	return 1
}

// configure takes the layout that the planner's Config wrote.
func (r *runner) configure(layout record.Layout) (err error) {
	r.Layout = layout
	if r.Layout.Key != "" {
		if r.Layout, err = record.FromOptions(r.Layout.Options()); err != nil {
			return err
		}
	}
	r.keys, err = r.Layout.Keys()
	return err
}

func (r *runner) RecordSize() int { return r.Layout.Size }

func (r *runner) outcome(records int64) job.Outcome {
	return job.Outcome{Records: records, Bytes: r.bytes(records)}
}

// checkFits refuses a chunk that was cut for a worker with more memory.
func (r *runner) checkFits(records int64, slots int) error {
	if records > max(r.recordsIn(r.memory.chunks/int64(slots)), 1) {
		return &job.FatalError{Err: fmt.Errorf(
			"--memory is too small for the job's chunks of %s; use as much as the job started with",
			humanize.Bytes(uint64(r.bytes(records))))}
	}
	return nil
}

func (r *runner) Prepare(body json.RawMessage, self sched.WorkerID) (needs job.Needs, err error) {
	if err := json.Unmarshal(body, &r.shape); err != nil {
		return needs, err
	}
	if !r.isSound() || !r.Shared && int(self) >= r.Workers {
		return needs, errors.New("the master sent a malformed plan")
	}
	r.host.Budget, r.threads = r.site.Budget, r.site.Budget.UsableThreads()
	r.memory = r.allot(r.host)
	needs.Output = r.share()
	switch {
	case r.Whole || r.memory.runs > 0:
	case r.Shared:
		needs.Runs = r.share()
	default:
		needs.Runs = r.host.input
	}
	if r.Window == 0 && r.Runs > runstore.FanIn(r.memory.merges, r.format()) {
		needs.Runs += r.bytes(r.Records) / int64(r.Partitions) // for the extra pass of the one merge
	}
	if r.sink != nil {
		free, replaced := r.sink.space()
		needs.OutputDir = r.sink.dir()
		needs.Output -= free
		needs.Replaced = replaced
		if needs.OutputDir == "" {
			needs.Output = 0
		}
	}
	if !r.Shared && !r.Whole {
		needs.Exchange = r.exchangePlan(self, needs.Runs+needs.Output)
	}
	return needs, r.checkFits(r.SharedChunk, 1)
}

// isSound reports whether a shape is within what the rules can work with.
func (s shape) isSound() bool {
	return s.Workers >= 1 && s.Partitions >= s.Workers && s.Partitions <= maxPartitions &&
		s.Partitions/s.Workers <= runstore.MaxGroup && s.Window >= 0 && s.Window <= s.Partitions/s.Workers &&
		s.Records >= 0 && s.Records <= math.MaxInt64/2/int64(s.Layout.Size) &&
		s.Samples >= 0 && int64(s.Samples) <= s.Records && s.Runs >= 0 && s.Runs <= 2*maxChunks
}

func (r *runner) exchangePlan(self sched.WorkerID, diskNeeds int64) exchange.Lookahead {
	each := r.Partitions / r.Workers
	plan := exchange.Lookahead{Own: runstore.Group{First: int(self) * each, Count: each}}
	if r.Window > 0 {
		memory := r.windowMemory(r.host)
		arena := r.windowArena(r.share() / int64(each/r.Window))
		plan.Windows = exchange.WindowPlan{Partitions: r.Window, Bytes: min(arena, memory), Memory: memory}
	}
	if r.Workers > 1 && r.waitsForDevices(r.host) {
		plan.Prefetch = exchange.PrefetchPlan{
			Input: r.host.input, Output: r.share(), Incoming: r.incoming(r.host),
			Memory: r.memory.copies, DiskNeeds: diskNeeds,
		}
	}
	return plan
}

func (r *runner) Run(ctx context.Context, task *job.Task) (job.Outcome, error) {
	var a assignment
	err := json.Unmarshal(task.Payload, &a)
	if err != nil || a.First < 0 || a.Count < 0 || a.Count > r.host.input/int64(r.Layout.Size)-a.First {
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
		return r.outcome(a.Count), fatal(task.Meter.WriteWait.Time(1, r.sink.sync))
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
	if err := r.passes.enter(ctx, s); err != nil {
		return err
	}
	if s == mergeStep || s == syncStep {
		return nil
	}
	err := errors.Join(r.releaseWhole(), task.Exchange.DropWindows(ctx))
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
