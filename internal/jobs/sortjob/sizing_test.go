package sortjob

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle"
	"github.com/dsort/dsort/test/testkeys"
)

func TestMergeSlotsWithoutWindows(t *testing.T) {
	s := shape{Layout: record.Gensort, Records: 1e9, Workers: 1, Runs: 100} // a merge needs 18 MB
	for worker, want := range map[mem.Budget]int{
		{Memory: 1e9, Threads: 1}:                            2,
		{Memory: 1e9, Threads: 8}:                            8,
		{Memory: 1e9, Threads: 2, Networked: true}:           4,
		{Memory: 1e9, Threads: 8, Networked: true}:           8,
		{Memory: 200e6, Threads: 2, Networked: true}:         2,
		{Memory: 100e6, Threads: 8}:                          3,
		{Memory: mem.MinBudget, Threads: 2, Networked: true}: 1,
	} {
		if got := s.mergeSlots(host{Budget: worker, input: 100e9, inputDisks: 1, outputDisks: 1}); got != want {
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
		s := shape{Layout: record.Gensort, Workers: rapid.IntRange(1, 512).Draw(t, "workers")}
		h := host{
			Budget: mem.Budget{
				Memory:  mem.MinBudget << rapid.IntRange(0, 14).Draw(t, "memory"),
				Threads: rapid.IntRange(1, 256).Draw(t, "threads"), Networked: s.Workers > 1,
			},
			inputDisks: rapid.IntRange(1, 12).Draw(t, "input"), outputDisks: rapid.IntRange(1, 12).Draw(t, "output"),
		}
		each := h.Memory / 100 * rapid.Int64Range(1, 2000).Draw(t, "percent of the memory") / 100
		h.input, s.Records = s.bytes(each), each*int64(s.Workers)
		chunk := s.chunkRecords(h, defaultGrain)
		s.Runs = s.Workers * int(parallel.DivideUp(each, chunk))
		s.cutPartitions([]host{h}, defaultGrain, false)

		a, slots := s.allot(h), s.mergeSlots(h)
		kept := a.runs + a.copies + runstore.WriteMemory(h.Budget, s.format())
		sorting := int64(s.sortSlots(h)) * chunk * int64(s.Layout.Size+entryBytes)
		merging := int64(slots) * s.writeMemory(s.writeStep(h, slots))
		if s.Window > 0 {
			merging += 2 * s.windowArena(s.share()/int64(s.Partitions/s.Workers/s.Window))
		}
		if !s.isSound() || kept+max(sorting, merging) > h.Work() {
			t.Fatalf("%+v keeps %d, sorts in %d and merges in %d of %d", s, kept, sorting, merging, h.Work())
		}
	})
}

func TestChunksOfAllDisksStartSideBySide(t *testing.T) {
	for _, filesEach := range []int{1, 1000} {
		m := job.Member{Budget: mem.Budget{Memory: 1e9, Threads: 8}, OutputDisks: 1}
		for i := range 4 * filesEach {
			file := input.File{Size: 2e9 / int64(filesEach), Device: disk.Device(i / filesEach)}
			m.Files = append(m.Files, file)
		}
		d, err := divide(job.Roster{Members: []job.Member{m}}, shape{Layout: record.Gensort}, defaultGrain, false)
		check(t, err)
		slices.SortStableFunc(d.chunks, func(a, b part) int { return a.rank - b.rank })
		for i, chunk := range d.chunks {
			if first, last := chunk.First/2e7, (chunk.First+chunk.Count-1)/2e7; first != int64(i%4) || last != first {
				t.Fatalf("with %d files a disk, chunk %d to start is on disks %d to %d", filesEach, i, first, last)
			}
		}
	}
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

// A range that a peer is sent is counted as a read, and a request has at least one.
func TestReadsAreLargeInARealJob(t *testing.T) {
	data := make([]byte, 280e6)
	check(t, gensort.Fill(data, gensort.Binary, gensort.Number{}))
	workers, _ := localWorkers(t, t.TempDir(), data[:len(data)/2], data[len(data)/2:])
	var mu sync.Mutex
	var reads []int
	opens := 0
	for i := range workers {
		workers[i].Memory = 200e6
		workers[i].OnRead = func(path string, bytes int) {
			mu.Lock()
			defer mu.Unlock()
			if strings.Contains(path, "/run-") {
				reads = append(reads, bytes)
			}
		}
		workers[i].Fault = func(op, path string) error {
			mu.Lock()
			defer mu.Unlock()
			if (op == "open" || op == "create") && strings.Contains(path, "/run-") {
				opens++
			}
			return nil
		}
	}
	bounds := defaultGrain
	bounds.minChunk = 1e9 // so that memory alone sizes the chunks, as it does at scale
	p := &planner{Options: Options{Layout: record.Gensort}, bounds: bounds}
	_, err := runCluster(master.Config{Planner: p, NoSync: true, Transport: netshuffle.TCP}, workers)
	check(t, err)
	slices.Sort(reads)
	if len(reads) == 0 || reads[len(reads)/2] < 1<<20 || opens > 2*len(workers) {
		t.Errorf("runs were opened %d times, and read in pieces of %v", opens, reads)
	}
	t.Logf("%d opens and %d reads, with a median of %d bytes", opens, len(reads), reads[len(reads)/2])
}

// Samples come in groups of neighbours, which say little when neighbours are alike.
func TestWorkersEndEvenWhenKeysComeInClusters(t *testing.T) {
	const records, workers = 400_000, 4
	layout := record.Layout{Size: 12, KeySize: 10}
	for _, cluster := range []int{30, 300, 3000} {
		data := testkeys.Records(testkeys.Uniform, layout, records, 1)
		for i := range records {
			copy(data[i*layout.Size:][:4], data[i/cluster*cluster*layout.Size:])
		}
		configs, outputs := localWorkers(t, t.TempDir(), slices.Collect(slices.Chunk(data, len(data)/workers))...)
		p := NewPlanner(Options{Layout: layout})
		trial, err := runCluster(master.Config{Planner: p, NoSync: true, Transport: netshuffle.TCP}, configs)
		check(t, err)
		for _, w := range trial.Workers {
			if share := float64(w.RecordsOut) * workers / records; share < 0.95 || share > 1.05 {
				t.Errorf("clusters of %d: %s has %.3f of an even share", cluster, w.Name, share)
			}
		}
		if !bytes.Equal(readPartitions(t, outputs...), testkeys.StableSort(data, layout)) {
			t.Errorf("clusters of %d: the output is not the stable sort of the input", cluster)
		}
	}
}
