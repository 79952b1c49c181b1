package disk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// warmWrite is small enough to be still in the L2 cache when the kernel copies it.
	warmWrite = 256 << 10
	// Direct writes of MaxWriteStep keep a device busy. Smaller ones, down to MinWriteStep, save memory.
	MinWriteStep = 128 << 10
	MaxWriteStep = 2 << 20
	// Written data starts for the device every behindStep bytes, and at most behindWindow are on the way.
	behindStep   = 2 << 20
	behindWindow = 8 * behindStep
)

// WriterOptions says where and how a Writer writes.
type WriterOptions struct {
	Offset int64
	// Unit is the least room that ReadFrom's reader needs, such as one record.
	Unit int
	// Step is the length of a direct write. Zero means MaxWriteStep.
	Step int
	// Behind starts writing back at once, so that a later Sync has little left to wait for.
	Behind bool
	// Memory is for the parts of an object, or the direct writes that are under way. Two buffers are always allowed.
	Memory int64
	Meter  *meter.Meter
	// Digester, unless nil, is shown every byte while that is still in the CPU's cache.
	Digester *Digester
}

// Writer writes consecutive bytes in large pieces that end at aligned offsets. For a cold file or an object it fills
// one buffer while the others are being written. It counts its bytes as the task's progress.
type Writer struct {
	WriterOptions
	ctx    context.Context
	cancel context.CancelFunc
	put    putFunc
	step   int
	// hasRoom reports whether the destination can use one more write at once.
	hasRoom func() bool

	pool   *mem.Pool
	memory [][]byte // from the pool
	// The writer may have so many buffers, and has taken so many.
	buffers, taken int
	buffer         []byte // buffer[i] belongs at base+i
	base           int64
	start, end     int
	// Each other buffer is in free, or is being written and comes back through the channel written.
	free    [][]byte
	writing int
	written chan writtenBuffer
}

type putFunc func(ctx context.Context, piece []byte, offset int64) error

type writtenBuffer struct {
	buffer []byte
	err    error
}

// WriterMemory returns the least memory of a Writer with this step and unit.
func WriterMemory(step, unit int) int64 { return 2 * int64(step+AlignUp(unit)) }

// NewWriter returns a writer of the file, which must be closed.
func (f *File) NewWriter(ctx context.Context, options WriterOptions) (*Writer, error) {
	w := &Writer{WriterOptions: options, step: warmWrite, buffers: 1, pool: f.fs.Buffers}
	if f.fs.Cold {
		w.step = cmp.Or(options.Step, MaxWriteStep)
		w.buffers = int(min(max(2*options.Memory/WriterMemory(w.step, options.Unit), 2), MaxDepth))
	}
	w.hasRoom = func() bool {
		depth, underWay := f.fs.Disks.load(f.device, Writes)
		return max(underWay, w.writing) < depth
	}
	behind := writeBehind{file: f, first: options.Offset, sent: options.Offset}
	w.put = func(_ context.Context, piece []byte, offset int64) error {
		if err := f.WriteAt(piece, offset); err != nil || !options.Behind || f.fs.Cold {
			return err
		}
		return behind.reach(offset + int64(len(piece)))
	}
	return w.begin(ctx)
}

// NewWriter returns a writer that calls put for each step of bytes. With only one buffer, it waits for each call.
func NewWriter(ctx context.Context, options WriterOptions, step, buffers int, put putFunc) (*Writer, error) {
	w := &Writer{WriterOptions: options, step: step, buffers: buffers, put: put, hasRoom: func() bool { return true }}
	return w.begin(ctx)
}

func (w *Writer) begin(ctx context.Context) (_ *Writer, err error) {
	if w.buffer, err = w.takeBuffer(); err != nil {
		return nil, err
	}
	w.ctx, w.cancel = context.WithCancel(ctx)
	w.written = make(chan writtenBuffer, w.buffers)
	w.start = int(w.Offset % int64(w.step))
	w.base = w.Offset - int64(w.start)
	w.end = w.start
	return w, nil
}

// takeBuffer returns a free buffer. It takes small ones from the pool a few at a time, so that they lie on huge pages,
// which direct I/O pins in a fraction of the time.
func (w *Writer) takeBuffer() ([]byte, error) {
	if len(w.free) == 0 {
		size := w.step + AlignUp(w.Unit)
		count := min(parallel.DivideUp(2*mem.HugePage, size), w.buffers-w.taken)
		memory, err := w.pool.Get(count * size)
		if err != nil {
			return nil, err
		}
		w.memory = append(w.memory, memory)
		w.taken += count
		w.free = slices.AppendSeq(w.free, slices.Chunk(memory, size))
	}
	last := len(w.free) - 1
	buffer := w.free[last]
	w.free = w.free[:last]
	return buffer, nil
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

func (w *Writer) writeUpTo(cut int) (err error) {
	// Buffers that have come back are reused first, so that a fast disk or link takes few buffers.
	for w.writing > 0 && (len(w.written) > 0 || w.writing == w.buffers-1 || !w.hasRoom()) {
		if err := w.awaitOne(); err != nil {
			return err
		}
	}
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	full := w.buffer
	piece, rest := full[w.start:cut], full[cut:w.end]
	offset := w.base + int64(w.start)
	w.Digester.add(piece)
	if w.buffers > 1 {
		next, err := w.takeBuffer()
		if err != nil {
			return err
		}
		w.buffer = next
		w.writing++
		go func() {
			parallel.GrowStack()
			w.written <- writtenBuffer{full, w.put(w.ctx, piece, offset)}
		}()
		runtime.Gosched() // with no idle core, the write would not start until this goroutine waited
	} else {
		err = w.Meter.WriteWait.TimeSleep(1, func() error { return w.put(w.ctx, piece, offset) })
	}
	w.Meter.Done.Add(int64(len(piece)))
	w.base += int64(cut)
	w.start = 0
	w.end = copy(w.buffer, rest)
	return err
}

// writeBehind sends written bytes to the device early, and keeps the writer from getting far ahead of the device.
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

func (w *Writer) awaitOne() error {
	return w.Meter.WriteWait.Time(1, func() error {
		done := <-w.written
		w.free = append(w.free, done.buffer)
		w.writing--
		return done.err
	})
}

// Flush writes all that is left. Nothing may be written after it.
func (w *Writer) Flush() error {
	err := w.writeUpTo(w.end)
	for w.writing > 0 && err == nil {
		err = w.awaitOne()
	}
	return err
}

// Close frees the buffers, with anything in them that was not flushed.
func (w *Writer) Close() error {
	w.cancel()
	for w.writing > 0 {
		_ = w.awaitOne() // without a flush, no caller relies on these bytes
	}
	var err error
	for _, memory := range w.memory {
		err = errors.Join(err, w.pool.Put(memory))
	}
	return err
}

// Output is a file or an object that is being made.
type Output interface {
	// NewWriter returns a writer that must be closed. That leaves the output open.
	NewWriter(context.Context, WriterOptions) (*Writer, error)
}
