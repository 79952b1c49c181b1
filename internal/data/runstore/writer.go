package runstore

import (
	"errors"
	"math"

	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/meter"
)

// noEnd is the end of a blob whose length is not known beforehand.
const noEnd = math.MaxInt64

// stripeWriter writes a blob to the disks, beginning at the start of a stripe. Its user puts bytes into room(), and
// then calls advance. It must be closed.
type stripeWriter struct {
	store *Store
	blob  *blob
	meter *meter.Meter
	// writers is how many stripeWriters the task has at once, among which its waiting time is divided.
	writers int
	buffer  []byte
	// offset is where the buffer belongs in the blob. Bytes from end on are dropped.
	offset, end int64
	filled      int
	open        stripe
	used        int64 // of the open stripe
}

// room returns free space, at least for a block.
func (w *stripeWriter) room() []byte { return w.buffer[w.filled:] }

// position returns where room belongs in the blob.
func (w *stripeWriter) position() int64 { return w.offset + int64(w.filled) }

// advance takes n more bytes, and writes the whole pieces that the buffer then holds.
func (w *stripeWriter) advance(n int) error {
	w.filled = int(min(int64(w.filled+n), w.end-w.offset))
	piece := w.store.sizes.piece
	done := 0
	for ; w.filled-done >= piece; done += piece {
		if err := w.write(w.buffer[done:][:piece]); err != nil {
			return err
		}
	}
	if done > 0 {
		w.filled = copy(w.buffer, w.buffer[done:w.filled])
	}
	return nil
}

func (w *stripeWriter) write(piece []byte) (err error) {
	if w.open.file == nil {
		if err := w.startStripe(); err != nil {
			return err
		}
	}
	err = w.store.disks.fs.Timed(&w.meter.WriteWait, w.writers, func() error {
		file := w.open.file
		return file.failedWrite(errors.Join(file.WriteAt(piece, w.open.offset+w.used), w.store.disks.keepPace(w.open)))
	})
	w.offset += int64(len(piece))
	w.used += int64(len(piece))
	if w.used == w.open.length {
		w.close()
	}
	return err
}

func (w *stripeWriter) startStripe() (err error) {
	w.open, err = w.store.disks.place(disk.AlignUp(min(w.blob.stripe, w.end-w.offset)))
	if err != nil || w.end == noEnd {
		return err
	}
	return w.open.file.failedWrite(w.open.file.Reserve(w.open.offset, w.open.length))
}

// flush writes what is left, up to a whole page for the sake of direct I/O.
func (w *stripeWriter) flush() error {
	if w.filled == 0 {
		return nil
	}
	last := w.buffer[:disk.AlignUp(w.filled)]
	clear(last[w.filled:])
	w.filled = 0
	return w.write(last)
}

// close adds the open stripe to the blob.
func (w *stripeWriter) close() {
	if w.open.file == nil {
		return
	}
	s := w.store
	b := w.blob
	index := int((w.offset - w.used) / b.stripe)
	finished := s.disks.finish(w.open, w.used)
	w.open = stripe{}
	w.used = 0
	s.mu.Lock()
	defer s.mu.Unlock()
	b.stripes = append(b.stripes, make([]stripe, max(index+1-len(b.stripes), 0))...)
	b.stripes[index] = finished
}

// Writer writes a run slice after slice, when their sizes are not known beforehand.
type Writer struct {
	out stripeWriter
	// holding says that the whole run is still in out's buffer. The run stays in memory unless it outgrows that buffer.
	holding bool
	filled  int // of the open block's payload
	bounds  []int64
}

// AllowInMemory lets Writers keep the given bytes of runs in memory. It must be called before NewWriter.
func (s *Store) AllowInMemory(bytes int64) { s.allowed = semaphore.NewWeighted(bytes) }

// NewWriter returns a writer that must be closed. The run stays in memory if it has at most the expected bytes, and if
// those fit in what AllowInMemory allowed. If expected is zero, the run goes to the disks.
func (s *Store) NewWriter(attempt AttemptID, m *meter.Meter, expected int64) (*Writer, error) {
	size := max(s.Format.Stored(expected)+int64(s.Format.Buffer()), int64(s.sizes.buffer))
	holding := expected > 0 && s.allowed != nil && s.allowed.TryAcquire(size)
	if !holding {
		size = int64(s.sizes.buffer)
	}
	buffer, err := s.Buffers().Get(int(size))
	if err != nil {
		return nil, err
	}
	out := stripeWriter{store: s, blob: s.newBlob(attempt, nil), meter: m, writers: 1, buffer: buffer, end: noEnd}
	return &Writer{out: out, holding: holding, bounds: []int64{0}}, nil
}

// Write adds data to the current slice.
func (w *Writer) Write(p []byte) (n int, err error) {
	payload := w.out.store.Format.Payload
	for n < len(p) && err == nil {
		copied := copy(w.out.room()[w.filled:payload], p[n:])
		n += copied
		w.filled += copied
		if w.filled == payload {
			err = w.endBlock()
		}
	}
	return n, err
}

func (w *Writer) endBlock() error {
	length := seal(w.out.room(), w.filled, w.out.blob.id, w.out.position())
	w.filled = 0
	if w.holding && len(w.out.room())-length >= w.out.store.Format.Buffer() {
		w.out.filled += length
		return nil
	}
	w.holding = false
	return w.out.advance(length)
}

// EndSlice ends the current slice, and starts the next partition's.
func (w *Writer) EndSlice() (err error) {
	if w.filled > 0 {
		err = w.endBlock()
	}
	w.bounds = append(w.bounds, w.out.position())
	return err
}

// Run returns the slices that were ended, which can be read once the writer is closed.
func (w *Writer) Run() Run {
	if w.holding {
		return Run{Blob: w.out.blob.id, bounds: w.bounds}
	}
	return Run{Blob: w.out.blob.id, Stripe: w.out.blob.stripe, bounds: w.bounds}
}

// Close writes out the slices that were ended.
func (w *Writer) Close() error {
	if s := w.out.store; w.holding {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.memory = append(s.memory, w.out.buffer)
		w.out.blob.memory = w.out.buffer[:w.out.filled]
		return nil
	}
	err := w.out.flush()
	w.out.close()
	return errors.Join(err, w.out.store.Buffers().Put(w.out.buffer))
}
