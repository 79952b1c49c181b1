package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/mem"
)

// hugePage is how much of a mapping FillMapped fills at a time. It holds two of them at most.
const hugePage = 2 << 20

// SuitsMappedWrites reports whether FillMapped beats a Writer on a new file whose blocks are reserved. Threads
// that write to one file wait for its lock, and those that fill a mapping do not, but that pays only if a fault
// brings a whole huge page. It is called before anything is written.
func (f *File) SuitsMappedWrites(size int64) (suits bool, err error) {
	volume, err := VolumeOf(f.OS.Name())
	// Elsewhere a reserved block may still find the disk full, which a mapping cannot report.
	if err != nil || volume.Kind != "ext4" && volume.Kind != "xfs" || f.fs.Cold || size < 2*hugePage {
		return false, err
	}
	mapped, err := f.mapForWriting(0, hugePage)
	if err != nil {
		return false, err
	}
	const fewFaults = 16
	return faultsToFill(mapped) < fewFaults, mem.Free(mapped)
}

func (f *File) mapForWriting(offset int64, length int) (mapped []byte, err error) {
	err = f.fs.do("map", f.path, func() (err error) {
		mapped, err = unix.Mmap(int(f.OS.Fd()), offset, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		return err
	})
	mem.PreferHugePages(mapped)
	return mapped, err
}

// FillMapped has r read straight into so many reserved bytes of the file, with no copy. It returns how
// many r had, as far as it takes to tell that they are too many.
func (f *File) FillMapped(ctx context.Context, options WriterOptions, r io.Reader, size int64) (int64, error) {
	base := options.Offset &^ (hugePage - 1)
	lead := int(options.Offset - base)
	at := lead
	if size > 0 {
		// Only whole huge pages are mapped as such.
		end := lead + int(size)
		mapped, err := f.mapForWriting(base, (end+hugePage-1)&^(hugePage-1))
		if err != nil {
			return 0, err
		}
		m := mappedWriter{WriterOptions: options, file: f, mapped: mapped[:end], base: base, at: lead, ready: lead}
		m.behind = writeBehind{file: f, first: options.Offset, sent: options.Offset}
		err = mem.Guard(func() error { return m.fill(ctx, r) })
		if err := errors.Join(err, mem.Free(mapped)); err != nil {
			return 0, err
		}
		at = m.at
	}
	extra, err := r.Read(make([]byte, max(options.Unit, 1)))
	if err == io.EOF {
		err = nil
	}
	return int64(at - lead + extra), err
}

// mappedWriter fills a mapping that starts at a huge page of the file.
type mappedWriter struct {
	WriterOptions
	file   *File
	behind writeBehind
	mapped []byte
	base   int64
	// The mapping is unmapped up to released, filled up to at, and has its pages up to ready.
	released, at, ready int
}

func (m *mappedWriter) fill(ctx context.Context, r io.Reader) error {
	for m.at < len(m.mapped) {
		if err := errors.Join(context.Cause(ctx), m.Meter.WriteWait.Time(1, m.moveOn)); err != nil {
			return err
		}
		n, err := r.Read(m.mapped[m.at:m.ready])
		m.at += n
		m.Meter.WriteBytes.Add(int64(n))
		m.Meter.Done.Add(int64(n))
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// moveOn lets go of the pages that are full, and faults the next one in, so that a failure is known as the output's.
func (m *mappedWriter) moveOn() error {
	if full := m.at &^ (hugePage - 1); full > m.released {
		if err := unix.Madvise(m.mapped[m.released:full], unix.MADV_DONTNEED); err != nil {
			return &fs.PathError{Op: "unmap", Path: m.file.path, Err: err}
		}
		m.released = full
		if m.Behind {
			if err := m.behind.reach(m.base + int64(full)); err != nil {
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
