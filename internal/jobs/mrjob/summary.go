package mrjob

import (
	"context"
	"encoding/binary"
	"errors"
	"math"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// A map task notes what the job's Partition gave for its first placementsEach keys. The reduce tasks get those
	// answers from about placingTasks of the map tasks.
	placementsEach = 4
	placingTasks   = 32
	// maxPlacedKey bounds what the master keeps for each task.
	maxPlacedKey = 1 << 10
)

var errBadSummary = errors.New("the summary of a map task is malformed")

// mapSummary is what the reduce tasks must know of the map tasks.
type mapSummary struct {
	longest int // bytes in one record
	// placements lets a reduce task check that the job's Partition answers there as it did in the map tasks.
	placements []placement
}

// placement is an answer that the job's Partition has given.
type placement struct {
	key       []byte
	partition int
}

// encode writes varints: the longest record, and then each placement's partition and length before its key.
func (s mapSummary) encode() []byte {
	data := binary.AppendUvarint(nil, uint64(s.longest))
	for _, p := range s.placements {
		data = binary.AppendUvarint(data, uint64(p.partition))
		data = binary.AppendUvarint(data, uint64(len(p.key)))
		data = append(data, p.key...)
	}
	return data
}

func decodeSummary(data []byte) (s mapSummary, err error) {
	next := func(most int) int {
		n, size := binary.Uvarint(data)
		if size <= 0 || n > uint64(most) {
			err = errBadSummary
			return 0
		}
		data = data[size:]
		return int(n)
	}
	s.longest = next(math.MaxInt32)
	for len(data) > 0 && err == nil {
		partition := next(MaxReducers)
		length := next(maxPlacedKey)
		if length > len(data) {
			return s, errBadSummary
		}
		s.placements = append(s.placements, placement{data[:length], partition})
		data = data[length:]
	}
	return s, err
}

// concludeMaps joins the summaries of the map tasks. It fails the job early if they have too many counters.
func concludeMaps(_ context.Context, mapped []job.Outcome) ([]byte, error) {
	if _, err := sumCounters(mapped); err != nil {
		return nil, err
	}
	var all mapSummary
	step := parallel.DivideUp(len(mapped), placingTasks)
	for i, outcome := range mapped {
		summary, err := decodeSummary(outcome.Data)
		if err != nil {
			return nil, err
		}
		all.longest = max(all.longest, summary.longest)
		if len(all.placements) <= i/step*placementsEach {
			all.placements = append(all.placements, summary.placements...)
		}
	}
	return all.encode(), nil
}
