package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// hugePage is how much of a mapping Fill fills at a time. Fill keeps at most two such pages resident.
const hugePage = mem.HugePage

// Mapping is a new file, mapped for writing. Threads that write to one file wait for its lock, and those that
// fill a mapping do not.
type Mapping struct {
	file  *File
	bytes []byte
}

// MapForWriting maps a file whose blocks are reserved. It returns nil where a Writer does better: a mapping
// pays only if a fault brings a whole huge page.
func (f *File) MapForWriting(size int64) (*Mapping, error) {
	volume, err := VolumeOf(f.OS.Name())
	// Elsewhere a reserved block may still find the disk full, which a mapping cannot report.
	if err != nil || volume.Kind != "ext4" && volume.Kind != "xfs" || f.fs.Cold || size < 2*hugePage {
		return nil, err
	}
	m, err := f.mapWhole(size)
	if errors.Is(err, unix.ENOMEM) { // the address space is limited
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	const fewFaults = 16
	if faultsToFill(m.bytes[:hugePage]) >= fewFaults {
		return nil, m.Close()
	}
	return m, nil
}

func (f *File) mapWhole(size int64) (*Mapping, error) {
	m := &Mapping{file: f}
	err := f.do("map", func() (err error) {
		m.bytes, err = unix.Mmap(int(f.OS.Fd()), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		return err
	})
	mem.PreferHugePages(m.bytes)
	return m, err
}

// Close unmaps the file. A nil mapping has nothing to close.
func (m *Mapping) Close() error {
	if m == nil {
		return nil
	}
	return mem.Free(m.bytes)
}

// Fill has r read straight into size bytes of the file, with no copy. It returns how many bytes r gave, which is more
// than size if r has too many. Calls may run concurrently.
func (m *Mapping) Fill(ctx context.Context, options WriterOptions, r io.Reader, size int64) (int64, error) {
	start, end := int(options.Offset), int(options.Offset+size)
	w := mappedWriter{
		WriterOptions: options, file: m.file, mapped: m.bytes[:end],
		released: start &^ (hugePage - 1), at: start, ready: start,
		behind: writeBehind{file: m.file, first: options.Offset, sent: options.Offset},
	}
	err := parallel.Guard(func() error { return w.fill(ctx, r) })
	// Another writer that shares the last page faults it in again.
	if err := errors.Join(err, w.release(min((end+hugePage-1)&^(hugePage-1), len(m.bytes)))); err != nil {
		return 0, err
	}
	extra, err := r.Read(make([]byte, max(options.Unit, 1)))
	if err == io.EOF { //nolint:errorlint // A failure that wraps io.EOF is no end.
		err = nil
	}
	return int64(w.at - start + extra), err
}

// mappedWriter fills the end of a mapping.
type mappedWriter struct {
	WriterOptions
	file   *File
	behind writeBehind
	mapped []byte
	// The writer has released the pages up to released, has filled them up to at, and has faulted them in up to ready.
	released, at, ready int
}

// release takes pages out of this process's resident memory. Their bytes stay in the file's cache.
func (m *mappedWriter) release(to int) error {
	from := m.released
	if from == to {
		return nil
	}
	m.released = to
	if err := unix.Madvise(m.mapped[from:to], unix.MADV_DONTNEED); err != nil {
		return &fs.PathError{Op: "unmap", Path: m.file.path, Err: err}
	}
	return nil
}

func (m *mappedWriter) fill(ctx context.Context, r io.Reader) error {
	for m.at < len(m.mapped) {
		if err := errors.Join(context.Cause(ctx), m.Meter.WriteWait.TimeSleep(1, m.moveOn)); err != nil {
			return err
		}
		n, err := r.Read(m.mapped[m.at:m.ready])
		m.Digester.add(m.mapped[m.at : m.at+n])
		m.at += n
		m.Meter.Done.Add(int64(n))
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// moveOn lets go of the pages that are full, and faults the next one in, so that a fault is blamed on the output.
func (m *mappedWriter) moveOn() error {
	if full := m.at &^ (hugePage - 1); full > m.released {
		if err := m.release(full); err != nil {
			return err
		}
		if m.Behind {
			if err := m.behind.reach(int64(full)); err != nil {
				return err
			}
		}
	}
	for m.ready < min(m.at+max(m.Unit, 1), len(m.mapped)) {
		next := min(m.ready&^(hugePage-1)+hugePage, len(m.mapped))
		pages := m.mapped[m.ready&^(os.Getpagesize()-1) : next]
		err := m.file.writing("write", next-m.ready, func() error { return populateForWriting(pages) })
		if err != nil {
			return err
		}
		m.ready = next
	}
	return nil
}
