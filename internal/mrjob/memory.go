package mrjob

import (
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/mrjob/pairs"
	"github.com/dsort/dsort/internal/runstore"
	"github.com/dsort/dsort/internal/storage"
)

const (
	// minTaskMemory holds the smallest table, or a merge of a few runs of the longest records.
	minTaskMemory = 14 << 20
	// spillBytes covers a run's write buffer, and tables that end within a huge page.
	spillBytes = 2 << 20
	// fileBytes covers what the lists of files, tasks and runs hold for one file, less its path, with
	// room for the collector. Without that room it runs all the time, and each run visits every file.
	fileBytes = 1500
)

// workerMemory divides what a worker has for work between the job's lists and its tasks.
type workerMemory struct {
	mem.Budget
	lists int64 // of Go heap
}

func listBytes(files []storage.Input) (bytes int64) {
	for _, f := range files {
		bytes += fileBytes + 2*int64(len(f.Path))
	}
	return bytes
}

// tasks returns the memory of all tasks together. It holds one, even if the lists leave no room for that.
func (w workerMemory) tasks() int64 { return max(w.Work()-w.lists, minTaskMemory) }

// excess returns how far the job may pass the budget.
func (w workerMemory) excess() int64 { return w.lists + w.tasks() - w.Work() }

// slots returns how many tasks the worker runs at once.
func (w workerMemory) slots() int { return max(min(w.Threads, int(w.tasks()/minTaskMemory)), 1) }

func (w workerMemory) perTask(slots int) taskMemory { return taskMemory(w.tasks() / int64(slots)) }

// taskMemory is one task's part of its worker's budget. A quarter of it goes to the Go heap, for lines
// and for what the job's own code allocates.
type taskMemory int64

func (m taskMemory) heap() int64    { return int64(m) / 4 }
func (m taskMemory) offHeap() int64 { return int64(m) - m.heap() }
func (m taskMemory) table() int64   { return m.offHeap() - spillBytes }

// maxLine returns the longest line that Lines takes. Its buffer doubles, and leaves garbage as it does.
func (m taskMemory) maxLine() int { return int(max(m.heap()/3, pairs.MaxValue)) }

// exchange returns the memory for fetching runs, less what a merge needs to join the records of as many
// runs as then fit.
func (m taskMemory) exchange(format runstore.Format, longestRecord int) int64 {
	blocks := 2 * int64(format.Stride)
	runs := (m.offHeap() - mem.MergeOutputBytes) / (blocks + int64(longestRecord))
	return mem.MergeOutputBytes + runs*blocks
}
