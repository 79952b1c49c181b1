// Package sortjob is the sort as a job for the engine. It samples the keys, sorts chunks into runs, merges the runs'
// slices into partitions and, if asked, validates the partitions.
package sortjob

import (
	"encoding/json"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/sink"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/sampler"
)

// Kind is the sort, with partition files as its output.
var Kind = kindWith(nil)

func kindWith(out sink.Sink) job.Type {
	return job.Type{
		Name:   "sort",
		Naming: output.Naming{Prefix: "partition.", Digits: 6},
		Open: func(config json.RawMessage, site *job.Site) (job.Runner, error) {
			return newRunner(config, site, out)
		},
	}
}

// Options describes a sort.
type Options struct {
	Layout record.Layout
	// Raw sorts inputs that look like text of another width or like a known format, which are otherwise refused.
	Raw bool
	// Validate has the workers check the output against the input, after the clock has stopped.
	Validate bool
	// Rules has the validation also find out whether the input is gensort's.
	Rules bool
	// Checksum is the input's checksum, if that is known. It spares the validation from reading the input again.
	Checksum *gensort.Checksum

	// Alone says that the job's one worker is in the master's process. Only then may Sink take the place of the
	// partition files.
	Alone bool
	Sink  sink.Sink
	// Grain is for tests. Zero means sizing.DefaultGrain.
	Grain sizing.Grain
}

// owner returns the worker that builds a partition.
func owner(s sizing.Shape, partition int) sched.WorkerID {
	if s.Shared {
		return sched.Anyone
	}
	return sched.WorkerID(partition / (s.Partitions / s.Workers))
}

// step is what a task does.
type step string

const (
	sampleStep   step = "sample"
	sortStep     step = "sort"
	mergeStep    step = "merge"
	syncStep     step = "sync"
	checksumStep step = "checksum"
	validateStep step = "validate"
)

// assignment is a task's payload.
type assignment struct {
	Step step
	stretch
}

// stretch is a range of records in a worker's own input, or in the job's on shared storage.
type stretch struct {
	First, Count int64 `json:",omitempty"`
	// Position is that of the first record in the whole job.
	Position sampler.Position `json:",omitempty"`
}
