package sortjob

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

// runner is a worker's half of the sort.
type runner struct {
	shape
	self    sched.WorkerID
	layout  record.Layout
	site    *job.Site
	input   *storage.Sequence
	size    int64 // of the input, in bytes
	threads int
	sink    sink

	// readTurn staggers the sort tasks, so that one reads while the other sorts and writes.
	readTurn *semaphore.Weighted
	whole    atomic.Pointer[sortedChunk]
	// usingWhole keeps it from being freed under a merge, in whatever order tasks come.
	usingWhole sync.RWMutex
}

var errBadTask = &job.FatalError{Err: errors.New("the master sent a task that does not fit the job")}

func newRunner(config json.RawMessage, site *job.Site, out sink) (job.Runner, error) {
	r := &runner{
		site: site, input: storage.NewSequence(site.FS, site.Files), size: storage.TotalSize(site.Files),
		threads: site.Budget.UsableThreads(), sink: out, readTurn: semaphore.NewWeighted(1),
	}
	if err := json.Unmarshal(config, &r.layout); err != nil {
		return nil, err
	}
	if err := r.layout.Check(); err != nil {
		return nil, err
	}
	files := site.Files
	if site.Shared {
		files = files[:min(len(files), 1)] // the master has checked them all, but gives no warning
	}
	warning, err := storage.InspectRecordFiles(files, r.layout)
	if warning != "" {
		site.Note(warning)
	}
	return r, err
}

func (r *runner) RecordSize() int { return r.layout.Size }

func (r *runner) bytes(records int64) int64 { return records * int64(r.layout.Size) }

func (r *runner) outcome(records int64) job.Outcome {
	return job.Outcome{Records: records, Bytes: r.bytes(records)}
}

func (r *runner) holdsRuns() bool { return r.resident(r.site.Budget, r.size) > 0 }

func (r *runner) staysInMemory(partition int) bool {
	return r.holdsRuns() && (!r.SendFiles || r.owner(partition) == r.self)
}

// memoryFor returns the bytes that one of so many tasks may use.
func (r *runner) memoryFor(slots int) int64 {
	return (r.site.Budget.Work() - r.resident(r.site.Budget, r.size)) / int64(slots)
}

// checkFits refuses a chunk that was cut for a worker with more memory.
func (r *runner) checkFits(records int64, slots int) error {
	if records > max(r.site.Budget.RecordsWithin(r.memoryFor(slots), r.layout.Size), 1) {
		return &job.FatalError{Err: fmt.Errorf("--memory is too small for the job's chunks of %s; use as much as the job started with",
			humanize.Bytes(uint64(r.bytes(records))))}
	}
	return nil
}

func (r *runner) Prepare(body json.RawMessage, self sched.WorkerID) (needs job.Needs, err error) {
	r.self = self
	if err := json.Unmarshal(body, &r.shape); err != nil {
		return needs, err
	}
	if r.Workers < 1 || r.Partitions < r.Workers || r.Partitions > maxPartitions || r.Records < 0 || r.Samples < 0 {
		return needs, errors.New("the master sent a malformed plan")
	}
	needs.Output = r.bytes(r.Records) / int64(r.Workers)
	switch {
	case r.site.Shared:
		needs.Runs = needs.Output
	case !r.Whole && (r.SendFiles || !r.holdsRuns()):
		needs.Runs = r.size
	}
	if r.Runs > mem.FanIn(r.memoryFor(1), r.site.Store.Format.Stride) {
		needs.Runs += r.bytes(r.Records) / int64(r.Partitions) // for the extra pass of the one merge
	}
	if r.sink != nil {
		if needs.OutputDir = r.sink.dir(); needs.OutputDir == "" {
			needs.Output = 0
		}
	}
	return needs, r.checkFits(r.SharedChunk, 1)
}

func (r *runner) Run(ctx context.Context, task *job.Task) (job.Outcome, error) {
	var a assignment
	if err := json.Unmarshal(task.Payload, &a); err != nil || a.First < 0 || a.Count < 0 || a.Count > r.size/int64(r.layout.Size)-a.First {
		return job.Outcome{}, errBadTask
	}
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

func fatal(err error) error {
	if err == nil {
		return nil
	}
	return &job.FatalError{Err: err}
}

func (r *runner) releaseWhole() error {
	r.usingWhole.Lock()
	defer r.usingWhole.Unlock()
	if held := r.whole.Swap(nil); held != nil {
		return held.close()
	}
	return nil
}

func (r *runner) Close() error { return r.releaseWhole() }
