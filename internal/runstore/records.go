package runstore

import (
	"cmp"
	"context"
	"slices"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
	"github.com/dsort/dsort/netshuffle"
)

const (
	// coldWriters keep a device busy while others gather.
	coldWriters = 4
	// minFile keeps a small run in few files.
	minFile = 4 << 20
)

// Records is a run of fixed-width records that any thread can copy any part of.
type Records struct {
	Attempt sched.AttemptID
	Size    int // of a record
	// Cuts has the rank at which each partition starts, and then the number of records.
	Cuts []int
	// Gather fills dst with the records from a rank on.
	Gather func(dst []byte, rank int) int
	// InMemory says which partitions' slices stay out of files.
	InMemory func(partition int) bool
	Threads  int
	Meter    *meter.Meter
}

// memoryBlob is the index, among a run's blobs, of the one that is not a file.
const memoryBlob = 0

// piece is as many blocks of a slice as one call writes.
type piece struct {
	blob      int
	offset    int64
	rank, end int
}

// WriteRun stores a run on all threads, and adds it.
func (s *Store) WriteRun(ctx context.Context, r Records) (err error) {
	blobs := make([]*Blob, 1+s.filesFor(r))
	byPartition, pieces, sizes := s.Format.layOut(r, len(blobs), s.blocksPerWrite())
	defer func() {
		for _, b := range blobs {
			if b != nil && b.File != nil {
				err = cmp.Or(err, b.File.Close())
			}
		}
	}()
	for i, size := range sizes {
		if size == 0 {
			blobs[i] = &Blob{} // of empty slices, which nobody reads
		} else if i == memoryBlob {
			blobs[i], err = s.NewMemory(r.Attempt, size)
		} else if blobs[i], err = s.NewFile(r.Attempt); err == nil {
			err = blobs[i].File.Reserve(0, size)
		}
		if err != nil {
			return err
		}
	}
	if err := s.fill(ctx, r, blobs, pieces); err != nil {
		return err
	}
	for i := range byPartition {
		byPartition[i].Blob = blobs[byPartition[i].Blob].ID
	}
	s.AddRun(r.Attempt, byPartition)
	return nil
}

// filesFor gives a run a file on every disk, and one for every thread, since writers of one file wait for each other.
func (s *Store) filesFor(r Records) int {
	bytes := r.Cuts[len(r.Cuts)-1] * r.Size
	return max(min(max(r.Threads, s.Disks()), len(r.Cuts)-1, bytes/minFile, s.OpenFiles()), 1)
}

// layOut puts each slice in memory, or in the file that is smallest so far. The slices name their blobs by index.
// Pieces that follow each other are in different blobs.
func (f Format) layOut(r Records, blobs, blocksPerWrite int) (byPartition []Slice, pieces []piece, sizes []int64) {
	byPartition, sizes = make([]Slice, len(r.Cuts)-1), make([]int64, blobs)
	step := blocksPerWrite * f.Payload / r.Size
	for p := range byPartition {
		blob, first, end := memoryBlob, r.Cuts[p], r.Cuts[p+1]
		if files := sizes[1:]; !r.InMemory(p) {
			blob = 1 + slices.Index(files, slices.Min(files))
		}
		slice := Slice{Blob: netshuffle.BlobID(blob), Offset: sizes[blob], Bytes: int64((end - first) * r.Size)}
		for rank, offset := first, slice.Offset; rank < end; rank, offset = rank+step, offset+int64(blocksPerWrite*f.Stride) {
			pieces = append(pieces, piece{blob, offset, rank, min(rank+step, end)})
		}
		byPartition[p] = slice
		sizes[blob] += storage.AlignUp(f.Span(slice.Bytes))
	}
	slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(a.offset, b.offset) })
	return byPartition, pieces, sizes
}

func (s *Store) fill(ctx context.Context, r Records, blobs []*Blob, pieces []piece) error {
	threads, bufferSize := r.Threads, s.blocksPerWrite()*s.Format.Stride
	if s.fs.Cold {
		threads = max(threads, coldWriters)
	}
	buffers, err := mem.Alloc(threads * bufferSize)
	if err != nil {
		return err
	}
	err = parallel.Each(ctx, threads, len(pieces), func(thread, i int) error {
		p := pieces[i]
		blob := blobs[p.blob]
		defer r.Meter.Done.Add(int64((p.end - p.rank) * r.Size))
		if p.blob == memoryBlob {
			s.Format.gather(blob.Memory[p.offset:], r, p, blob)
			return nil
		}
		blocks := s.Format.gather(buffers[thread*bufferSize:], r, p, blob)
		r.Meter.WriteBytes.Add(int64(len(blocks)))
		return r.Meter.WriteWait.Time(threads, func() error { return blob.File.WriteAt(blocks, p.offset) })
	})
	return cmp.Or(err, mem.Free(buffers))
}

// gather builds a piece's blocks at the start of dst, sealing each while it is still in the cache.
func (f Format) gather(dst []byte, r Records, p piece, blob *Blob) []byte {
	at := 0
	for rank := p.rank; rank < p.end; {
		payload := min(f.Payload, (p.end-rank)*r.Size)
		rank += r.Gather(dst[at:at+payload], rank)
		at += Seal(dst[at:], payload, blob.ID, p.offset+int64(at))
	}
	return dst[:at]
}
