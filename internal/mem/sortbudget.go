package mem

const (
	// entryBytes is what the radix sort takes per record.
	entryBytes = 16
	// maxChunkRecords is what an entry's index can count, with a margin.
	maxChunkRecords = 1 << 31
	// SortSlots is how many chunks a worker has in hand, so that one is read while another is
	// sorted and written.
	SortSlots = 2
	// MergeOutputBytes covers a merge's output buffers.
	MergeOutputBytes = 5 << 20
	// shuffleSlots keep the links busy: a merge stops fetching from all its peers while it waits for one.
	shuffleSlots = 4
	// roomy is how many times its least memory a merge needs to read in pieces of a good size.
	roomy = 4
)

// RecordsWithin returns how many records one sort task can take in the given bytes.
func (w Budget) RecordsWithin(bytes int64, recordSize int) int64 {
	buffers := int64(w.UsableThreads()+2) * ThreadBytes
	return min(max((bytes-buffers)/int64(recordSize+entryBytes), 0), maxChunkRecords)
}

// FitsWhole reports whether the records can be sorted as one chunk, with no runs and no merge.
func (w Budget) FitsWhole(records int64, recordSize int) bool {
	return records <= w.RecordsWithin(w.Work(), recordSize)
}

// HoldsRuns reports whether runs of this size can stay in memory, and leave enough to sort and merge.
func (w Budget) HoldsRuns(runBytes int64) bool { return runBytes <= w.Work()/2 }

// ChunkRecords returns the most records in a chunk, while resident bytes of runs stay in memory.
func (w Budget) ChunkRecords(resident int64, recordSize int) int64 {
	return max(w.RecordsWithin((w.Work()-resident)/SortSlots, recordSize), 1)
}

// MergeSlots returns how many partitions a worker merges at once. It gives up threads before it
// takes a second pass over the data, and uses two even on one thread, so that one merge computes
// while the other waits. With peers it uses more, if it has memory to spare.
func (w Budget) MergeSlots(resident int64, runs, blockSize int) int {
	fit := int((w.Work() - resident) / (int64(runs)*2*int64(blockSize) + MergeOutputBytes))
	wanted := max(w.UsableThreads(), 2)
	if w.Networked {
		wanted = max(wanted, min(fit/roomy, shuffleSlots))
	}
	return max(min(fit, wanted), 1)
}

// FanIn returns how many runs one merge can read in the given bytes: two blocks of each.
func FanIn(bytes int64, blockSize int) int {
	return max(int((bytes-MergeOutputBytes)/(2*int64(blockSize))), 2)
}
