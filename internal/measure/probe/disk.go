package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// filesPerDir is how many files a disk's requests are spread over.
	filesPerDir = 4
	// maxFileBytes bounds a file. The requests that get to the end of one start again at its beginning.
	maxFileBytes = 256 << 20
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

// loadedFile is a file that is read or written over and over.
type loadedFile struct {
	*disk.File
	size      int64
	direction disk.Direction
}

// diskLoad is the requests to one disk, which go to its files in turn.
type diskLoad struct {
	files    []loadedFile
	requests atomic.Int64
	// The rate is that of the requests which ended between warmed and ended. A throttle, or a drive's cache, lets the
	// first ones through faster.
	warmed, ended time.Time
	mu            sync.Mutex
	warmRequests  int64
}

// noteEnd counts a request that has ended before the warm-up has. The rate starts at the last of these, and not at the
// first one after them, since a device may end many requests at once.
func (l *diskLoad) noteEnd(warm time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); !now.After(warm) {
		l.warmed = now
		l.warmRequests++
	}
}

// rate returns the bytes per second of a load that began at start.
func (l *diskLoad) rate(start time.Time) float64 {
	const fewRequests = 16
	requests := l.requests.Load()
	if !l.warmed.IsZero() && requests-l.warmRequests >= fewRequests {
		start = l.warmed
		requests -= l.warmRequests
	}
	return float64(requests*pieceSize) / max(l.ended.Sub(start), time.Microsecond).Seconds()
}

// errTimeIsUp ends a diskLoad's requests.
var errTimeIsUp = errors.New("the time is up")

// disks measures all the devices at once, past the page cache. An empty name means no reading, or no writing.
func (m machine) disks(ctx context.Context, duration time.Duration, from, to string) (measurement, error) {
	return m.disksOf(ctx, disk.FS{Cold: true, Disks: cmp.Or(m.watch, &disk.Disks{})}, duration, from, to)
}

func (m machine) disksOf(
	ctx context.Context, fs disk.FS, duration time.Duration, from, to string,
) (result measurement, err error) {
	// All writes come from the first piece. Each read has a piece of its own, which is touched only if it is used.
	lanes := max(min(2*disk.MaxDepth, int(m.Work()*3/4/pieceSize)/len(m.dirs)), 1)
	buffers, err := mem.Alloc((1 + lanes*len(m.dirs)) * pieceSize)
	if err != nil {
		return result, err
	}
	opened := &openFiles{fs: fs}
	defer func() { err = errors.Join(err, opened.close(), mem.Free(buffers)) }()
	fillRandom(buffers[:pieceSize])
	loads := make([]diskLoad, len(m.dirs))
	for i, dir := range m.dirs {
		if err := loads[i].open(opened, dir, from, to, m.room/2); err != nil {
			return result, err
		}
	}
	before, start := fs.Disks.Process(), time.Now()
	bytes, _, err := runLanes(ctx, duration, len(loads), func(i int, p *pace) error {
		return loads[i].run(p, fs.Disks, buffers[:pieceSize], buffers[(1+i*lanes)*pieceSize:][:lanes*pieceSize])
	})
	after := fs.Disks.Process()
	counted := after.DiskReadBytes - before.DiskReadBytes + after.DiskWriteBytes - before.DiskWriteBytes
	result.NoDevice = counted < bytes
	for i, dir := range m.dirs {
		rate := loads[i].rate(start)
		result.Rate += rate
		result.Disks = append(result.Disks, diskRate{Dir: dir, Rate: rate})
		err = errors.Join(err, loads[i].cutUnwritten())
	}
	return result, err
}

// open opens the files to read, and makes the files to write within room. A read and a write alternate.
func (l *diskLoad) open(opened *openFiles, dir, from, to string, room int64) (err error) {
	for i := 0; i < filesPerDir && err == nil; i++ {
		stem := filepath.Join(dir, fmt.Sprintf("lane-%d-", i))
		if from != "" {
			err = l.openSource(opened, stem+from)
		}
		if to != "" && err == nil {
			err = l.createTarget(opened, stem+to, room/filesPerDir)
		}
	}
	return err
}

func (l *diskLoad) openSource(opened *openFiles, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	f, err := opened.keep(opened.fs.Open(path))
	l.files = append(l.files, loadedFile{f, max(info.Size(), pieceSize), disk.Reads})
	return err
}

func (l *diskLoad) createTarget(opened *openFiles, path string, room int64) error {
	size := max(min(room, maxFileBytes)/pieceSize, 1) * pieceSize
	// An earlier round may have left the file.
	if err := opened.fs.Remove(path); err != nil {
		return err
	}
	f, err := opened.keep(opened.fs.Create(path))
	if err != nil {
		return err
	}
	l.files = append(l.files, loadedFile{f, size, disk.Writes})
	if volume, err := disk.VolumeOf(path); err != nil || volume.InMemory() {
		return err // in memory, reserving a file would fill it
	}
	return f.Reserve(0, size)
}

// run keeps the device at the depth that a job would find for it, until the time is up and each file has had a request.
func (l *diskLoad) run(p *pace, disks *disk.Disks, source, buffers []byte) error {
	defer func() { l.ended = time.Now() }()
	lanes := func() (total int) {
		for _, f := range l.files[:len(l.files)/filesPerDir] {
			total += disks.Depth(f.Device(), f.direction)
		}
		return min(total, len(buffers)/pieceSize)
	}
	files := int64(len(l.files))
	const warmShare = 4
	warm := time.Now().Add(time.Until(p.deadline) / warmShare)
	var failure atomic.Pointer[error] // errTimeIsUp may come first
	err := parallel.EachWidening(p.ctx, lanes, math.MaxInt, func(lane, _ int) (err error) {
		request := l.requests.Add(1) - 1
		f := l.files[request%files]
		if at := request / files * pieceSize % f.size; f.direction == disk.Writes {
			err = f.WriteAt(source, at)
		} else {
			err = f.ReadAt(buffers[lane*pieceSize:][:pieceSize], at)
		}
		if err != nil {
			failure.Store(&err)
			return err
		}
		l.noteEnd(warm)
		if going := p.moved(pieceSize); !going && l.requests.Load() >= files {
			return errTimeIsUp
		}
		return nil
	})
	if failed := failure.Load(); failed != nil {
		return *failed
	}
	if !errors.Is(err, errTimeIsUp) {
		return err
	}
	return parallel.Each(p.ctx, len(l.files), len(l.files), func(_, i int) error {
		if l.files[i].direction == disk.Writes {
			return l.files[i].Sync()
		}
		return nil
	})
}

// cutUnwritten cuts off what was reserved and never written, which would read as zeros without touching the disk.
func (l *diskLoad) cutUnwritten() (err error) {
	for i, f := range l.files {
		if f.direction == disk.Writes {
			lo, hi := parallel.Share(l.requests.Load(), len(l.files), i)
			err = errors.Join(err, f.OS.Truncate(min(f.size, (hi-lo)*pieceSize)))
		}
	}
	return err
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
