package mrjob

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
	minPiece, maxPiece = 64 << 10, 1 << 20
)

// position is a byte of the job's input.
type position struct {
	file   int
	offset int64
}

func (p position) before(q position) bool {
	return p.file < q.file || p.file == q.file && p.offset < q.offset
}

// readAhead reads a map task's input, across the ends of files, while the task maps what came before. One goroutine
// uses it. That may be left behind, so buffers are on the Go heap, and files close when the context ends.
type readAhead struct {
	ctx       context.Context
	fs        disk.FS
	files     []input.File
	meter     *meter.Meter
	pieceSize int64
	// What is covered runs from start to end, and has been asked for up to next.
	start, next, end position

	open    map[int]*openFile
	pieces  []*piece // in input order
	buffers [][]byte // not in use
}

// piece is a read that may be under way.
type piece struct {
	position
	data  []byte
	done  chan struct{}
	err   error
	slept meter.Timer
}

// cover sets the input to read ahead: from the byte before first, to a little past last, where its last line ends.
func (r *readAhead) cover(first, last split) {
	r.next = position{first.file, disk.AlignDown(max(first.start-1, 0))}
	r.end = position{last.file, disk.AlignUp(last.end) + readSize}
	r.start, r.open = r.next, map[int]*openFile{}
}

// read fills p. Reads that go back, or beyond what is covered, go straight to the file.
func (r *readAhead) read(p []byte, at position) error {
	for len(p) > 0 {
		if err := r.skipTo(at); err != nil {
			return err
		}
		r.askAhead()
		if len(r.pieces) == 0 || at.before(r.pieces[0].position) {
			return r.file(at.file).read(p, at.offset, r.meter, &r.meter.ReadWait)
		}
		first := r.pieces[0]
		if err := r.await(first); err != nil {
			return err
		}
		if first.err != nil {
			return first.err
		}
		n := copy(p, first.data[at.offset-first.offset:])
		p, at.offset = p[n:], at.offset+int64(n)
	}
	return nil
}

// skipTo gives up the pieces that end before a position.
func (r *readAhead) skipTo(at position) error {
	for len(r.pieces) > 0 {
		first := r.pieces[0]
		if at.before(position{first.file, first.offset + int64(len(first.data))}) {
			break
		}
		if err := r.await(first); err != nil {
			return err
		}
		r.pieces, r.buffers = r.pieces[1:], append(r.buffers, first.data)
	}
	if r.next.before(at) {
		r.next = position{at.file, disk.AlignDown(at.offset)}
	}
	return context.Cause(r.ctx)
}

func (r *readAhead) askAhead() {
	for len(r.pieces) < piecesAhead && r.next.before(r.end) {
		size := min(r.pieceSize, r.files[r.next.file].Size-r.next.offset)
		if r.next.file == r.end.file {
			size = min(size, r.end.offset-r.next.offset)
		}
		if size <= 0 {
			r.next = position{file: r.next.file + 1}
			continue
		}
		p, file := &piece{position: r.next, data: r.buffer(size), done: make(chan struct{})}, r.file(r.next.file)
		// An object's pieces come by one request, and so one after another.
		var before *piece
		if last := len(r.pieces) - 1; last >= 0 && r.pieces[last].file == p.file && r.files[p.file].IsObject() {
			before = r.pieces[last]
		}
		go func() {
			defer close(p.done)
			if before != nil {
				<-before.done
			}
			p.err = file.read(p.data, p.offset, r.meter, &p.slept)
		}()
		r.pieces = append(r.pieces, p)
		r.next.offset += size
	}
}

func (r *readAhead) buffer(size int64) []byte {
	var b []byte
	if last := len(r.buffers) - 1; last >= 0 {
		b, r.buffers = r.buffers[last], r.buffers[:last]
	}
	if int64(cap(b)) < size {
		b = make([]byte, max(size, minPiece))
	}
	return b[:size]
}

// await counts as a wait for the disk only the time that the read slept, and not its wait for a core.
func (r *readAhead) await(p *piece) error {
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

// leave closes a file that will not be read again.
func (r *readAhead) leave(file int) error {
	if err := r.skipTo(position{file: file + 1}); err != nil {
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
	keepOpen func() bool  // stops the context's end from closing it
	reading  sync.RWMutex // closing waits for reads
}

func (r *readAhead) file(index int) *openFile {
	if r.open[index] == nil {
		in, ahead := r.files[index], input.Access{End: r.files[index].Size}
		if index == r.start.file {
			ahead.Start = r.start.offset
		}
		if index == r.end.file {
			ahead.End = r.end.offset
		}
		f := &openFile{open: sync.OnceValues(func() (input.Reader,
			error) {
			return in.Open(r.fs.Until(r.ctx), ahead)
		})}
		f.keepOpen = context.AfterFunc(r.ctx, func() { _ = f.close() }) // the attempt has failed already
		r.open[index] = f
	}
	return r.open[index]
}

func (f *openFile) read(p []byte, offset int64, m *meter.Meter, slept *meter.Timer) error {
	f.reading.RLock()
	defer f.reading.RUnlock()
	return slept.Time(1, func() error {
		file, err := f.open()
		if err != nil {
			return err
		}
		m.ReadBytes.Add(int64(len(p)))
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
