// Package readahead reads a map task's input, across the ends of files, while the task maps what came before.
package readahead

import (
	"context"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/measure/meter"
)

const (
	piecesAhead = 8
	// Buffers of minPiece or more get pages of their own from Go, and so suit direct I/O.
	minPiece = 64 << 10
	maxPiece = 1 << 20
)

// Position is a byte of the job's input.
type Position struct {
	File   int
	Offset int64
}

func (p Position) before(q Position) bool {
	return p.File < q.File || p.File == q.File && p.Offset < q.Offset
}

// Reader is used by one goroutine. An attempt may abandon that goroutine, so the buffers are on the Go heap, and the
// files close when the context ends.
type Reader struct {
	ctx       context.Context
	fs        disk.FS
	files     []input.File
	meter     *meter.Meter
	pieceSize int64
	// The covered range goes from start to end. Reads have been started up to next.
	start, next, end Position

	open    map[int]*openFile
	pieces  []*piece // in input order
	buffers [][]byte // not in use
}

// piece is a read that may be under way.
type piece struct {
	Position
	data  []byte
	done  chan struct{}
	err   error
	slept meter.Timer
}

// New returns a reader whose buffers together take about the given memory.
func New(ctx context.Context, fs disk.FS, files []input.File, m *meter.Meter, memory int64) *Reader {
	pieceSize := min(max(memory/piecesAhead/minPiece, 1)*minPiece, maxPiece)
	return &Reader{ctx: ctx, fs: fs, files: files, meter: m, pieceSize: pieceSize}
}

// Cover sets the range of the input to read ahead. No file may be open.
func (r *Reader) Cover(start, end Position) {
	r.start = Position{start.File, disk.AlignDown(start.Offset)}
	r.next = r.start
	r.end = Position{end.File, disk.AlignUp(end.Offset)}
	r.open = map[int]*openFile{}
}

// ReadAt fills p. Reads that go back, or beyond what is covered, go straight to the file.
func (r *Reader) ReadAt(p []byte, at Position) error {
	for len(p) > 0 {
		if err := r.skipTo(at); err != nil {
			return err
		}
		r.askAhead()
		if len(r.pieces) == 0 || at.before(r.pieces[0].Position) {
			return r.file(at.File).read(p, at.Offset, &r.meter.ReadWait)
		}
		first := r.pieces[0]
		if err := r.await(first); err != nil {
			return err
		}
		if first.err != nil {
			return first.err
		}
		n := copy(p, first.data[at.Offset-first.Offset:])
		p = p[n:]
		at.Offset += int64(n)
	}
	return nil
}

// skipTo recycles the pieces that end before a position.
func (r *Reader) skipTo(at Position) error {
	for len(r.pieces) > 0 {
		first := r.pieces[0]
		if at.before(Position{first.File, first.Offset + int64(len(first.data))}) {
			break
		}
		if err := r.await(first); err != nil {
			return err
		}
		r.pieces = r.pieces[1:]
		r.buffers = append(r.buffers, first.data)
	}
	if r.next.before(at) {
		r.next = Position{at.File, disk.AlignDown(at.Offset)}
	}
	return context.Cause(r.ctx)
}

func (r *Reader) askAhead() {
	for len(r.pieces) < piecesAhead && r.next.before(r.end) {
		size := min(r.pieceSize, r.files[r.next.File].Size-r.next.Offset)
		if r.next.File == r.end.File {
			size = min(size, r.end.Offset-r.next.Offset)
		}
		if size <= 0 {
			r.next = Position{File: r.next.File + 1}
			continue
		}
		p := &piece{Position: r.next, data: r.buffer(size), done: make(chan struct{})}
		file := r.file(r.next.File)
		// An object's pieces all come from one request, so they must be read in order.
		var before *piece
		if last := len(r.pieces) - 1; last >= 0 && r.pieces[last].File == p.File && r.files[p.File].IsObject() {
			before = r.pieces[last]
		}
		go func() {
			defer close(p.done)
			if before != nil {
				<-before.done
			}
			p.err = file.read(p.data, p.Offset, &p.slept)
		}()
		r.pieces = append(r.pieces, p)
		r.next.Offset += size
	}
}

func (r *Reader) buffer(size int64) []byte {
	var b []byte
	if last := len(r.buffers) - 1; last >= 0 {
		b = r.buffers[last]
		r.buffers = r.buffers[:last]
	}
	if int64(cap(b)) < size {
		b = make([]byte, max(size, minPiece))
	}
	return b[:size]
}

// await waits for a piece. It counts as a wait for the disk only the time that the read slept, and not the time that
// the read waited for a core.
func (r *Reader) await(p *piece) error {
	select {
	case <-p.done:
		return nil
	default:
	}
	start := time.Now()
	select {
	case <-p.done:
		r.meter.ReadWait.Add(min(time.Since(start), time.Duration(p.slept.Seconds()*float64(time.Second))))
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

// Leave closes a file that will not be read again.
func (r *Reader) Leave(file int) error {
	if err := r.skipTo(Position{File: file + 1}); err != nil {
		return err
	}
	f := r.open[file]
	delete(r.open, file)
	if f == nil || !f.keepOpen() {
		return nil
	}
	return f.close()
}

// openFile is opened by its first read.
type openFile struct {
	open     func() (input.Reader, error)
	keepOpen func() bool  // cancels the close at the context's end, and reports whether it was in time
	reading  sync.RWMutex // closing waits for reads
}

func (r *Reader) file(index int) *openFile {
	if r.open[index] == nil {
		in := r.files[index]
		ahead := input.Access{End: r.files[index].Size}
		if index == r.start.File {
			ahead.Start = r.start.Offset
		}
		if index == r.end.File {
			ahead.End = r.end.Offset
		}
		f := &openFile{open: sync.OnceValues(func() (input.Reader, error) {
			return in.Open(r.fs.Until(r.ctx), ahead)
		})}
		f.keepOpen = context.AfterFunc(r.ctx, func() { _ = f.close() }) // the attempt has failed already
		r.open[index] = f
	}
	return r.open[index]
}

func (f *openFile) read(p []byte, offset int64, slept *meter.Timer) error {
	f.reading.RLock()
	defer f.reading.RUnlock()
	return slept.Time(1, func() error {
		file, err := f.open()
		if err != nil {
			return err
		}
		return file.ReadAt(p, offset)
	})
}

func (f *openFile) close() error {
	f.reading.Lock()
	defer f.reading.Unlock()
	file, err := f.open()
	if err != nil {
		return err
	}
	return file.Close()
}
