package input

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

// reads ends the reads of a file at multiples of their size, which suits direct I/O.
func (fileSource) reads(depth func() int, cold bool, chunk, threads int) readPlan {
	size := int64(min(max(disk.AlignDown(chunk/readSteps), minRead), loadStep))
	plan := readPlan{depth, func(offset, end int64) int64 { return min(end-offset, size-offset%size) }}
	if !cold { // copying from the page cache takes cores
		plan.readers = func() int { return max(depth(), min(threads, disk.MaxDepth)) }
	}
	return plan
}

// readStep is one read of a chunk.
type readStep struct {
	from   *sharedReader
	offset int64
	into   []byte
}

// read gives each device its own readers.
func (c *Chunk) read(ctx context.Context, s *Sequence, lead int64, threads int, m *meter.Meter) error {
	type queue struct {
		readPlan
		files []*sharedReader
		steps []readStep
	}
	byDevice := map[disk.Device]*queue{}
	free := c.memory[lead:]
	chunk := len(free)
	for _, e := range c.extents {
		q := byDevice[e.file.Device]
		if q == nil {
			depth := func() int { return s.depth(e.file.Device) }
			q = &queue{readPlan: sourceOf(e.file.Path).reads(depth, s.fs.Cold, chunk, threads)}
			byDevice[e.file.Device] = q
		}
		from := &sharedReader{sequence: s, file: e.file}
		q.files = append(q.files, from)
		for end := e.offset + e.length; e.offset < end; e.offset += e.length {
			e.length = q.next(e.offset, end)
			q.steps = append(q.steps, readStep{from, e.offset, free[:e.length]})
			from.reads++
			free = free[e.length:]
		}
	}
	queues := slices.Collect(maps.Values(byDevice))
	fs := s.fs.Until(ctx)
	return parallel.Each(ctx, disk.MaxDevices, len(queues), func(_, device int) error {
		q := queues[device]
		readers := q.readers
		if most := disk.OpenFiles(); len(q.files) > most {
			readers = func() int { return min(q.readers(), most) }
		}
		err := parallel.EachWidening(ctx, readers, len(q.steps), func(_, i int) error {
			step := q.steps[i]
			atOnce := min(readers(), len(q.steps)) * min(len(queues), disk.MaxDevices)
			return fs.Timed(&m.ReadWait, atOnce, func() error { return step.from.readAt(fs, step.into, step.offset) })
		})
		for _, f := range q.files {
			err = errors.Join(err, f.close())
		}
		return err
	})
}

// FillsDevice reports whether a chunk has enough reads to keep its device's queue full. If not, the next chunk should
// be read beside it. So should a chunk of objects, since a store's long round trips would leave the link idle between
// two.
func (s *Sequence) FillsDevice(offset, length int64) bool {
	f := &s.files[s.fileAt(offset)]
	return !f.IsObject() && max(readSteps, length/loadStep) >= int64(s.depth(f.Device))
}

// depth returns how many reads a device of the listing should have under way.
func (s *Sequence) depth(listed disk.Device) int {
	if here, known := s.devices.Load(listed); known {
		listed = here.(disk.Device)
	}
	return s.fs.Disks.Depth(listed, disk.Reads)
}

// sharedReader keeps an input open from the first to the last of a known number of concurrent reads.
type sharedReader struct {
	sequence *Sequence
	file     *File

	mu    sync.Mutex
	reads int // that have yet to end
	open  Reader
}

func (r *sharedReader) readAt(fs disk.FS, p []byte, offset int64) (err error) {
	r.mu.Lock()
	open := r.open
	if open == nil {
		if open, err = r.file.Open(fs, Access{}); err == nil {
			r.open = open
		}
		if f, isFile := r.open.(*disk.File); isFile {
			r.sequence.devices.Store(r.file.Device, f.Device())
		}
	}
	r.mu.Unlock()
	if err == nil {
		err = open.ReadAt(p, offset)
	}
	r.mu.Lock()
	r.reads--
	last := r.reads == 0
	r.mu.Unlock()
	if err != nil || !last {
		return r.file.explain(err)
	}
	return r.close()
}

// close must not be called during a read.
func (r *sharedReader) close() error {
	open := r.open
	if open == nil {
		return nil
	}
	r.open = nil
	return open.Close()
}
