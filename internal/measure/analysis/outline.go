package analysis

import (
	"math"
	"sort"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// isPlannable reports whether the engine could have run a sort of that setup.
func isPlannable(s resultfile.Setup) bool {
	return s.IsSort() && s.Bytes > 0 && s.Memory >= mem.MinBudget &&
		s.RecordSize >= 1 && s.RecordSize <= math.MaxInt32 && s.Workers >= 1 && s.Workers <= MaxWorkers
}

// outlineOf returns how the engine would cut up a job on workers with so many disks.
func outlineOf(s resultfile.Setup, disks int) sizing.Outline {
	return sizing.Setup{
		Layout:  record.Layout{Size: s.RecordSize, KeySize: min(s.RecordSize, record.Gensort.KeySize)},
		Records: parallel.DivideUp(s.Bytes, int64(s.RecordSize)), Workers: s.Workers, Disks: disks,
		Memory: s.Memory, Threads: s.Threads,
	}.Outline()
}

// disksEach returns how many disks a worker of the trial usually wrote to, which is one if the file does not say.
func disksEach(t *resultfile.Trial) int {
	return max(int(usual(t.Workers, func(w resultfile.Worker) float64 {
		return float64(len(filter(w.Disks, func(d resultfile.Disk) bool { return d.Written > 0 })))
	})), 1)
}

func runsFit(o sizing.Outline) bool    { return !o.RunsOnDisk }
func mergesOnce(o sizing.Outline) bool { return o.Merges <= 1 }

// leastMemory returns the least memory, in whole megabytes, that gives a job an outline which is good enough.
func leastMemory(s resultfile.Setup, disks int, enough func(sizing.Outline) bool) int64 {
	const megabyte, mostMegabytes = 1_000_000, 1 << 30
	return mem.MinBudget + megabyte*int64(sort.Search(mostMegabytes, func(extra int) bool {
		s.Memory = mem.MinBudget + megabyte*int64(extra)
		return enough(outlineOf(s, disks))
	}))
}
