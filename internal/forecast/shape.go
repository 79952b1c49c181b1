package forecast

import (
	"sort"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/resultfile"
)

// blockBytes is about the size of a run's blocks.
const blockBytes = 64 << 10

// Shape is how the engine would cut up a job.
type Shape struct {
	Whole      bool  // one worker sorts it as one chunk
	RunsOnDisk bool  // rather than in memory
	Runs       int64 // of all workers
	Merges     int   // how often a record is merged
}

// Passes returns how often a record is read from a file and written to one.
func (s Shape) Passes() int {
	if s.RunsOnDisk {
		return 1 + s.Merges
	}
	return max(s.Merges, 1)
}

func shapeOf(s resultfile.Setup) Shape {
	worker := mem.Budget{Memory: s.Memory, Threads: s.Threads, Networked: s.Workers > 1}
	share := divideUp(s.Bytes, int64(s.Workers))
	records := divideUp(share, int64(s.RecordSize))
	if s.Workers == 1 && worker.FitsWhole(records, s.RecordSize) {
		return Shape{Whole: true, Runs: 1}
	}
	// TCP sends runs from files.
	shape := Shape{RunsOnDisk: !worker.HoldsRuns(share) || s.Workers > 1 && s.Transport == "tcp", Merges: 1}
	resident := share
	if shape.RunsOnDisk {
		resident = 0
	}
	shape.Runs = int64(s.Workers) * divideUp(records, worker.ChunkRecords(resident, s.RecordSize))
	fanIn := int64(mem.FanIn(worker.Work()-resident, max(blockBytes, s.RecordSize)))
	for runs := shape.Runs; runs > fanIn; runs = divideUp(runs, fanIn) {
		shape.Merges++
	}
	return shape
}

// memoryForOneMerge returns the least memory, in whole megabytes, with which s merges only once.
func memoryForOneMerge(s resultfile.Setup) int64 {
	const megabyte, mostMegabytes = 1_000_000, 1 << 30
	return mem.MinBudget + megabyte*int64(sort.Search(mostMegabytes, func(extra int) bool {
		s.Memory = mem.MinBudget + megabyte*int64(extra)
		return shapeOf(s).Merges <= 1
	}))
}

func divideUp(a, b int64) int64 { return (a-1)/b + 1 }
