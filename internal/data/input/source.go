package input

import (
	"io"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
)

// source is one of the two places for an input: a file system, or an object store. A path tells which.
type source interface {
	// list adds the files that an input's path stands for.
	list(l *lister, path string) error
	// stat describes one file or object, or fails with fs.ErrNotExist.
	stat(d disk.FS, path string) (File, error)
	// verify returns a ChangedError if an input has changed since it was listed.
	verify(in File) error
	// reads returns how a chunk of a size is read from a device of this place, which wants depth reads at once.
	reads(depth func() int, cold bool, chunk, threads int) readPlan
	open(d disk.FS, in File, access Access) (Reader, error)
}

type (
	fileSource   struct{}
	objectSource struct{}
)

func sourceOf(path string) source {
	if location.IsObject(path) {
		return objectSource{}
	}
	return fileSource{}
}

// readPlan says how the bytes that a chunk has on one device are read.
type readPlan struct {
	// readers returns how many reads should be under way, which may grow.
	readers func() int
	// next returns the length of the read at offset, in a range that goes up to end.
	next func(offset, end int64) int64
}

// Reader is an open input. Reads may run concurrently, and fill their buffers.
type Reader interface {
	ReadAt(p []byte, offset int64) error
	io.Closer
}

// Access says how an input will be read.
type Access struct {
	// Random says that reads are small and scattered.
	Random bool
	// The bytes from Start up to End will be read in order, so an object takes one request for them all.
	Start, End int64
}
