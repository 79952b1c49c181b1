package mrjob

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/dsort/dsort/internal/engine/job"
)

// sampleTask is an attempt at mapping some probes. It holds only memory on the Go heap, and can be left behind.
type sampleTask struct {
	*mapper
	sampleSpec
	current atomic.Int64 // the index of the probe being mapped
	sample  *sample
}

// runSample reports no counters, since the map tasks read the same input again.
func (r *runner) runSample(ctx context.Context, task *job.Task, memory taskMemory) (job.Outcome, error) {
	s := &sampleTask{}
	if err := json.Unmarshal(task.Payload, &s.sampleSpec); err != nil {
		return job.Outcome{}, err
	}
	if s.Memory < 1 || s.Memory > maxTaskSample || slices.ContainsFunc(s.Probes, r.isOutside) {
		return job.Outcome{}, errBadPlan
	}
	if len(s.Probes) == 0 {
		return job.Outcome{}, nil
	}
	s.mapper, s.sample = r.newMapper(ctx, task, memory), newSample(r.job.Combine != nil, s.Memory, task.ID.Index)
	defer s.end(nil)
	detach(s.mapAll, s.end)
	<-s.ctx.Done()
	if err := context.Cause(s.ctx); !errors.Is(err, errFinished) {
		return job.Outcome{}, s.explain("sample", s.Probes[s.current.Load()].split(), err)
	}
	return job.Outcome{Records: int64(len(s.sample.kept)), Bytes: probedBytes(s.Probes), Data: s.sample.encode()}, nil
}

func (r *runner) isOutside(p probe) bool {
	files := r.site.Files
	return p.File < 0 || p.File >= len(files) || p.Start < 0 || p.Start >= p.End || p.End > files[p.File].Size
}

func (s *sampleTask) mapAll() error {
	for i, p := range s.Probes {
		s.current.Store(int64(i))
		s.input.cover(p.split(), p.split())
		lines, err := s.open(p.split())
		if lines != nil {
			err = s.mapSplit(p.File, lines, func(key, value []byte) {
				// A long line, or a file in UTF-16, goes on past the probe, and then stands for less besides itself.
				read := max(lines.end, lines.Offset()) - p.Start
				s.sample.add(key, value, max(p.StandsFor/float64(read), 1))
			})
		}
		if err != nil {
			return err
		}
		if err := s.input.leave(p.File); err != nil {
			return err
		}
	}
	return nil
}
