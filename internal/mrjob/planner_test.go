package mrjob

import (
	"encoding/json"
	"errors"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/mrjob/pairs"
	"github.com/dsort/dsort/internal/runstore"
	"github.com/dsort/dsort/internal/storage"
)

// planned is a job as the real planner divides it.
type planned struct {
	job.Plan
	body   planBody
	splits splitList
	tasks  []splitRange
	member job.Member
}

// planJob also checks that the map tasks hold every split once, in input order.
func planJob(t *testing.T, j Job, options Options, files []storage.Input, workers int, budget mem.Budget) planned {
	t.Helper()
	planner, p := NewPlanner(j, options), planned{member: job.Member{Budget: budget}}
	planner.TakeShared(files)
	var err error
	p.Plan, err = planner.Plan(job.Roster{Files: files, Members: slices.Repeat([]job.Member{p.member}, workers)})
	if err := errors.Join(err, json.Unmarshal(p.Body, &p.body)); err != nil {
		t.Fatal(err)
	}
	p.splits = p.body.Cutting.list(files)
	var next splitID
	var bytes int64
	for _, task := range p.Stages[mapStage].Tasks {
		var r splitRange
		if err := json.Unmarshal(task.Payload, &r); err != nil || r.First != next || r.End <= next {
			t.Fatalf("the task after split %d is %s; %v", next, task.Payload, err)
		}
		p.tasks, next, bytes = append(p.tasks, r), r.End, bytes+task.Bytes
	}
	if next != p.splits.len() || bytes != storage.TotalSize(files) {
		t.Fatalf("the tasks have %d of %d splits, and %d bytes", next, p.splits.len(), bytes)
	}
	return p
}

func (p planned) mapSlots() int { return p.Stages[mapStage].Slots(p.member) }

var twoCores = mem.Budget{Memory: 8e9, Threads: 2}

func splitsOfFile(t *testing.T, j Job, size int64, threads int) (splits []split) {
	p := planJob(t, j, Options{}, filesOn(1, size, oneDevice), 1, mem.Budget{Memory: 1 << 40, Threads: threads})
	for id := range p.splits.len() {
		splits = append(splits, p.splits.at(id))
	}
	return splits
}

func filesOn(count int, size int64, device func(file int) int) []storage.Input {
	files := make([]storage.Input, count)
	for i := range files {
		files[i] = storage.Input{Path: "/text", Size: size, Device: storage.Device(device(i))}
	}
	return files
}

func oneDevice(int) int { return 1 }

func TestATaskTakesManySplitsUnlessTheUserChoseTheirSize(t *testing.T) {
	for _, c := range []struct {
		files           int
		size, splitSize int64
		tasks           int
	}{
		{1, 1e9, 0, 4}, {1000, 1e6, 0, 4}, {1, 1e12, 0, 10}, {8, 100, 0, 8}, {5000, 100, 0, 16}, {0, 0, 0, 0},
		{1, 1e9, 1e7, 100}, {1000, 100, 1e7, 1000}, {1, 1e12, 1, 10},
	} {
		p := planJob(t, WordCount, Options{SplitSize: c.splitSize}, filesOn(c.files, c.size, oneDevice), 1, twoCores)
		if len(p.tasks) != c.tasks {
			t.Errorf("%+v: %d tasks", c, len(p.tasks))
		}
	}
}

func TestACompressedFileIsOneSplit(t *testing.T) {
	files := []storage.Input{{Path: "/a.gz", Size: 1e9}, {Path: "/b.ZST", Size: 1e9}}
	if p := planJob(t, WordCount, Options{SplitSize: 100}, files, 1, twoCores); p.splits.len() != 2 {
		t.Errorf("%d splits", p.splits.len())
	}
}

func TestEveryDiskIsReadAtOnce(t *testing.T) {
	for name, files := range map[string][]storage.Input{
		"a file on each":    filesOn(4, 3e9, func(i int) int { return i }),
		"thousands on each": filesOn(8000, 1e5, func(i int) int { return i / 2000 }),
		"taking turns":      filesOn(64, 2e7, func(i int) int { return i % 4 }),
	} {
		for _, splitSize := range []int64{0, 1e7} {
			p := planJob(t, WordCount, Options{SplitSize: splitSize}, files, 1, twoCores)
			specs, order := p.Stages[mapStage].Tasks, make([]int, len(p.tasks))
			for i := range order {
				order[i] = i
			}
			slices.SortStableFunc(order, func(a, b int) int { return specs[a].Rank - specs[b].Rank })
			for round := range slices.Chunk(order, p.mapSlots()) {
				busy := map[storage.Device]bool{}
				for _, task := range round {
					busy[files[p.splits.at(p.tasks[task].First).file].Device] = true
				}
				if len(busy) != 4 || p.body.Reducers != 2 {
					t.Fatalf("%s: tasks %d read %d disks, for %d reducers", name, round, len(busy), p.body.Reducers)
				}
			}
		}
	}
}

// What the master and a reducer keep grows with tasks and runs. A job that emits all it reads has the most runs.
func TestHugeJobsKeepSmallLists(t *testing.T) {
	const workers, bytesPerSlice = 512, 200
	budget := mem.Budget{Memory: 64e9, Threads: 64, Networked: true}
	for _, total := range []int64{32e12, 128e12} {
		files := filesOn(20_000, total/20_000, oneDevice)
		p := planJob(t, WordCount, Options{}, files, workers, budget)
		memory := newWorkerMemory(files, false).within(budget).perTask(p.mapSlots())
		runs := int64(len(p.tasks)) + total/memory.table()
		if len(p.tasks) > (1+maxHalvings)*workers*p.mapSlots() || len(p.Body) > 1<<20 ||
			runs*bytesPerSlice > memory.heap() {
			t.Errorf("%d bytes: %d tasks, %d runs, and a plan of %d bytes", total, len(p.tasks), runs, len(p.Body))
		}
	}
}

func TestSplitsAreLargeAndKeepEveryThreadBusy(t *testing.T) {
	for _, c := range []struct {
		size          int64
		threads, want int
	}{
		{0, 2, 1}, {31e6, 2, 1}, {32e6, 2, 2}, {64e6, 1, 1}, {64e6 + 1, 1, 2},
		{130e6, 2, 4}, {1e9, 2, 16}, {1e9, 1000, 62},
	} {
		splits, at := splitsOfFile(t, WordCount, c.size, c.threads), int64(0)
		for _, s := range splits {
			if size := s.end - s.start; s.start != at || size > maxSplit || size < min(minSplit, c.size) {
				t.Errorf("%+v: the split after byte %d is %+v", c, at, s)
			}
			at = s.end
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
			budget := mem.Budget{Memory: memory, Threads: threads, Networked: threads%2 == 0}
			w := workerMemory{Budget: budget, lists: memory % 3 * 50e6, zstd: memory%5 == 0}
			m := w.perTask(w.slots(threads))
			exchange := m.exchange(format, pairs.MaxRecord)
			merge := exchange + int64(runstore.FanIn(exchange, format))*pairs.MaxRecord
			if m.table() < pairs.MinMemory || merge > m.offHeap() || w.zstd && m.decoder < minDecoder {
				t.Errorf("%+v: a task has %d bytes, its table %d, and its merge takes %d",
					w, m.offHeap(), m.table(), merge)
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
		site := &job.Site{Outputs: &storage.Dirs{},
			Budget: mem.Budget{Memory: memory, Threads: 4}, Files: make([]storage.Input, files),
			Note: func(text string) { said = text },
		}
		newRunner(WordCount, site)
		if debug.SetMemoryLimit(-1) != baseHeap {
			t.Error("a job within a larger program changed that program's limit")
		}
		site.OwnsProcess = true
		r := newRunner(WordCount, site)
		heap, slots := debug.SetMemoryLimit(-1)-baseHeap, r.memory.slots(4)
		all := heap + int64(slots)*r.memory.perTask(slots).offHeap()
		within := all+r.memory.runs() <= site.Budget.Work()+int64(slots)
		if heap < files*1000 || fits != within || fits == strings.Contains(said, "beyond --memory") {
			t.Errorf("%d bytes: the heap gets %d, the job takes %d, and it says %q", memory, heap, all, said)
		}
	}
}
