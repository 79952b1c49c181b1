package sizing

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

func TestMergeSlotsWithoutWindows(t *testing.T) {
	s := Shape{Layout: record.Gensort, Records: 1e9, Workers: 1, Runs: 100} // a merge needs 18 MB
	for worker, want := range map[mem.Budget]int{
		{Memory: 1e9, Threads: 1}:                            2,
		{Memory: 1e9, Threads: 8}:                            8,
		{Memory: 1e9, Threads: 2, Networked: true}:           4,
		{Memory: 1e9, Threads: 8, Networked: true}:           8,
		{Memory: 200e6, Threads: 2, Networked: true}:         2,
		{Memory: 100e6, Threads: 8}:                          3,
		{Memory: mem.MinBudget, Threads: 2, Networked: true}: 1,
	} {
		if got := s.MergeSlots(Worker{Budget: worker, Input: 100e9, InputDisks: 1, OutputDisks: 1}); got != want {
			t.Errorf("%+v: %d merges at once, want %d", worker, got, want)
		}
	}
}

func TestRunsStayInMemoryWhenTheyFit(t *testing.T) {
	for bytesEach, onDisk := range map[int64]bool{1e9: false, 48e9: false, 60e9: true} {
		setup := Setup{
			Layout: record.Gensort, Records: 8 * bytesEach / 100, Workers: 8, Disks: 4, Memory: 64e9, Threads: 64,
		}
		if got := setup.Outline(); got.RunsOnDisk != onDisk {
			t.Errorf("%d bytes on each worker: %+v", bytesEach, got)
		}
	}
}

func TestEveryStepKeepsToTheMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := Shape{Layout: record.Gensort, Workers: rapid.IntRange(1, 512).Draw(t, "workers")}
		h := Worker{
			Budget: mem.Budget{
				Memory:  mem.MinBudget << rapid.IntRange(0, 14).Draw(t, "memory"),
				Threads: rapid.IntRange(1, 256).Draw(t, "threads"), Networked: s.Workers > 1,
			},
			InputDisks: rapid.IntRange(1, 12).Draw(t, "input"), OutputDisks: rapid.IntRange(1, 12).Draw(t, "output"),
		}
		each := h.Memory / 100 * rapid.Int64Range(1, 2000).Draw(t, "percent of the memory") / 100
		h.Input, s.Records = s.Bytes(each), each*int64(s.Workers)
		chunk := s.ChunkRecords(h, DefaultGrain)
		s.Runs = s.Workers * int(parallel.DivideUp(each, chunk))
		s.CutPartitions([]Worker{h}, DefaultGrain, false)

		a, slots := s.Allot(h), s.MergeSlots(h)
		kept := a.Runs + a.Copies + runstore.WriteMemory(h.Budget, s.format())
		sorting := int64(s.SortSlots(h)) * chunk * int64(s.Layout.Size+entryBytes)
		merging := int64(slots) * s.writeMemory(s.WriteStep(h, slots))
		if s.Window > 0 {
			merging += 2 * s.WindowArena(s.Share()/int64(s.Partitions/s.Workers/s.Window))
		}
		if !s.IsSound() || kept+max(sorting, merging) > h.Work() {
			t.Fatalf("%+v keeps %d, sorts in %d and merges in %d of %d", s, kept, sorting, merging, h.Work())
		}
	})
}

func TestReadsStayLargeAtScale(t *testing.T) {
	for _, threads := range []int{16, 64, 128} {
		for _, disks := range []int{1, 4, 8} {
			setup := Setup{
				Layout: record.Gensort, Records: 1e12, Workers: 512, Disks: disks, Memory: 64e9, Threads: threads,
			}
			if o := setup.Outline(); o.Read < 1<<20 || o.Passes() != 2 {
				t.Errorf("%d threads, %d disks: %+v", threads, disks, o)
			}
		}
	}
}
