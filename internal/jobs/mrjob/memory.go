package mrjob

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/jobs/mrjob/pairs"
	"github.com/dsort/dsort/internal/jobs/mrjob/text"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// minTaskMemory holds the smallest table, or a merge of a few runs of the longest records.
	minTaskMemory = 14 << 20
	// minDecoder is what a task needs in addition if any input is in zstd. It fits the window of levels up to 19.
	minDecoder = 8<<20 + decoderBytes
	// decoderBytes is what a zstd decoder takes beyond its window.
	decoderBytes = 2 << 20
	// spillBytes covers a run's write buffer, and tables that end within a huge page.
	spillBytes = 2 << 20
	// Runs may keep 1/runsPart of the memory that is left when every thread has a task. At least fewTasks are counted.
	runsPart = 4
	fewTasks = 4
)

// workerMemory divides what a worker has for work between the job's runs and its tasks.
type workerMemory struct {
	mem.Budget
	zstd bool // some input needs that decoder
	// toStore says that a task needs room for the parts of an object.
	toStore bool
	// disks is how many of the input's disks are read at once. Each gets a map task, however few threads there are.
	disks int
}

func newWorkerMemory(files []input.File, toStore bool) workerMemory {
	_, devices := devicesOf(files)
	w := workerMemory{toStore: toStore, disks: min(len(devices), maxDevices)}
	for _, f := range files {
		w.zstd = w.zstd || text.CompressionOf(f.Path) == text.Zstd
	}
	return w
}

func (w workerMemory) within(budget mem.Budget) workerMemory {
	w.Budget = budget
	return w
}

// smallest returns the minimum memory of a task.
func (w workerMemory) smallest() taskMemory {
	m := taskMemory{own: minTaskMemory}
	if w.zstd {
		m.decoder = minDecoder
	}
	if w.toStore {
		m.upload = output.UploadMemory(0, 0)
	}
	return m
}

func (w workerMemory) smallestTask() int64 {
	return w.smallest().own + w.smallest().decoder + w.smallest().upload
}

// runs returns the memory in which runs may stay. A job that combines well then writes nothing but its output.
func (w workerMemory) runs() int64 {
	if w.RunsOnDisk {
		return 0
	}
	return max(w.Work()-int64(max(w.Threads, fewTasks))*w.smallestTask(), 0) / runsPart
}

// tasks returns the memory of all tasks together. It is enough for one task, even if the lists of files leave less.
func (w workerMemory) tasks() int64 { return max(w.Work()-w.runs(), w.smallestTask()) }

// check refuses a budget that the job would exceed.
func (w workerMemory) check() error {
	holdsATask := func(w workerMemory) bool { return w.smallestTask() <= w.Work() }
	if holdsATask(w) {
		return nil
	}
	return fmt.Errorf("--memory is too small for one task, which takes %s, and the lists of input files, "+
		"which take %s; raise it to %s",
		humanize.Bytes(uint64(w.smallestTask())), humanize.Bytes(uint64(w.Lists)), w.needed(holdsATask))
}

// slots returns how many of the wanted tasks the worker runs at once.
func (w workerMemory) slots(wanted int) int {
	return max(min(wanted, int(w.tasks()/w.smallestTask())), 1)
}

func (w workerMemory) perTask(slots int) taskMemory {
	times := w.tasks() / int64(slots) / (w.smallestTask() >> 20)
	smallest := w.smallest()
	return taskMemory{
		own:     times * (smallest.own >> 20),
		decoder: times * (smallest.decoder >> 20),
		upload:  times * (smallest.upload >> 20),
	}
}

// advise tells the user which --memory would give a map task enough to satisfy fits.
func (w workerMemory) advise(fits func(taskMemory) bool) string {
	hasRoom := func(w workerMemory) bool { return fits(w.perTask(w.slots(max(w.Threads, w.disks)))) }
	advice := "raise --memory to " + w.needed(hasRoom)
	if w.Threads > max(w.disks, 1) {
		w.Threads = 1
		advice += fmt.Sprintf(", or give --threads 1 and --memory %s", w.needed(hasRoom))
	}
	return advice
}

// needed returns a budget that is enough, written as --memory takes it. That is at least the present budget, and at
// most a sixteenth more than necessary.
func (w workerMemory) needed(isEnough func(workerMemory) bool) string {
	const megabyte, beyondAnyHost = 1_000_000, 1 << 50
	w.Memory = parallel.DivideUp(w.Memory, megabyte) * megabyte
	for !isEnough(w) && w.Memory < beyondAnyHost {
		w.Memory += max(w.Memory/16/megabyte, 1) * megabyte
	}
	return fmt.Sprintf("%dMB", w.Memory/megabyte)
}

// taskMemory is one task's part of its worker's budget. The Go heap gets the decoder's bytes and a quarter of the
// rest, for reading ahead, for lines, and for what the job's own code allocates.
type taskMemory struct{ own, decoder, upload int64 }

func (m taskMemory) heap() int64    { return m.own/4 + m.decoder }
func (m taskMemory) offHeap() int64 { return m.own - m.own/4 }
func (m taskMemory) table() int64   { return m.offHeap() - spillBytes }

// maxLine returns the longest line that Lines takes. Its buffer doubles, and leaves garbage as it does.
func (m taskMemory) maxLine() int { return int(max(m.own/12, pairs.MaxValue)) }

// maxWindow returns the most that a zstd frame may refer back.
func (m taskMemory) maxWindow() uint64 { return uint64(max(m.decoder, minDecoder) - decoderBytes) }

// readAhead returns the memory for input that is read ahead.
func (m taskMemory) readAhead() int64 { return m.own / 16 }

// exchange returns the memory for fetching runs. It leaves room for the merge to join one record of each run, since
// records may cross blocks.
func (m taskMemory) exchange(format runstore.Format, longestRecord int) int64 {
	blocks := 2 * int64(format.Buffer())
	runs := (m.offHeap() - runstore.MergeOutputBytes) / (blocks + int64(longestRecord))
	return runstore.MergeOutputBytes + runs*blocks
}
