package forecast

import (
	"sort"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sortjob"
)

// outlineOf returns how the engine would cut up a job. A result does not say how many disks a worker has.
func outlineOf(s resultfile.Setup) sortjob.Outline {
	return sortjob.Setup{
		Layout:  record.Layout{Size: s.RecordSize, KeySize: min(s.RecordSize, record.Gensort.KeySize)},
		Records: divideUp(s.Bytes, int64(s.RecordSize)), Workers: s.Workers, Disks: 1,
		Memory: s.Memory, Threads: s.Threads,
	}.Outline()
}

// memoryForOneMerge returns the least memory, in whole megabytes, with which s merges only once.
func memoryForOneMerge(s resultfile.Setup) int64 {
	const megabyte, mostMegabytes = 1_000_000, 1 << 30
	return mem.MinBudget + megabyte*int64(sort.Search(mostMegabytes, func(extra int) bool {
		s.Memory = mem.MinBudget + megabyte*int64(extra)
		return outlineOf(s).Merges <= 1
	}))
}

func divideUp(a, b int64) int64 { return (a-1)/b + 1 }
