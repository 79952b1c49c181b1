package mrjob

import (
	"github.com/dsort/dsort/internal/budget"
	"github.com/dsort/dsort/internal/mrjob/pairs"
	"github.com/dsort/dsort/internal/run"
)

const (
	// minTaskMemory holds the smallest table, or a merge of a few runs of the longest records.
	minTaskMemory = 14 << 20
	// spillBytes covers a run's write buffer, and tables that end within a huge page.
	spillBytes = 2 << 20
)

// slots returns how many tasks a worker runs at once.
func slots(w budget.Worker) int { return max(min(w.Threads, int(w.Work()/minTaskMemory)), 1) }

// taskMemory is one task's part of its worker's budget. A quarter of it goes to the Go heap, for lines
// and for what the job's own code allocates.
type taskMemory int64

func memoryOf(w budget.Worker, slots int) taskMemory { return taskMemory(w.Work() / int64(slots)) }

func (m taskMemory) heap() int64    { return int64(m) / 4 }
func (m taskMemory) offHeap() int64 { return int64(m) - m.heap() }
func (m taskMemory) table() int64   { return m.offHeap() - spillBytes }

// maxLine returns the longest line that Lines takes. Its buffer doubles, and leaves garbage as it does.
func (m taskMemory) maxLine() int { return int(max(m.heap()/3, pairs.MaxValue)) }

// exchange returns the memory for fetching runs, less what a merge needs to join the records of as many
// runs as then fit.
func (m taskMemory) exchange(format run.Format, longestRecord int) int64 {
	blocks := 2 * int64(format.Stride)
	runs := (m.offHeap() - budget.MergeOutputBytes) / (blocks + int64(longestRecord))
	return budget.MergeOutputBytes + runs*blocks
}
