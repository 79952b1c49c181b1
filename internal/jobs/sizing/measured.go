package sizing

import (
	"math"
	"sort"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// MaxOutlinedWorkers is the most workers that an outline can have.
const MaxOutlinedWorkers = 1_000_000

// SetupOf returns the sort that a result describes, on workers with so many disks each. It returns false if the engine
// could not run such a sort.
func SetupOf(s resultfile.Setup, disks int) (Setup, bool) {
	if !s.IsSort() || s.Bytes <= 0 || s.Memory < mem.MinBudget ||
		s.RecordSize < 1 || s.RecordSize > math.MaxInt32 || s.Workers < 1 || s.Workers > MaxOutlinedWorkers {
		return Setup{}, false
	}
	return Setup{
		Layout:  record.Layout{Size: s.RecordSize, KeySize: min(s.RecordSize, record.Gensort.KeySize)},
		Records: parallel.DivideUp(s.Bytes, int64(s.RecordSize)), Workers: s.Workers, Disks: disks,
		Memory: s.Memory, Threads: s.Threads,
	}, true
}

// RunsFit reports whether the runs stay in memory.
func (o Outline) RunsFit() bool { return !o.RunsOnDisk }

// MergesOnce reports whether no record is merged twice.
func (o Outline) MergesOnce() bool { return o.Merges <= 1 }

// LeastMemory returns the least memory, in whole megabytes, that gives the sort an outline which is good enough.
func (u Setup) LeastMemory(enough func(Outline) bool) int64 {
	const megabyte, mostMegabytes = 1_000_000, 1 << 30
	return mem.MinBudget + megabyte*int64(sort.Search(mostMegabytes, func(extra int) bool {
		u.Memory = mem.MinBudget + megabyte*int64(extra)
		return enough(u.Outline())
	}))
}
