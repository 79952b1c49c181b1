package input

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// loadStep is how much one call reads or maps. A small chunk is read in readSteps calls, of minRead or
	// more, since a read for a peer waits behind all of the chunk's reads that are in the device's queue.
	loadStep  = 2 << 20
	minRead   = 128 << 10
	readSteps = 32
	// A store charges for each request, so they are large.
	minObjectRead = 8 << 20
	maxObjectRead = 32 << 20
	objectSteps   = 4
)

// Chunk is a range of a sequence, in memory.
type Chunk struct {
	Bytes   []byte
	memory  []byte
	pool    *mem.Pool
	mapped  bool
	touched unix.Timespec // the mapped file's ctime
	device  disk.Device   // and its device
	extents []extent
}

// Load brings a range into memory, from all its devices at once. A range of one file is mapped where
// that can be done, so it must be touched only under parallel.Guard. Small files, and cold ones, are read.
func (s *Sequence) Load(ctx context.Context, offset, length int64, threads int, m *meter.Meter) (*Chunk, error) {
	extents, err := s.extents(offset, length)
	if err != nil || len(extents) == 0 {
		return &Chunk{}, err
	}
	c := &Chunk{extents: extents, pool: s.fs.Buffers}
	// Memory lines up with the first file's pages as a mapping does, which direct I/O needs.
	lead := extents[0].offset % int64(os.Getpagesize())
	if len(extents) == 1 && !s.fs.Cold {
		err = c.mapFile(s.fs, lead)
	}
	if c.mapped = c.memory != nil; c.mapped {
		err = errors.Join(err, c.pool.Reserve(len(c.memory)))
	}
	switch {
	case err != nil:
	case c.mapped:
		err = c.Verify(c.populate(ctx, s.fs.Disks, threads, m))
	default:
		if c.memory, err = c.pool.Get(int(lead + length)); err == nil {
			err = c.read(ctx, s, lead, threads, m)
		}
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.Bytes = c.memory[lead:]
	return c, nil
}

// mapFile leaves the chunk without memory if its input cannot be mapped, as in a store or on many FUSE mounts.
func (c *Chunk) mapFile(fs disk.FS, lead int64) error {
	e := c.extents[0]
	return e.file.Use(fs, Access{}, func(r Reader) (err error) {
		f, isFile := r.(*disk.File)
		if !isFile {
			return nil
		}
		var stat unix.Stat_t
		if err := unix.Fstat(int(f.OS.Fd()), &stat); err != nil {
			return unreadable(e.file.Path, err)
		}
		c.touched = stat.Ctim
		c.device = f.Device()
		c.memory, err = f.Map(e.offset-lead, int(lead+e.length))
		if errors.Is(err, unix.ENODEV) {
			return nil
		}
		return disk.Optional(err)
	})
}

// populate gives each thread one stretch, so that the kernel sees sequential reads if it must go to the disk.
func (c *Chunk) populate(ctx context.Context, disks *disk.Disks, threads int, m *meter.Meter) error {
	steps := slices.Collect(slices.Chunk(c.memory, loadStep))
	return parallel.Each(ctx, threads, threads, func(_, part int) error {
		lo, hi := parallel.Share(len(steps), threads, part)
		return m.ReadWait.TimeSleep(threads, func() error {
			var err error
			for step := lo; step < hi && err == nil; step++ {
				err = disks.ReadMapped(c.extents[0].file.Path, c.device, steps[step])
				if err == nil {
					err = context.Cause(ctx)
				}
			}
			return err
		})
	})
}

// Verify is called with the outcome of using the chunk's bytes. It returns an error that names the
// file if one has changed under them or could not be read, and otherwise that outcome.
func (c *Chunk) Verify(outcome error) error {
	for _, e := range c.extents {
		if err := e.file.Verify(); err != nil {
			return err
		}
	}
	if errors.Is(outcome, parallel.ErrFault) {
		return unreadable(c.extents[0].file.Path, outcome)
	}
	return outcome
}

// Recheck verifies a chunk again, which only a mapped chunk needs. It also fails if the file's metadata has changed in
// any way, since setting the modification time back would hide a write.
func (c *Chunk) Recheck(outcome error) error {
	if !c.mapped {
		return outcome
	}
	var stat unix.Stat_t
	path := c.extents[0].file.Path
	if err := unix.Stat(path, &stat); outcome == nil && err == nil && stat.Ctim == c.touched {
		return nil
	}
	if err := c.Verify(outcome); err != nil {
		return err
	}
	return fmt.Errorf("input %s may have changed since it was sorted", path)
}

// Name says which input the chunk comes from.
func (c *Chunk) Name() string {
	if len(c.extents) > 1 {
		return c.extents[0].file.Path + " or one of the files after it"
	}
	return c.extents[0].file.Path
}

// Close frees the chunk's memory.
func (c *Chunk) Close() error {
	if !c.mapped {
		return c.pool.Put(c.memory)
	}
	defer c.pool.Release(len(c.memory))
	return mem.Free(c.memory)
}
