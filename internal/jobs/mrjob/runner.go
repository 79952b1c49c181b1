package mrjob

import (
	"context"
	"encoding/json"
	"errors"
	"runtime/debug"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
)

// The stages are numbered so that a job without a sample stage starts at zero.
const (
	sampleStage = iota - 1
	mapStage
)

var errBadPlan = errors.New("the master's plan does not fit the job's input")

// runner is a worker's half of a job.
type runner struct {
	job       Job
	site      *job.Site
	memory    workerMemory
	reducers  int
	sampled   bool
	resumable bool
	splits    splitList
	documents []string // the names of the site's files
}

func newRunner(job Job, site *job.Site) *runner {
	memory := newWorkerMemory(site.Files, site.Outputs.InStore()).within(site.Budget)
	r := &runner{job: job, site: site, memory: memory}
	r.followBudget()
	return r
}

// followBudget adds what the job keeps on the Go heap to the limit that the worker has just set. The worker sets that
// limit when it opens the job, and again when the plan has given it its share of the host.
func (r *runner) followBudget() {
	if r.site.OwnsProcess {
		debug.SetMemoryLimit(debug.SetMemoryLimit(-1) + r.memory.perTask(1).heap())
	}
}

func (r *runner) RecordSize() int { return 1 }

// Prepare asks for no disk space, since only the job's code knows how much it will emit.
func (r *runner) Prepare(encoded json.RawMessage, _ sched.WorkerID) (job.Needs, error) {
	var body planBody
	if err := json.Unmarshal(encoded, &body); err != nil {
		return job.Needs{}, err
	}
	if body.Reducers < 1 || body.Reducers > MaxReducers || len(body.NameStarts) != len(r.site.Files) ||
		body.Cutting.Target < minSplit {
		return job.Needs{}, errBadPlan
	}
	r.memory = r.memory.within(r.site.Budget)
	if err := r.memory.check(); err != nil {
		return job.Needs{}, err
	}
	r.followBudget()
	r.site.Store.AllowInMemory(r.memory.runs())
	r.reducers = body.Reducers
	r.splits = body.Cutting.list(r.site.Files)
	r.sampled = body.Sampled
	r.resumable = body.Resumable
	r.site.Outputs.Naming.Digits = body.Digits
	for i, start := range body.NameStarts {
		path := r.site.Files[i].Path
		if start < 0 || start > len(path) {
			return job.Needs{}, errBadPlan
		}
		r.documents = append(r.documents, path[start:])
	}
	return job.Needs{}, nil
}

func (r *runner) Run(ctx context.Context, task *job.Task) (job.Outcome, error) {
	memory := r.memory.perTask(task.Slots)
	stage := task.ID.Stage
	if r.sampled {
		stage += sampleStage
	}
	switch stage {
	case sampleStage:
		return r.runSample(ctx, task, memory)
	case mapStage:
		return r.runMap(ctx, task, memory)
	}
	return r.runReduce(ctx, task, memory)
}

func (r *runner) Close() error { return nil }
