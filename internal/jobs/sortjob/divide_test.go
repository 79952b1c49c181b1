package sortjob

import (
	"slices"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/mem"
)

func TestChunksOfAllDisksStartSideBySide(t *testing.T) {
	for _, filesEach := range []int{1, 1000} {
		m := job.Member{Budget: mem.Budget{Memory: 1e9, Threads: 8}, OutputDisks: 1}
		for i := range 4 * filesEach {
			file := input.File{Size: 2e9 / int64(filesEach), Device: disk.Device(i / filesEach)}
			m.Files = append(m.Files, file)
		}
		roster := job.Roster{Members: []job.Member{m}}
		d, err := divide(roster, sizing.Shape{Layout: record.Gensort}, sizing.DefaultGrain, false)
		if err != nil {
			t.Fatal(err)
		}
		slices.SortStableFunc(d.chunks, func(a, b part) int { return a.rank - b.rank })
		for i, chunk := range d.chunks {
			if first, last := chunk.First/2e7, (chunk.First+chunk.Count-1)/2e7; first != int64(i%4) || last != first {
				t.Fatalf("with %d files a disk, chunk %d to start is on disks %d to %d", filesEach, i, first, last)
			}
		}
	}
}

func TestALateWorkerWithFewerThreadsOrMoreMemoryFitsTheSharedChunks(t *testing.T) {
	first := job.Member{Budget: mem.Budget{Memory: 200e6, Threads: 4, Networked: true}}
	for size := int64(70e6); size < 200e6; size += 100_000 {
		roster := job.Roster{Members: []job.Member{first}, Shared: true, Files: []input.File{{Size: size}}}
		d, err := divide(roster, sizing.Shape{Layout: record.Gensort}, sizing.DefaultGrain, false)
		if err != nil {
			t.Fatal(err)
		}
		for _, budget := range []mem.Budget{{Memory: 200e6, Threads: 1}, {Memory: 300e6, Threads: 4}} {
			budget.Networked = true
			late := d.hostOf(job.Member{Budget: budget})
			if fit := d.RecordsIn(d.Allot(late).Chunks / int64(d.SortSlots(late))); fit < d.SharedChunk {
				t.Fatalf("%d bytes, %+v: room for %d records, and chunks of %d", size, budget, fit, d.SharedChunk)
			}
		}
	}
}
