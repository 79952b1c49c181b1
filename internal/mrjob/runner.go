package mrjob

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"runtime/debug"

	"github.com/dsort/dsort/internal/cluster"
	"github.com/dsort/dsort/internal/sched"
)

const mapStage = 0

var errBadPlan = errors.New("the master's plan does not fit the job's input")

// runner is a worker's half of a job.
type runner struct {
	job       Job
	site      *cluster.Site
	reducers  int
	documents []string // the names of the site's files
	heapLimit int64    // before the job
}

func newRunner(job Job, site *cluster.Site) *runner {
	r := &runner{job: job, site: site, heapLimit: debug.SetMemoryLimit(-1)}
	if r.heapLimit != math.MaxInt64 {
		debug.SetMemoryLimit(r.heapLimit + memoryOf(site.Budget, 1).heap())
	}
	return r
}

func (r *runner) RecordSize() int { return 1 }

// Prepare asks for no disk space, since only the job's code knows how much it will emit.
func (r *runner) Prepare(encoded json.RawMessage, _ sched.WorkerID) (cluster.Needs, error) {
	var body planBody
	if err := json.Unmarshal(encoded, &body); err != nil {
		return cluster.Needs{}, err
	}
	if body.Reducers < 1 || body.Reducers > MaxReducers || len(body.NameStarts) != len(r.site.Files) {
		return cluster.Needs{}, errBadPlan
	}
	r.reducers = body.Reducers
	for i, start := range body.NameStarts {
		path := r.site.Files[i].Path
		if start < 0 || start > len(path) {
			return cluster.Needs{}, errBadPlan
		}
		r.documents = append(r.documents, path[start:])
	}
	return cluster.Needs{}, nil
}

func (r *runner) Run(ctx context.Context, task *cluster.Task) (cluster.Outcome, error) {
	memory := memoryOf(r.site.Budget, task.Slots)
	if task.ID.Stage == mapStage {
		return r.runMap(ctx, task, memory)
	}
	return r.runReduce(ctx, task, memory)
}

func (r *runner) Close() error {
	debug.SetMemoryLimit(r.heapLimit)
	return nil
}
