package runstore

import "github.com/dsort/dsort/internal/measure/meter"

const (
	// copiesAttempt owns the copies of peers' runs. No real attempt has its number.
	copiesAttempt AttemptID = 0
	// minCopiers keeps the link busy while some of the copiers wait for a disk.
	minCopiers = 8
	// linkMargin errs towards copying into memory, since an idle link costs more than one copy too many. A copy on disk
	// gets no margin, because it makes the first pass longer.
	linkMargin = 0.8
)

// WorthCopying returns how many of its incoming bytes a worker should copy during the first pass, given its link's
// bytes per second and the seconds that the second pass would take.
func WorthCopying(incoming, linkRate, secondPass float64, intoMemory bool) float64 {
	if intoMemory {
		linkRate *= linkMargin
	}
	return max(incoming-linkRate*secondPass, 0)
}

// CopyBuffers returns the size and number of buffers for CopyToDisk. Each has the wanted size if memory allows.
func (s *Store) CopyBuffers(wanted int) (size, count int) {
	size = max(min(wanted, s.sizes.memory/minCopiers)/s.sizes.piece, 1) * s.sizes.piece
	return size, min(max(2*s.sizes.writers, minCopiers), s.sizes.memory/size)
}

// CopyInMemory adds a blob in memory for a copy of a peer's run, and returns that memory for the caller to fill.
func (s *Store) CopyInMemory(length int64) (BlobID, []byte, error) {
	memory, err := s.alloc(length)
	if err != nil {
		return 0, nil, err
	}
	return s.newBlob(copiesAttempt, memory).id, memory, nil
}

// CopyToDisk adds a blob on disk for a copy of a peer's run. It calls fill for each bufferful in turn.
func (s *Store) CopyToDisk(length int64, buffer []byte, fill func(dst []byte, offset int64) error) (BlobID, error) {
	b := s.newBlob(copiesAttempt, nil)
	out := stripeWriter{store: s, blob: b, meter: &meter.Meter{}, writers: 1, buffer: buffer, end: length}
	defer out.close()
	for offset := int64(0); offset < length; offset += int64(len(buffer)) {
		dst := out.room()[:min(int64(len(buffer)), length-offset)]
		if err := fill(dst, offset); err != nil {
			return 0, err
		}
		if err := out.advance(len(dst)); err != nil {
			return 0, err
		}
	}
	return b.id, out.flush()
}
