package storage

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/meter"
)

const (
	// warmWrite is small enough to be still in the L2 cache when the kernel copies it.
	warmWrite = 256 << 10
	// Direct writes of MaxWriteStep keep a device busy. Smaller ones, down to MinWriteStep, save memory.
	MinWriteStep, MaxWriteStep = 128 << 10, 2 << 20
	// Written data starts for the device every behindStep bytes, and at most behindWindow are on the way.
	behindStep   = 2 << 20
	behindWindow = 8 * behindStep
)

// WriterOptions says where and how a Writer writes.
type WriterOptions struct {
	Offset int64
	// Unit is the least that ReadFrom's reader needs room for, such as one record.
	Unit int
	// Step is the length of a direct write. Zero means MaxWriteStep.
	Step int
	// Behind starts writing back at once, so that a later Sync has little left to wait for.
	Behind bool
	Meter  *meter.Meter
}

// Writer writes consecutive bytes of a file in large pieces that end at aligned offsets. On a cold
// file it fills one buffer while the other is being written. It counts its bytes as the task's progress.
type Writer struct {
	WriterOptions
	ctx  context.Context
	file *File
	step int

	memory     []byte
	buffer     []byte // buffer[i] belongs at base+i
	other      []byte
	base       int64
	start, end int
	writing    chan error
	isWriting  bool
	behind     writeBehind
}

// WriterMemory returns the most that a Writer with these options touches.
func WriterMemory(step, unit int) int64 { return 2 * int64(step+AlignUp(unit)) }

// NewWriter returns a writer that must be closed. It does not close the file.
func (f *File) NewWriter(ctx context.Context, options WriterOptions) (*Writer, error) {
	w := &Writer{WriterOptions: options, ctx: ctx, file: f, step: warmWrite}
	w.behind = writeBehind{file: f, first: w.Offset, sent: w.Offset}
	if f.fs.Cold {
		w.step, w.writing = cmp.Or(w.Step, MaxWriteStep), make(chan error, 1)
	}
	size := w.step + AlignUp(w.Unit)
	var err error
	if w.memory, err = mem.Alloc(2 * size); err != nil {
		return nil, err
	}
	w.buffer, w.other = w.memory[:size], w.memory[size:]
	w.start = int(w.Offset % int64(w.step))
	w.base, w.end = w.Offset-int64(w.start), w.start
	return w, nil
}

func (w *Writer) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		copied := copy(w.buffer[w.end:w.step], p[n:])
		n += copied
		err = w.advance(copied)
	}
	return n, err
}

// ReadFrom has r read straight into the buffer until io.EOF.
func (w *Writer) ReadFrom(r io.Reader) (total int64, err error) {
	for {
		n, readErr := r.Read(w.buffer[w.end : w.step+max(w.Unit-1, 0)])
		total += int64(n)
		if readErr != nil && readErr != io.EOF {
			return total, readErr
		}
		if err := w.advance(n); err != nil || readErr != nil {
			return total, err
		}
	}
}

// advance takes n more bytes of the buffer, and writes the whole steps that it then holds.
func (w *Writer) advance(n int) error {
	w.end += n
	if w.end < w.step {
		return nil
	}
	return w.writeUpTo(w.end - w.end%w.step)
}

func (w *Writer) writeUpTo(cut int) error {
	if err := w.await(); err != nil {
		return err
	}
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	piece, offset, rest := w.buffer[w.start:cut], w.base+int64(w.start), w.buffer[cut:w.end]
	var err error
	if w.writing != nil {
		w.isWriting = true
		go func() { w.writing <- w.file.WriteAt(piece, offset) }()
		w.buffer, w.other = w.other, w.buffer
	} else {
		err = w.Meter.WriteWait.Time(1, func() error { return w.writeWarm(piece, offset) })
	}
	w.Meter.WriteBytes.Add(int64(len(piece)))
	w.Meter.Done.Add(int64(len(piece)))
	w.base, w.start, w.end = w.base+int64(cut), 0, copy(w.buffer, rest)
	return err
}

func (w *Writer) writeWarm(piece []byte, offset int64) error {
	if err := w.file.WriteAt(piece, offset); err != nil || !w.Behind {
		return err
	}
	return w.behind.reach(offset + int64(len(piece)))
}

// writeBehind sends what has been written from an offset on to the device, and keeps the writer from running ahead.
type writeBehind struct {
	file        *File
	first, sent int64
}

func (b *writeBehind) reach(to int64) error {
	from := b.sent
	if to-from < behindStep {
		return nil
	}
	b.sent = to
	if err := b.file.WriteBack(from, to-from, false); err != nil || from-behindWindow < b.first {
		return err
	}
	return b.file.WriteBack(from-behindWindow, to-from, true)
}

func (w *Writer) await() error {
	if !w.isWriting {
		return nil
	}
	w.isWriting = false
	return w.Meter.WriteWait.Time(1, func() error { return <-w.writing })
}

// Flush writes all that is left. Nothing may be written after it.
func (w *Writer) Flush() error { return errors.Join(w.writeUpTo(w.end), w.await()) }

// Close frees the buffers, with anything in them that was not flushed.
func (w *Writer) Close() error { return errors.Join(w.await(), mem.Free(w.memory)) }
