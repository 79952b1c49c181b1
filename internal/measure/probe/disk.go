package probe

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
)

const (
	// lanesPerDir is how many requests each disk has in flight, if memory allows.
	lanesPerDir = 4
	// maxLaneBytes bounds a file. A lane that gets to the end of one starts again at its beginning.
	maxLaneBytes = 256 << 20
	// cachedPiece is small enough to stay in the L2 cache between its read and its write.
	cachedPiece = 256 << 10
	// cachedSource is the size of the files that a host's cache copies read.
	cachedSource = 16 << 20
)

// openFiles remembers what a step has opened, to close it all.
type openFiles struct {
	fs   disk.FS
	open []*disk.File
}

func (f *openFiles) keep(file *disk.File, err error) (*disk.File, error) {
	if err == nil {
		f.open = append(f.open, file)
	}
	return file, err
}

func (f *openFiles) close() (err error) {
	for _, file := range f.open {
		err = errors.Join(err, file.Close())
	}
	return err
}

// diskLane reads one file, writes another, or copies the first to the second.
type diskLane struct {
	from, to         *disk.File
	fromSize, toSize int64
	buffer           []byte
	// writesFirst keeps the lanes that copy from all reading at once, and then all writing.
	writesFirst bool
	// These are known once the lane has run.
	moved int64
	ended time.Time
}

// disks measures all the devices at once, past the page cache. An empty name means no reading, or no writing.
func (m machine) disks(ctx context.Context, duration time.Duration, from, to string) (result measurement, err error) {
	perDir := max(min(lanesPerDir, int(m.Work()*3/4/pieceSize)/len(m.dirs)), 1)
	lanes := make([]diskLane, perDir*len(m.dirs))
	buffers, err := mem.Alloc(len(lanes) * pieceSize)
	if err != nil {
		return result, err
	}
	opened := &openFiles{fs: disk.FS{Cold: true, Disks: m.watch}}
	defer func() { err = errors.Join(err, opened.close(), mem.Free(buffers)) }()
	fillRandom(buffers)
	for i := range lanes {
		lane, stem := &lanes[i], filepath.Join(m.dirs[i/perDir], fmt.Sprintf("lane-%d-", i%perDir))
		lane.buffer = buffers[i*pieceSize:][:pieceSize]
		lane.writesFirst = to != "" && i%2 == 1
		if from != "" {
			err = lane.openSource(opened, stem+from)
		}
		if to != "" && err == nil {
			err = lane.createTarget(opened, stem+to, m.room/2/lanesPerDir)
		}
		if err != nil {
			return result, err
		}
	}
	before, start := meter.Process(), time.Now()
	bytes, _, err := runLanes(ctx, duration, len(lanes), func(i int, p *pace) error { return lanes[i].run(p) })
	after := meter.Process()
	counted := after.DiskReadBytes - before.DiskReadBytes + after.DiskWriteBytes - before.DiskWriteBytes
	result.NoDevice = counted < bytes
	for i, dir := range m.dirs {
		rate := rateOf(lanes[i*perDir:][:perDir], start)
		result.Rate += rate
		result.Disks = append(result.Disks, diskRate{Dir: dir, Rate: rate})
	}
	// What was reserved and never written would read as zeros, without touching the disk.
	for _, lane := range lanes {
		if lane.to != nil {
			err = errors.Join(err, lane.to.OS.Truncate(lane.toSize))
		}
	}
	return result, err
}

// rateOf returns the bytes per second of one disk's lanes, until the last of them ended.
func rateOf(lanes []diskLane, start time.Time) float64 {
	var moved int64
	var took time.Duration
	for _, lane := range lanes {
		moved += lane.moved
		took = max(took, lane.ended.Sub(start))
	}
	return float64(moved) / max(took, time.Microsecond).Seconds()
}

func (l *diskLane) openSource(opened *openFiles, path string) (err error) {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	l.fromSize = max(info.Size(), pieceSize)
	l.from, err = opened.keep(opened.fs.Open(path))
	return err
}

func (l *diskLane) createTarget(opened *openFiles, path string, room int64) (err error) {
	l.toSize = max(min(room, maxLaneBytes)/pieceSize, 1) * pieceSize
	// An earlier round may have left the file.
	if err := opened.fs.Remove(path); err != nil {
		return err
	}
	if l.to, err = opened.keep(opened.fs.Create(path)); err != nil {
		return err
	}
	if volume, err := disk.VolumeOf(path); err != nil || volume.InMemory() {
		return err // in memory, reserving a file would fill it
	}
	return l.to.Reserve(0, l.toSize)
}

func (l *diskLane) run(p *pace) error {
	defer func() { l.ended = time.Now() }()
	var at int64
	for going := true; going; at += pieceSize {
		if l.from != nil && (at > 0 || !l.writesFirst) {
			if err := l.from.ReadAt(l.buffer, at%l.fromSize); err != nil {
				return err
			}
			going = p.moved(pieceSize)
			l.moved += pieceSize
		}
		if l.to != nil {
			if err := l.to.WriteAt(l.buffer, at%l.toSize); err != nil {
				return err
			}
			going = p.moved(pieceSize)
			l.moved += pieceSize
		}
	}
	if l.to == nil {
		return nil
	}
	l.toSize = min(l.toSize, at)
	return l.to.Sync()
}

// cacheCopy copies a cached file to new ones, and removes them before they are written back.
func (m machine) cacheCopy(ctx context.Context, duration time.Duration) (rate float64, err error) {
	dir, err := os.MkdirTemp(m.dirs[0], "cache")
	if err != nil {
		return 0, err
	}
	opened := &openFiles{}
	defer func() { err = errors.Join(err, opened.close(), os.RemoveAll(dir)) }()
	// Too many dirty pages would make the kernel wait for the disk.
	room := min(m.room, m.Memory/4)
	data, err := mem.Alloc(int(max(min(cachedSource/int64(m.neighbours), room/2)/cachedPiece, 1) * cachedPiece))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, mem.Free(data)) }()
	fillRandom(data)
	if err := os.WriteFile(filepath.Join(dir, "source"), data, 0o666); err != nil {
		return 0, err
	}
	source, err := opened.keep(opened.fs.Open(filepath.Join(dir, "source")))
	targets := make([]*disk.File, m.Threads)
	for i := 0; i < len(targets) && err == nil; i++ {
		targets[i], err = opened.keep(opened.fs.Create(filepath.Join(dir, fmt.Sprint(i))))
	}
	if err != nil {
		return 0, err
	}
	sourceSize := int64(len(data))
	_, rate, err = runLanes(ctx, duration, m.Threads, func(lane int, p *pace) error {
		buffer := make([]byte, cachedPiece)
		for at := int64(0); ; at += cachedPiece {
			if err := source.ReadAt(buffer, at%sourceSize); err != nil {
				return err
			}
			if err := targets[lane].WriteAt(buffer, at); err != nil {
				return err
			}
			if going := p.moved(cachedPiece); !going || p.bytes.Load() >= room-sourceSize {
				return nil
			}
		}
	})
	return rate, err
}
