package mrjob

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/jobs/mrjob/pairs"
)

// partitioner returns the function that chooses each key's reducer, or nil if the key's hash does.
func (m *mapTask) partitioner() (pairs.Partitioner, error) {
	switch {
	case m.sampled:
		var splitters [][]byte
		if err := json.Unmarshal(m.task.Shared, &splitters); err != nil || len(splitters) >= m.reducers {
			return nil, errBadPlan
		}
		return byRange(splitters), nil
	case m.job.Partition != nil:
		return m.byJob(), nil
	}
	return nil, nil
}

// byRange partitions by splitters, each of which is the smallest key of a partition after the first.
func byRange(splitters [][]byte) pairs.Partitioner {
	return func(key []byte) (int, error) {
		partition, starts := slices.BinarySearchFunc(splitters, key, bytes.Compare)
		if starts {
			partition++
		}
		return partition, nil
	}
}

func (m *mapTask) byJob() pairs.Partitioner {
	var given []byte // a copy, since Partition may change it
	return func(key []byte) (int, error) {
		given = append(given[:0], key...)
		partition := m.job.Partition(given, m.reducers)
		if partition < 0 || partition >= m.reducers {
			return 0, &job.FatalError{Err: fmt.Errorf("the job's Partition gave %d for key %.64q; "+
				"the reducers are numbered 0 to %d", partition, key, m.reducers-1)}
		}
		if len(m.summary.placements) < placementsEach && len(key) <= maxPlacedKey {
			m.summary.placements = append(m.summary.placements, placement{bytes.Clone(key), partition})
		}
		return partition, nil
	}
}

// checkPartition detects a Partition whose answers depend on the process or on chance. Such a function would send one
// key to several reducers, each of which would write a result for only a part of the key's values.
func (r *runner) checkPartition(earlier []placement) error {
	if r.job.Partition == nil {
		return nil
	}
	for _, p := range earlier {
		if now := r.job.Partition(bytes.Clone(p.key), r.reducers); now != p.partition {
			return &job.FatalError{Err: fmt.Errorf("the job's Partition gave %d for key %.64q, and then %d; "+
				"it must give one answer in every call and process, which rules out hash/maphash",
				p.partition, p.key, now)}
		}
	}
	return nil
}
