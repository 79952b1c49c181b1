package runstore

import (
	"cmp"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/sched"
)

// warmRunWrite is still in the L2 cache when the kernel copies it. A device does better with more.
const warmRunWrite, coldWrite = 512 << 10, 1 << 20

// blocksPerWrite returns how many blocks to write at a time.
func (s *Store) blocksPerWrite() int {
	if s.fs.Cold {
		return max(coldWrite/s.Format.Stride, 1)
	}
	return max(warmRunWrite/s.Format.Stride, 1)
}

// ReadSize returns the most of a slice to read at a time.
func (s *Store) ReadSize() int64 { return 2 * int64(s.blocksPerWrite()*s.Format.Stride) }

// Writer writes slices of sizes that are not known beforehand, one after another, to a new file.
type Writer struct {
	format Format
	blob   *Blob
	meter  *meter.Meter

	buffer []byte
	offset int64 // in the file, of the buffer
	block  int   // in the buffer, of the open block
	filled int   // of its payload
	slice  Slice
}

// NewWriter returns a writer that must be closed.
func (s *Store) NewWriter(attempt sched.AttemptID, m *meter.Meter) (*Writer, error) {
	buffer, err := mem.Alloc(s.blocksPerWrite() * s.Format.Stride)
	if err != nil {
		return nil, err
	}
	blob, err := s.NewFile(attempt)
	if err != nil {
		return nil, cmp.Or(err, mem.Free(buffer))
	}
	return &Writer{format: s.Format, blob: blob, meter: m, buffer: buffer, slice: Slice{Attempt: attempt, Blob: blob.ID}}, nil
}

// Write adds data to the current slice.
func (w *Writer) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		copied := copy(w.buffer[w.block+w.filled:w.block+w.format.Payload], p[n:])
		n += copied
		if w.filled += copied; w.filled == w.format.Payload {
			err = w.seal()
		}
	}
	w.slice.Bytes += int64(n)
	return n, err
}

// EndSlice returns the current slice, which can be read once the writer is closed, and starts the next.
func (w *Writer) EndSlice() (slice Slice, err error) {
	if w.filled > 0 {
		err = w.seal()
	}
	slice = w.slice
	w.slice.Offset, w.slice.Bytes = w.offset+int64(w.block), 0
	return slice, err
}

func (w *Writer) seal() error {
	w.block += Seal(w.buffer[w.block:], w.filled, w.blob.ID, w.offset+int64(w.block))
	w.filled = 0
	if w.block+w.format.Stride > len(w.buffer) {
		return w.flush()
	}
	return nil
}

func (w *Writer) flush() error {
	err := w.meter.WriteWait.Time(1, func() error { return w.blob.File.WriteAt(w.buffer[:w.block], w.offset) })
	w.meter.WriteBytes.Add(int64(w.block))
	w.offset, w.block = w.offset+int64(w.block), 0
	return err
}

// Close writes out the slices that were ended.
func (w *Writer) Close() error {
	return cmp.Or(w.flush(), w.blob.File.Close(), mem.Free(w.buffer))
}
