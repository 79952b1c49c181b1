package runstore

import (
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/mem"
)

const (
	minWrite = 128 << 10
	// A write of warmWrite bytes is still in the L2 cache when the kernel copies it. Direct I/O does better with
	// coldWrite.
	warmWrite = 512 << 10
	coldWrite = 1 << 20
	// mostWrites is how many writes at once the memory is planned for, unless there are more threads.
	mostWrites = 64
	// maxStripe is so long that few reads are cut in two at its end.
	maxStripe = 16 << 20
)

// MergeOutputBytes is the memory for the output buffers of a merge that streams its own slices.
const MergeOutputBytes = 5 << 20

// MergeMemory returns the minimum memory in which a merge reads the given number of runs at once: two blocks of each.
func MergeMemory(runs int, format Format) int64 {
	return int64(runs)*2*int64(format.Buffer()) + MergeOutputBytes
}

// FanIn is the inverse of MergeMemory.
func FanIn(memory int64, format Format) int {
	return max(int((memory-MergeOutputBytes)/(2*int64(format.Buffer()))), 2)
}

// WriteMemory returns what a store sets aside for the buffers of WriteRun, and as much again for
// copies of peers' runs if it has peers.
func WriteMemory(budget mem.Budget, format Format) int64 {
	wanted := int64(max(budget.UsableThreads(), mostWrites)) * int64(coldWrite+format.Buffer())
	return max(min(budget.Work()/12, wanted), int64(minWrite+format.Buffer()))
}

// writeSizes is how a store writes.
type writeSizes struct {
	memory  int // for all buffers
	writers int // at once, to begin with
	// mostWriters is how many there may be for deep devices.
	mostWriters int
	piece       int   // bytes in one call
	stripe      int64 // a multiple of piece
	buffer      int   // a piece, and the block that runs over its end
}

// sizeWrites fits the writes into the budget. It makes them smaller before it makes them fewer, because every disk
// needs some writes under way.
func sizeWrites(budget mem.Budget, format Format, disks int, cold bool) writeSizes {
	s := writeSizes{writers: max(budget.UsableThreads(), disks), piece: warmWrite}
	if cold {
		s.writers = max(s.writers, disk.MinDepth*disks)
		s.piece = coldWrite
	}
	s.memory = int(WriteMemory(budget, format))
	for s.piece > minWrite && s.writers*(s.piece+format.Buffer()) > s.memory {
		s.piece /= 2
	}
	s.buffer = s.piece + format.Buffer()
	s.writers = min(s.writers, s.memory/s.buffer)
	s.mostWriters = s.writers
	if cold {
		s.mostWriters = s.memory / s.buffer
	}
	// A chunk takes a part of the memory for work, and its run should have enough stripes to occupy all the writers.
	pieces := min(budget.Work()/int64(8*s.writers), maxStripe) / int64(s.piece)
	s.stripe = max(pieces, 1) * int64(s.piece)
	return s
}
