package mrjob

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/sampler"
)

// sampleTask is an attempt at mapping some probes. It holds only memory on the Go heap, so it can be abandoned.
type sampleTask struct {
	*mapper
	sampler.ProbeTask
	current atomic.Int64 // the index of the probe being mapped
	sample  *sampler.Reservoir
}

// runSample reports no counters, since the map tasks read the same input again.
func (r *runner) runSample(ctx context.Context, task *job.Task, memory taskMemory) (job.Outcome, error) {
	s := &sampleTask{}
	if err := json.Unmarshal(task.Payload, &s.ProbeTask); err != nil {
		return job.Outcome{}, err
	}
	if s.Memory < 1 || s.Memory > sampler.MaxTaskMemory || slices.ContainsFunc(s.Probes, r.isOutside) {
		return job.Outcome{}, errBadPlan
	}
	if len(s.Probes) == 0 {
		return job.Outcome{}, nil
	}
	s.mapper = r.newMapper(ctx, task, memory)
	s.sample = sampler.NewReservoir(r.job.Combine != nil, s.Memory, task.ID.Index)
	defer s.end(nil)
	detach(s.mapAll, s.end)
	<-s.ctx.Done()
	if err := context.Cause(s.ctx); !errors.Is(err, errFinished) {
		return job.Outcome{}, s.explain("sample", splitOf(s.Probes[s.current.Load()]), err)
	}
	return job.Outcome{Records: int64(s.sample.Len()), Bytes: s.Bytes(), Data: s.sample.Encode()}, nil
}

func splitOf(p sampler.Probe) split { return split{p.File, p.Start, p.End} }

func (r *runner) isOutside(p sampler.Probe) bool {
	files := r.site.Files
	return p.File < 0 || p.File >= len(files) || p.Start < 0 || p.Start >= p.End || p.End > files[p.File].Size
}

func (s *sampleTask) mapAll() error {
	for i, p := range s.Probes {
		s.current.Store(int64(i))
		s.cover(splitOf(p), splitOf(p))
		lines, err := s.open(splitOf(p))
		if lines != nil {
			err = s.mapSplit(p.File, lines, func(key, value []byte) {
				s.sample.Add(key, float64(len(key)+len(value)+1)*p.Multiplier(lines.Reach()))
			})
		}
		if err != nil {
			return err
		}
		if err := s.input.Leave(p.File); err != nil {
			return err
		}
	}
	return nil
}

// sampleTasks plans the stage that comes first if the output is in total order.
func sampleTasks(files []input.File, body planBody) (tasks []job.TaskSpec, err error) {
	probed := make([]sampler.File, len(files))
	for i, f := range files {
		probed[i] = sampler.File{Size: f.Size, CanCut: body.Cutting.canCut(f)}
	}
	for _, task := range sampler.PlanProbes(probed, body.Reducers) {
		payload, err := json.Marshal(task)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, job.TaskSpec{Pin: sched.Anyone, Payload: payload, Bytes: task.Bytes()})
	}
	return tasks, nil
}
