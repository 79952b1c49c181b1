package mrjob

import (
	"encoding/json"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/mrjob/pairs"
	"github.com/dsort/dsort/internal/runstore"
	"github.com/dsort/dsort/internal/storage"
)

func splitsOfFile(t *testing.T, j Job, size int64, threads int) (splits []split) {
	p, files := NewPlanner(j, Options{}), []storage.Input{{Path: "/text", Size: size}}
	if _, err := p.CheckShared(files); err != nil {
		t.Fatal(err)
	}
	plan, err := p.Plan(job.Roster{Files: files, Members: []job.Member{{Budget: mem.Budget{Memory: 1 << 40, Threads: threads}}}})
	if err != nil {
		t.Fatal(err)
	}
	for _, task := range plan.Stages[mapStage].Tasks {
		var s split
		if err := json.Unmarshal(task.Payload, &s); err != nil {
			t.Fatal(err)
		}
		splits = append(splits, s)
	}
	return splits
}

func TestSplitsAreLargeAndKeepEveryThreadBusy(t *testing.T) {
	for _, c := range []struct {
		size          int64
		threads, want int
	}{
		{0, 2, 1}, {31e6, 2, 1}, {32e6, 2, 2}, {64e6, 1, 1}, {64e6 + 1, 1, 2}, {130e6, 2, 4}, {1e9, 2, 16}, {1e9, 1000, 62},
	} {
		splits, at := splitsOfFile(t, WordCount, c.size, c.threads), int64(0)
		for _, s := range splits {
			if size := s.End - s.Start; s.Start != at || size > maxSplit || size < min(minSplit, c.size) {
				t.Errorf("%+v: the split after byte %d is %+v", c, at, s)
			}
			at = s.End
		}
		if len(splits) != c.want || at != c.size {
			t.Errorf("%+v: %d splits end at byte %d", c, len(splits), at)
		}
	}
	if splits := splitsOfFile(t, Job{WholeFiles: true}, 1e9, 2); len(splits) != 1 {
		t.Errorf("a whole file makes %d splits", len(splits))
	}
}

func TestEveryTaskFitsItsShareOfMemory(t *testing.T) {
	format := runstore.FormatFor(1)
	for memory := int64(mem.MinBudget); memory < 1<<36; memory += memory / 7 {
		for _, threads := range []int{1, 2, 3, 64} {
			w := workerMemory{mem.Budget{Memory: memory, Threads: threads, Networked: threads%2 == 0}, memory % 3 * 50e6}
			m := w.perTask(w.slots())
			exchange := m.exchange(format, pairs.MaxRecord)
			merge := exchange + int64(mem.FanIn(exchange, format.Stride))*pairs.MaxRecord
			if m.table() < pairs.MinMemory || merge > m.offHeap() {
				t.Errorf("%+v: a task has %d bytes, its table %d, and its merge takes %d", w, m.offHeap(), m.table(), merge)
			}
		}
	}
}

func TestListsOfManyFilesGetHeapAtTheTasksCost(t *testing.T) {
	const files, baseHeap = 100_000, 1 << 40
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for memory, fits := range map[int64]bool{64e6: false, 300e6: true} {
		debug.SetMemoryLimit(baseHeap)
		var said string
		site := &job.Site{
			Budget: mem.Budget{Memory: memory, Threads: 4}, Files: make([]storage.Input, files), Note: func(text string) { said = text },
		}
		if newRunner(WordCount, site); debug.SetMemoryLimit(-1) != baseHeap {
			t.Error("a job within a larger program changed that program's limit")
		}
		site.OwnsProcess = true
		r := newRunner(WordCount, site)
		heap, slots := debug.SetMemoryLimit(-1)-baseHeap, r.memory.slots()
		all := heap + int64(slots)*r.memory.perTask(slots).offHeap()
		if heap < files*1000 || fits != (all <= site.Budget.Work()+int64(slots)) || fits == strings.Contains(said, "beyond --memory") {
			t.Errorf("%d bytes: the heap gets %d, the job takes %d, and it says %q", memory, heap, all, said)
		}
	}
}
