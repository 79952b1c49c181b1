package disk

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/disk/internal/aio"
)

// minSector is all the alignment that most devices need.
const minSector = 512

// smallReads lends memory with room for two aligned pages.
var smallReads = sync.Pool{New: func() any { return new([3 * Align]byte) }}

func misalignment(p []byte) int { return int(reflect.ValueOf(&p[0]).Pointer() % Align) }

// transfer moves the aligned middle of p by direct I/O if it can, and then its ends.
// Direct I/O is possible only if p's address and the offset are equal modulo Align.
func (f *File) transfer(direction Direction, p []byte, offset int64) error {
	head := int(AlignUp(offset) - offset)
	switch {
	case len(p) < Align:
		return f.transferSmall(direction, p, offset)
	case f.direct != nil && len(p) >= head+Align && misalignment(p[head:]) == 0:
		tail := head + AlignDown(len(p)-head)
		_, err := f.moveDirectly(direction, p[head:tail], offset+int64(head))
		if !errors.Is(err, unix.EINVAL) { // EINVAL says that this device wants another alignment
			return errors.Join(err,
				f.transferSmall(direction, p[:head], offset), f.transferSmall(direction, p[tail:], offset+int64(tail)))
		}
	}
	return f.transferCached(direction, p, offset)
}

func (f *File) transferCached(direction Direction, p []byte, offset int64) error {
	if _, err := direction.move(f.OS, p, offset); err != nil || !f.fs.Cold || len(p) < Align {
		return err
	}
	return f.Evict(offset, int64(len(p)))
}

// transferSmall moves less than a page's worth. A write must go through the cache. A read does not, so that it neither
// blocks a thread nor leaves a page there.
func (f *File) transferSmall(direction Direction, p []byte, offset int64) error {
	if direction == Writes || f.direct == nil || len(p) == 0 {
		return f.transferCached(direction, p, offset)
	}
	memory := smallReads.Get().(*[3 * Align]byte)
	defer smallReads.Put(memory)
	pages := memory[(Align-misalignment(memory[:]))%Align:]
	err := f.readSectors(pages, offset, len(p))
	copy(p, pages[offset%Align:])
	return err
}

// readSectors reads length bytes at offset into pages[offset%Align:], with the rest of the sectors that they lie in.
func (f *File) readSectors(pages []byte, offset int64, length int) error {
	lead := int(offset % Align)
	from := lead &^ (minSector - 1)
	to := (lead + length + minSector - 1) &^ (minSector - 1)
	if f.wholePages.Load() {
		from = 0
		to = AlignUp(to)
	}
	n, err := f.moveDirectly(Reads, pages[from:to], offset-int64(lead-from))
	switch {
	case from+n >= lead+length:
		return nil
	case errors.Is(err, unix.EINVAL):
		f.wholePages.Store(true)
		return f.transferCached(Reads, pages[lead:][:length], offset)
	}
	return err
}

func (f *File) moveDirectly(direction Direction, p []byte, offset int64) (int, error) {
	moved, err := f.queue.Move(f.direct, [...]aio.Op{Reads: aio.Read, Writes: aio.Write}[direction], p, offset)
	if err != nil {
		return moved, err
	}
	rest, err := direction.move(f.direct, p[moved:], offset+int64(moved))
	return moved + rest, err
}

// move reads or writes all of p with blocking calls.
func (d Direction) move(f *os.File, p []byte, offset int64) (int, error) {
	if d == Writes {
		return f.WriteAt(p, offset)
	}
	return f.ReadAt(p, offset)
}

// HoldsNoThreads reports whether reads and writes on all the named devices leave their threads free, and whether no
// call holds one now.
func (d FS) HoldsNoThreads() bool {
	s := d.Disks
	if s == nil || !d.Cold {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	blocks := func(device Device) bool { return s.devices[device].volume.queue() == nil }
	return len(s.open)+len(s.abandoned) == 0 && !slices.ContainsFunc(s.named, blocks)
}

// A queue must have room for reads and writes at their greatest depth.
const _ = uint(aio.Slots - 2*MaxDepth)

func (v Volume) queue() *aio.Queue { return aio.QueueOf(uint64(v.Device), v.Kind) }
