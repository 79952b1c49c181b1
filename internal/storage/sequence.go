package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sort"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// loadStep is how much one call reads or maps.
	loadStep = 4 << 20
	// Reads in flight keep a device busy, and each takes a descriptor or two.
	minReaders, maxReaders = 4, 16
)

// Sequence is a list of files read as their concatenation.
type Sequence struct {
	fs    FS
	files []Input
	ends  []int64
}

// NewSequence returns the concatenation of files.
func NewSequence(fs FS, files []Input) *Sequence {
	s := &Sequence{fs: fs, files: files, ends: make([]int64, len(files))}
	var end int64
	for i, f := range files {
		end += f.Size
		s.ends[i] = end
	}
	return s
}

// Extent is a range of one file.
type Extent struct {
	File           Input
	Offset, Length int64
}

// Extents returns the parts of files that make up a range of the sequence.
func (s *Sequence) Extents(offset, length int64) ([]Extent, error) {
	var extents []Extent
	for i := sort.Search(len(s.ends), func(i int) bool { return s.ends[i] > offset }); length > 0; i++ {
		if i == len(s.files) || offset < 0 {
			return nil, fmt.Errorf("offset %d is outside the input", offset)
		}
		if n := min(length, s.ends[i]-offset); n > 0 {
			extents = append(extents, Extent{s.files[i], offset - (s.ends[i] - s.files[i].Size), n})
			offset, length = offset+n, length-n
		}
	}
	return extents, nil
}

// FileAt returns the whole file that has a byte of the sequence, and where it starts.
func (s *Sequence) FileAt(offset int64) (file Extent, start int64, err error) {
	extents, err := s.Extents(offset, 1)
	if err != nil {
		return file, 0, err
	}
	return Extent{File: extents[0].File, Length: extents[0].File.Size}, offset - extents[0].Offset, nil
}

// Use opens the extent's file for the time of one call. A change of the file explains any failure.
func (e Extent) Use(fs FS, use func(*File) error) error { return e.File.Use(fs, use) }

// LoadedRange is a range of a sequence, in memory.
type LoadedRange struct {
	Bytes   []byte
	memory  []byte
	extents []Extent
}

// Load brings a range into memory. A range of one file is mapped, so it must be touched only under
// mem.Guard; small files, and cold ones, are read into an arena.
func (s *Sequence) Load(ctx context.Context, offset, length int64, threads int, m *meter.Meter) (*LoadedRange, error) {
	extents, err := s.Extents(offset, length)
	if err != nil || len(extents) == 0 {
		return &LoadedRange{}, err
	}
	c := &LoadedRange{extents: extents}
	// The arena lines up with the first file's pages as a mapping does, which direct I/O needs.
	lead := extents[0].Offset % int64(os.Getpagesize())
	if len(extents) == 1 && !s.fs.Cold {
		err = c.mapFile(ctx, s.fs, lead, threads, m)
	} else if c.memory, err = mem.Alloc(int(lead + length)); err == nil {
		err = c.read(ctx, s.fs, lead, min(max(threads, minReaders), maxReaders), m)
	}
	if err != nil {
		return nil, cmp.Or(err, c.Close())
	}
	c.Bytes = c.memory[lead:]
	m.ReadBytes.Add(length)
	return c, nil
}

func (c *LoadedRange) mapFile(ctx context.Context, fs FS, lead int64, threads int, m *meter.Meter) error {
	e := c.extents[0]
	err := e.Use(fs, func(f *File) (err error) {
		c.memory, err = f.Map(e.Offset-lead, int(lead+e.Length))
		return err
	})
	if err != nil {
		return err
	}
	// Each thread takes one stretch, so that the kernel sees sequential reads if it must go to the disk.
	steps := (len(c.memory) + loadStep - 1) / loadStep
	return parallel.Each(ctx, threads, threads, func(_, part int) error {
		lo, hi := parallel.Share(steps, threads, part)
		return m.ReadWait.Time(threads, func() error {
			for step := lo; step < hi && ctx.Err() == nil; step++ {
				Populate(c.memory[step*loadStep : min((step+1)*loadStep, len(c.memory))])
			}
			return context.Cause(ctx)
		})
	})
}

func (c *LoadedRange) read(ctx context.Context, fs FS, lead int64, readers int, m *meter.Meter) error {
	var steps []Extent
	var places []int64
	at := lead
	for _, e := range c.extents {
		for end := e.Offset + e.Length; e.Offset < end; e.Offset += e.Length {
			e.Length = min(end-e.Offset, loadStep-e.Offset%loadStep)
			steps, places = append(steps, e), append(places, at)
			at += e.Length
		}
	}
	return parallel.Each(ctx, readers, len(steps), func(_, i int) error {
		e := steps[i]
		return e.Use(fs, func(f *File) error {
			return m.ReadWait.Time(readers, func() error { return f.ReadAt(c.memory[places[i]:][:e.Length], e.Offset) })
		})
	})
}

// Verify is called with the outcome of using the chunk's bytes. It returns an error that names the
// file if one has changed under them or could not be read, and otherwise that outcome.
func (c *LoadedRange) Verify(outcome error) error {
	for _, e := range c.extents {
		if err := e.File.Verify(); err != nil {
			return err
		}
	}
	if errors.Is(outcome, mem.ErrFault) {
		return unreadable(c.extents[0].File.Path, outcome)
	}
	return outcome
}

// Close frees the chunk's memory.
func (c *LoadedRange) Close() error { return mem.Free(c.memory) }
