// Package sizing has every rule for the sizes of a sort's pieces. The master's planner, the workers and the forecasts
// all follow these rules, so they agree without exchanging more than a Shape.
package sizing

import (
	"math"

	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// MaxChunks bounds the master's task table. It is far above what a cluster's memory and disks allow.
	MaxChunks = 4_000_000
	// maxPartitions is what six digits can number, so that the order of the files' names is key order.
	maxPartitions = 1_000_000
	// maxChunkRecords is what the index in a sort entry can count, with a margin.
	maxChunkRecords = 1 << 31

	// The radix sort takes entryBytes for each record and scratchBytes for each thread.
	entryBytes   = 16
	scratchBytes = 512 << 10
	// minWork is the memory that must remain for chunks and merges if runs are to stay in memory.
	minWork = 12 << 20
	// maxUploads bounds the memory for the parts of objects, which otherwise get a quarter of a worker's memory.
	maxUploads = 16 << 30

	// steps is the minimum number of pieces that a pass has on each disk. Nothing overlaps the reading of the first
	// piece or the writing of the last, so those should be short.
	steps = 16
	// maxStepRuns is how many runs the whole job may get only for the sake of steps.
	maxStepRuns = 512
	// sharedChunksPerWorker leaves work for a fast or late worker to take over.
	sharedChunksPerWorker = 4
)

// Grain bounds a job's pieces, whatever the workers' memory. Tests change it to make small jobs act like large ones.
type Grain struct {
	// These keep a small job from being cut too fine, and are in bytes.
	MinChunk, MinPartition, MinSlice int64
	// MaxChunk is in records.
	MaxChunk int64
	// HostsApart treats workers on one host as if each had its own.
	HostsApart bool
}

// DefaultGrain is the grain of every real job.
var DefaultGrain = Grain{MinChunk: 2 << 20, MinPartition: 1 << 20, MinSlice: 2 << 10, MaxChunk: math.MaxInt64}

// Worker is what the rules know of a worker.
type Worker struct {
	mem.Budget
	Input                   int64 // bytes, on local storage
	InputDisks, OutputDisks int
	FromStore               bool // some of the input is objects
}

// Shape is what every worker must know of a sort. It is the body of the job's plan, so journals store it.
type Shape struct {
	Layout  record.Layout `json:"-"`
	Records int64
	Workers int
	Shared  bool
	// ToStore says that the output is objects.
	ToStore bool `json:",omitempty"`
	// WarmHost says that all workers are on one host, and use its page cache.
	WarmHost bool
	// Whole says that one worker holds all the input at once, so there are no runs to merge.
	Whole bool
	// SharedChunk is the most records in a chunk that any worker may be given.
	SharedChunk int64
	Runs        int
	Partitions  int
	// Window is how many partitions are read at once, or zero if each merge reads for itself.
	Window int
	// Samples is how many keys are drawn in all. Of every Thinning keys that are neighbours in key order, the master
	// gets one.
	Samples, Thinning int
	// Digests says that a worker may be lost, so a chunk that is sorted again must prove to be the same.
	Digests bool
	// Origin says that the validation also checks whether the input is gensort's.
	Origin bool `json:",omitempty"`
}

// IsSound reports whether a shape is within what the rules can work with.
func (s Shape) IsSound() bool {
	return s.Workers >= 1 && s.Partitions >= s.Workers && s.Partitions <= maxPartitions &&
		s.Partitions/s.Workers <= runstore.MaxGroup && s.Window >= 0 && s.Window <= s.Partitions/s.Workers &&
		s.Records >= 0 && s.Records <= math.MaxInt64/2/int64(s.Layout.Size) &&
		s.Samples >= 0 && int64(s.Samples) <= s.Records && s.Runs >= 0 && s.Runs <= 2*MaxChunks
}

// Bytes returns the size of so many records.
func (s Shape) Bytes(records int64) int64 { return records * int64(s.Layout.Size) }

func (s Shape) format() runstore.Format { return runstore.FormatFor(s.Layout.Size) }

// Share returns the bytes that one worker merges.
func (s Shape) Share() int64 { return parallel.DivideUp(s.Bytes(s.Records), int64(s.Workers)) }

// Incoming returns about how much of a worker's share comes from its peers.
func (s Shape) Incoming(w Worker) int64 { return max(s.Share()-w.Input/int64(s.Workers), 0) }

// Allotment is how a worker divides its memory.
type Allotment struct {
	// Runs and Copies are for the worker's own runs and for copies of its peers' runs. What exceeds them goes to disk.
	Runs, Copies int64
	// The chunks of the first pass and the merges of the second each have the rest.
	Chunks, Merges int64
}

// UploadMemory returns what a worker keeps for the parts of objects.
func (s Shape) UploadMemory(w Worker) int64 {
	if !s.ToStore {
		return 0
	}
	return max(min(w.Work()/4, maxUploads), s.writeMemory(objects.MinPart))
}

// PoolMemory returns what a worker's pool of buffers may hold. The parts of objects and the radix sort's scratch arrays
// come from elsewhere.
func (s Shape) PoolMemory(w Worker) int64 {
	return w.Work() - s.UploadMemory(w) - int64(w.UsableThreads())*scratchBytes
}

// Allot divides a worker's memory.
func (s Shape) Allot(w Worker) Allotment {
	threads := int64(w.UsableThreads())
	all := w.Work() - s.UploadMemory(w)
	if s.Whole {
		least := (threads + 2) * mem.ThreadBytes
		return Allotment{Chunks: all - least, Merges: max(all-s.KeptMemory(s.Records), least)}
	}
	writing := runstore.WriteMemory(w.Budget, s.format())
	firstPassOnly := threads * scratchBytes
	copying := s.Workers > 1 && !s.Shared
	if copying {
		firstPassOnly += writing
	}
	a := Allotment{Chunks: all - writing - firstPassOnly}
	made := w.Input
	if s.Shared {
		made = s.Share() * 5 / 4 // a fast worker makes more than its share
	}
	made = s.KeptMemory(made / int64(s.Layout.Size))
	work := max(a.Chunks/8, minWork, s.SortMemory(s.SharedChunk))
	if spare := a.Chunks - work - made; spare >= 0 && !w.RunsOnDisk {
		a.Runs = made
		if copying {
			a.Copies = min(spare/2, s.Incoming(w))
		}
	}
	a.Chunks -= a.Runs + a.Copies
	a.Merges = a.Chunks + firstPassOnly
	return a
}

// WaitsForDevices reports whether a worker may have a disk or a link to keep busy while it uses its runs.
// If it has neither, then small chunks, copies of peers' runs and windows would only add work.
func (s Shape) WaitsForDevices(w Worker) bool { return !s.WarmHost || s.Allot(w).Runs == 0 }

// KeptMemory returns the memory that so many records take as runs: the records themselves, and their order.
func (s Shape) KeptMemory(records int64) int64 { return records * int64(s.Layout.Size+entryBytes/2) }

// SortMemory returns the memory that so many records take while they are sorted.
func (s Shape) SortMemory(records int64) int64 { return records * int64(s.Layout.Size+entryBytes) }

// RecordsIn returns how many records a chunk can have in so much memory.
func (s Shape) RecordsIn(memory int64) int64 {
	return min(max(memory/s.SortMemory(1), 0), maxChunkRecords)
}

// FitsWhole reports whether the job can be sorted as one chunk, with no runs and no merge.
func (s Shape) FitsWhole(w Worker, g Grain) bool {
	s.Whole = true
	return s.Workers == 1 && !s.Shared && s.Records <= min(g.MaxChunk, s.RecordsIn(s.Allot(w).Chunks))
}

// SortSlots returns how many chunks a worker has in hand: one being read from each disk, and some being
// sorted or written. A worker that joins shared storage late may have memory for fewer.
func (s Shape) SortSlots(w Worker) int {
	if s.Whole {
		return 1
	}
	fit := s.RecordsIn(s.Allot(w).Chunks) / max(s.SharedChunk, DefaultGrain.MinChunk/int64(s.Layout.Size), 1)
	return int(max(min(int64(w.InputDisks+max(w.InputDisks/2, 2)), fit), 1))
}

// ChunkRecords returns the most records in one of a worker's chunks.
func (s Shape) ChunkRecords(w Worker, g Grain) int64 {
	most := s.RecordsIn(s.Allot(w).Chunks / int64(s.SortSlots(w)))
	switch {
	case s.Whole:
	case s.Shared:
		each := int64(sharedChunksPerWorker)
		if w.FromStore { // a worker reads two chunks at once, so it may end up with two more than another worker
			each = max(each, min(steps, int64(maxStepRuns/s.Workers), s.Share()/g.MinChunk))
		}
		most = min(most, parallel.DivideUp(s.Records, each*int64(s.Workers)))
	default:
		chunks := int64(max(min(steps*w.InputDisks, maxStepRuns/s.Workers), 1))
		if !s.WaitsForDevices(w) {
			chunks = int64(w.InputDisks)
		}
		least := g.MinChunk * int64(max(w.UsableThreads()/2, 1)) // a smaller chunk would leave threads idle
		most = min(most, parallel.DivideUp(max(w.Input/chunks, least), int64(s.Layout.Size)))
	}
	return max(min(most, g.MaxChunk), 1)
}
