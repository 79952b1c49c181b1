package mrjob

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/jobs/mrjob/pairs"
	"github.com/dsort/dsort/internal/jobs/mrjob/text"
	"github.com/dsort/dsort/internal/mem"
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
func planJob(t *testing.T, j Job, options Options, files []input.File, workers int, budget mem.Budget) planned {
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
	for _, task := range p.Stages[len(p.Stages)-2].Tasks {
		var r splitRange
		if err := json.Unmarshal(task.Payload, &r); err != nil || r.First != next || r.End <= next {
			t.Fatalf("the task after split %d is %s; %v", next, task.Payload, err)
		}
		p.tasks, next, bytes = append(p.tasks, r), r.End, bytes+task.Bytes
	}
	if next != p.splits.len() || bytes != input.TotalSize(files) {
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

func filesOn(count int, size int64, device func(file int) int) []input.File {
	files := make([]input.File, count)
	for i := range files {
		files[i] = input.File{Path: "/text", Size: size, Device: disk.Device(device(i))}
	}
	return files
}

func oneDevice(int) int { return 1 }

func TestATaskTakesManySplitsUnlessTheUserChoseFewOfThem(t *testing.T) {
	for _, c := range []struct {
		files           int
		size, splitSize int64
		tasks           int
	}{
		{1, 1e9, 0, 4}, {1000, 1e6, 0, 4}, {1, 1e12, 0, 10}, {8, 100, 0, 8}, {5000, 100, 0, 16}, {0, 0, 0, 0},
		{1, 1e9, 1e7, 100}, {1000, 100, 1e7, 1000}, {1, 1e12, 1e5, 1000},
	} {
		p := planJob(t, WordCount, Options{SplitSize: c.splitSize}, filesOn(c.files, c.size, oneDevice), 1, twoCores)
		if len(p.tasks) != c.tasks {
			t.Errorf("%+v: %d tasks", c, len(p.tasks))
		}
	}
}

// The master keeps every task's record, and every reducer visits every task's run. Those are the costs that must not
// grow with the splits.
func TestManySplitsShareFewTasks(t *testing.T) {
	for _, reducers := range []int{2, 1000, MaxReducers} {
		for _, splits := range []int64{4000, 8000, maxSmallCuts} {
			options := Options{SplitSize: 100, Reducers: reducers}
			tasks := len(planJob(t, WordCount, options, filesOn(1, 100*splits, oneDevice), 1, twoCores).tasks)
			if tasks < 2*tasksEach || tasks > manyTasks || tasks*reducers > manySlices {
				t.Errorf("%d splits make %d tasks for %d reducers", splits, tasks, reducers)
			}
		}
	}
}

func TestTooManySmallSplitsAreRefusedWithASizeThatWorks(t *testing.T) {
	for size, enough := range map[int64]int64{maxSmallCuts + 2: 4, 1e9: 30_000, 1e15: smallSplit} {
		files := filesOn(3, size, oneDevice)
		if err := (cutting{Chosen: 1}).check(files); !strings.Contains(fmt.Sprint(err), fmt.Sprintf("to %dB", enough)) {
			t.Errorf("files of %d bytes: %v", size, err)
		}
		planJob(t, WordCount, Options{SplitSize: enough}, files, 1, twoCores)
	}
}

func TestAResumedJobKeepsItsPlanOnOtherWorkers(t *testing.T) {
	ordered := WordCount
	ordered.TotalOrder = true
	files := filesOn(1, 1e9, oneDevice)
	first := planJob(t, ordered, Options{}, files, 1, mem.Budget{Memory: 8e9, Threads: 12})
	if first.body.Reducers != 12 || first.body.Digits != 2 {
		t.Fatalf("the plan is %s", first.Body)
	}
	// A job of the first release makes all its files again, so it gets padded names too.
	unpadded := bytes.Replace(first.Body, []byte(`"Digits":2,`), nil, 1)
	for _, body := range [][]byte{first.Body, unpadded} {
		small := job.Member{Budget: mem.Budget{Memory: mem.MinBudget, Threads: 1}}
		roster := job.Roster{Files: files, Members: []job.Member{small}, Body: body}
		again, err := NewPlanner(ordered, Options{}).Plan(roster)
		if err != nil || !bytes.Equal(again.Body, first.Body) || len(again.Stages[2].Tasks) != 12 {
			t.Errorf("the plan %s became %s; %v", body, again.Body, err)
		}
	}
}

func TestAdviceOnMemoryIsEnough(t *testing.T) {
	hasWindow := func(m taskMemory) bool { return m.maxWindow() >= 128<<20 }
	for _, threads := range []int{1, 2, 64} {
		w := workerMemory{Budget: mem.Budget{Memory: mem.MinBudget, Threads: threads}, zstd: true, disks: 1}
		advice := w.advise(hasWindow)
		var asItIs, onOne int64
		n, _ := fmt.Sscanf(advice, "raise --memory to %dMB, or give --threads 1 and --memory %dMB", &asItIs, &onOne)
		works := func(megabytes int64, threads int) bool {
			w := w.within(mem.Budget{Memory: megabytes * 1e6, Threads: threads})
			return hasWindow(w.perTask(w.slots(threads)))
		}
		if n != min(threads, 2) || !works(asItIs, threads) || works(asItIs*9/10, threads) ||
			n == 2 && !works(onOne, 1) {
			t.Errorf("on %d threads the advice is %q", threads, advice)
		}
	}
}

func TestACompressedFileIsOneSplit(t *testing.T) {
	files := []input.File{{Path: "/a.gz", Size: 1e9}, {Path: "/b.ZST", Size: 1e9}}
	if p := planJob(t, WordCount, Options{SplitSize: 100}, files, 1, twoCores); p.splits.len() != 2 {
		t.Errorf("%d splits", p.splits.len())
	}
}

func TestEveryDiskIsReadAtOnce(t *testing.T) {
	for name, files := range map[string][]input.File{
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
				busy := map[disk.Device]bool{}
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
			budget.Lists = memory % 3 * 50e6
			w := workerMemory{Budget: budget, zstd: memory%5 == 0}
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
	const lists, baseHeap = 150e6, 1 << 40
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for memory, fits := range map[int64]bool{64e6: false, 300e6: true} {
		debug.SetMemoryLimit(baseHeap)
		site := &job.Site{Outputs: &output.Dirs{},
			Budget: mem.Budget{Memory: memory, Threads: 4, Lists: lists},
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
		refusal := r.memory.check()
		if heap <= 0 || fits != within || fits == strings.Contains(fmt.Sprint(refusal), "raise it to 19") {
			t.Errorf("%d bytes: the heap gets %d, the job takes %d, and it says %v", memory, heap, all, refusal)
		}
	}
}

func TestOnlyEncodingsWithPlainLineEndsAreCut(t *testing.T) {
	for name, want := range map[string]bool{
		"utf-8": true, "latin1": true, "sjis": true, "gb18030": true, text.Binary: true,
		"utf-16": false, "utf-16le": false, "utf-16be": false, "ibm037": false, "iso-2022-jp": false,
	} {
		encoding, err := text.ParseEncoding(name)
		if err != nil {
			t.Fatal(err)
		}
		j := WordCount
		j.Encoding = encoding
		if p := planJob(t, j, Options{}, filesOn(1, 1e9, oneDevice), 1, twoCores); p.splits.len() > 1 != want {
			t.Errorf("%s makes %d splits", name, p.splits.len())
		}
	}
}
