package mrjob

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mrjob/pairs"
)

// partitioner returns what chooses the reducers of a map task's keys, or nil if their hashes do.
func (r *runner) partitioner(task *job.Task) (pairs.Partitioner, error) {
	switch {
	case r.sampled:
		var splitters [][]byte
		if err := json.Unmarshal(task.Shared, &splitters); err != nil || len(splitters) >= r.reducers {
			return nil, errBadPlan
		}
		return byRange(splitters), nil
	case r.job.Partition != nil:
		return r.byJob(), nil
	}
	return nil, nil
}

// byRange takes the least key of each partition but the first.
func byRange(splitters [][]byte) pairs.Partitioner {
	return func(key []byte) (int, error) {
		partition, starts := slices.BinarySearchFunc(splitters, key, bytes.Compare)
		if starts {
			partition++
		}
		return partition, nil
	}
}

func (r *runner) byJob() pairs.Partitioner {
	var given []byte // a copy, which Partition may spoil
	return func(key []byte) (int, error) {
		given = append(given[:0], key...)
		partition := r.job.Partition(given, r.reducers)
		if partition < 0 || partition >= r.reducers {
			return 0, &job.FatalError{Err: fmt.Errorf("the job's Partition gave %d for key %.64q; "+
				"the reducers are numbered 0 to %d", partition, key, r.reducers-1)}
		}
		return partition, nil
	}
}
