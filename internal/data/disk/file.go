package disk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/disk/internal/aio"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
)

// Align is the alignment that direct I/O needs of its offsets, lengths and addresses.
const Align = 4096

// AlignUp rounds n up to a multiple of Align.
func AlignUp[T ~int | ~int64](n T) T { return (n + Align - 1) &^ (Align - 1) }

// AlignDown rounds n down to a multiple of Align.
func AlignDown[T ~int | ~int64](n T) T { return n &^ (Align - 1) }

// OpenFiles returns how many files one task may have open.
func OpenFiles() int {
	limit := unix.Rlimit{Cur: 256}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // if this fails, the cautious guess stays
	return int(min(max(limit.Cur/16, 1), 1024))
}

// FS opens files and objects. The zero value uses the page cache and adds no faults.
type FS struct {
	// Cold keeps file data out of the page cache.
	Cold bool
	// Disks, if set, measures every read and write.
	Disks *Disks
	// Buffers, if set, lends the memory that files are read into and written from.
	Buffers *mem.Pool
	// Fault, if set, is called before each operation. An error from it is returned as if the system had failed.
	Fault func(op, path string) error
	// OnRead, if set, is told the length of each read.
	OnRead func(path string, bytes int)
	// StallTimeout is for how long a request to a store is tried again while it makes no progress.
	StallTimeout time.Duration

	ctx context.Context // see Until
}

// Do does an operation that the stall detector times, and that a test can fail.
func (d FS) Do(op, path string, work func() error) error {
	return d.perform(call{op: op, path: path}, work)
}

func (f *File) do(op string, work func() error) error {
	return f.fs.perform(call{op: op, path: f.path, device: f.device}, work)
}

func (d FS) perform(c call, work func() error) error {
	err := d.Disks.watch(c, func() error {
		if d.Fault != nil {
			if err := d.Fault(c.op, c.path); err != nil {
				return &fs.PathError{Op: c.op, Path: c.path, Err: err}
			}
		}
		return work()
	})
	if errno, bare := err.(unix.Errno); bare { //nolint:errorlint // A wrapped error has its path already.
		return &fs.PathError{Op: c.op, Path: c.path, Err: errno}
	}
	return err
}

// Open opens a file for reading.
func (d FS) Open(path string) (*File, error) { return d.open("open", path, os.O_RDONLY, 0) }

// Create makes a file that must not exist yet, and that only its owner can use.
func (d FS) Create(path string) (*File, error) { return d.CreateWith(path, PrivateFile) }

// CreateWith makes a file that must not exist yet, with some permissions less those of the umask.
func (d FS) CreateWith(path string, permissions fs.FileMode) (*File, error) {
	return d.open("create", path, os.O_RDWR, permissions)
}

// Wrap returns a file that was opened by other means.
func (d FS) Wrap(f *os.File) *File { return &File{OS: f, fs: d, path: f.Name()} }

// Reopen opens a file that exists for writing.
func (d FS) Reopen(path string) (*File, error) { return d.open("open", path, os.O_RDWR, 0) }

// Watch does an operation that FS has no method for. The stall detector times it, but no test can fail it.
func (d FS) Watch(op, path string, work func() error) error {
	return d.Disks.watch(call{op: op, path: path}, work)
}

// Remove removes a file, if it is there.
func (d FS) Remove(path string) error {
	err := d.Watch("remove", path, func() error { return os.Remove(path) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// open creates the file if it is given permissions, less those of the umask.
func (d FS) open(op, path string, mode int, permissions fs.FileMode) (*File, error) {
	f := &File{fs: d, path: path}
	create := 0
	if permissions != 0 {
		create = os.O_CREATE | os.O_EXCL
	}
	err := d.Do(op, path, func() (err error) {
		// O_NONBLOCK means nothing to a file, but a FIFO put in its place cannot hang the open.
		if f.OS, err = os.OpenFile(path, mode|create|unix.O_NONBLOCK, permissions); err == nil {
			d.Disks.opened(f)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if d.Cold {
		f.bypassCache(mode)
	}
	return f, nil
}

func (f *File) bypassCache(mode int) {
	f.fs.Cold = true
	f.ReadsAreRandom()
	// Where the file system refuses, reads and writes go through the cache and evict behind them.
	_ = f.do("open direct", func() (err error) {
		f.direct, err = openDirect(f.path, mode)
		f.queue = f.volume.queue()
		return err
	})
}

// BypassCache makes a file that was just created cold. Direct writes to reserved blocks do not wait for each other.
func (f *File) BypassCache() {
	if !f.fs.Cold {
		f.bypassCache(os.O_RDWR)
	}
}

// CreateUnnamed makes a file in dir that has no name but in messages. Not every file system can.
func (d FS) CreateUnnamed(dir, name string, permissions fs.FileMode) (*File, error) {
	f := &File{fs: d, path: name}
	return f, d.Do("create unnamed", name, func() (err error) {
		if f.OS, err = openUnnamed(dir, permissions); err == nil {
			d.Disks.opened(f)
		}
		return err
	})
}

// SyncDir makes a directory's entries durable, where its file system can.
func (d FS) SyncDir(dir string) error {
	return Optional(d.Do("sync directory", dir, func() error {
		f, err := os.Open(dir)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	}))
}

// SyncParent makes the name of a directory durable. It skips a parent that the user may not read, since
// the job cannot have made the directory there.
func (d FS) SyncParent(dir string) error {
	if err := d.SyncDir(filepath.Dir(dir)); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// Optional drops the errors by which a file system says that it lacks an operation.
func Optional(err error) error {
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}

// File is an open file. Reads and writes may run concurrently.
type File struct {
	// OS is the file as the page cache sees it.
	OS     *os.File
	direct *os.File
	queue  *aio.Queue // for direct
	fs     FS
	path   string
	// These are known if the file is measured.
	device Device
	volume Volume
	// wholePages says that the device has refused a direct read of less than a page.
	wholePages atomic.Bool
}

// Device returns the device that the file is on, if the file is measured.
func (f *File) Device() Device { return f.device }

// reading does an operation that reads bytes from the file, and counts them.
func (f *File) reading(bytes int, call func() error) error {
	if f.fs.OnRead != nil {
		f.fs.OnRead(f.path, bytes)
	}
	return f.fs.Disks.during(access{f.device, bytes, Reads}, func() error { return f.do("read", call) })
}

// ReadAt fills p. A file that ends early gives io.ErrUnexpectedEOF.
func (f *File) ReadAt(p []byte, offset int64) error {
	return f.reading(len(p), func() error { return f.endsEarly(f.transfer(Reads, p, offset)) })
}

// ReadWithin reads length bytes at offset into pages[offset%Align:]. Direct I/O overwrites some of
// the rest of those pages, which must be aligned.
func (f *File) ReadWithin(pages []byte, offset int64, length int) error {
	if f.direct == nil {
		return f.ReadAt(pages[offset%Align:][:length], offset)
	}
	return f.reading(length, func() error { return f.endsEarly(f.readSectors(pages, offset, length)) })
}

func (f *File) endsEarly(err error) error {
	if errors.Is(err, io.EOF) {
		return &fs.PathError{Op: "read", Path: f.path, Err: io.ErrUnexpectedEOF}
	}
	return err
}

// Lend returns the file for the kernel to send a range from. It waits for the range's last byte, so that a disk
// which fails or stalls does so here, where it cannot be taken for the network.
func (f *File) Lend(offset int64, bytes int) (*os.File, error) {
	return f.OS, f.reading(bytes, func() error {
		_, err := f.OS.ReadAt(make([]byte, 1), offset+int64(bytes)-1)
		return err
	})
}

// writing does an operation that writes bytes, or waits for earlier bytes to reach the device, and counts it.
func (f *File) writing(op string, bytes int, call func() error) error {
	return f.fs.Disks.during(access{f.device, bytes, Writes}, func() error { return f.do(op, call) })
}

// WriteAt writes all of p.
func (f *File) WriteAt(p []byte, offset int64) error {
	return f.writing("write", len(p), func() error { return f.transfer(Writes, p, offset) })
}

// Evict writes a range back and drops it from the page cache.
func (f *File) Evict(offset, length int64) error {
	return Optional(f.do("evict", func() error {
		return errors.Join(writeBack(f.OS, offset, length, true), dropCache(f.OS, offset, length))
	}))
}

// WriteBack sends a written range on its way to the device, and with wait, waits for it to get there.
func (f *File) WriteBack(offset, length int64, wait bool) error {
	return Optional(f.writing("write back", 0, func() error { return writeBack(f.OS, offset, length, wait) }))
}

// Reserve gives a range its blocks at once, where the file system can, and extends the file to its end.
func (f *File) Reserve(offset, length int64) error {
	if length == 0 {
		return nil
	}
	return Optional(f.do("allocate", func() error { return allocate(f.OS, offset, length) }))
}

// Free gives a range's blocks back, where the file system can.
func (f *File) Free(offset, length int64) error {
	return Optional(f.do("free", func() error { return deallocate(f.OS, offset, length) }))
}

// Map maps a range for reading. The offset is a multiple of the page size; mem.Free releases it.
func (f *File) Map(offset int64, length int) (mapped []byte, err error) {
	err = f.do("map", func() (err error) {
		mapped, err = unix.Mmap(int(f.OS.Fd()), offset, length, unix.PROT_READ, unix.MAP_SHARED)
		return err
	})
	return mapped, err
}

// Populate reads the pages of part of a mapping. It must be called under parallel.Guard.
func Populate(mapped []byte) {
	// A page that fails for another reason faults later, where parallel.Guard catches it.
	if err := populateAtOnce(mapped); err != nil && Optional(err) == nil {
		touchPages(mapped)
	}
}

// ReadMapped calls Populate, and counts and times the call as a read of the mapped file.
func (s *Disks) ReadMapped(path string, device Device, mapped []byte) error {
	return s.during(access{device, len(mapped), Reads}, func() error {
		return s.WatchDevice("read", path, device, func() error {
			Populate(mapped)
			return nil
		})
	})
}

// WatchDevice does an operation on a file whose device is known, and lets the stall detector time it.
func (s *Disks) WatchDevice(op, path string, device Device, work func() error) error {
	return s.watch(call{op: op, path: path, device: device}, work)
}

// touchPages faults every page in. The sum keeps the compiler from dropping the loads.
//
//go:noinline
func touchPages(mapped []byte) (sum byte) {
	for i := 0; i < len(mapped); i += os.Getpagesize() {
		sum += mapped[i]
	}
	return sum
}

// Sync makes the file's contents durable.
func (f *File) Sync() error {
	return f.writing("sync", 0, func() error { return f.queue.Sync(f.OS) })
}

// Close closes the file.
func (f *File) Close() error {
	err := f.fs.Disks.watch(call{op: "close", path: f.path, device: f.device}, func() error {
		if f.direct == nil {
			return f.OS.Close()
		}
		return errors.Join(f.OS.Close(), f.direct.Close())
	})
	return f.do("close", func() error { return err })
}

// Until returns an FS whose requests to a store end when ctx does. Calls to a file system cannot be ended.
func (d FS) Until(ctx context.Context) FS {
	d.ctx = ctx
	return d
}

// Context returns the context that Until has set.
func (d FS) Context() context.Context { return cmp.Or(d.ctx, context.Background()) }

// Store returns the object store, as this FS uses it.
func (d FS) Store() objects.Store {
	store := objects.Store{Context: d.Context(), StallTimeout: d.StallTimeout}
	if d.Disks != nil {
		store.Counter = &d.Disks.store
	}
	return store
}

// RenameNew moves a file to a name that must be free, and otherwise fails with fs.ErrExist.
func RenameNew(from, to string) error {
	err := renameExclusive(from, to)
	if Optional(err) != nil || err == nil {
		return err
	}
	// NFS and many FUSE file systems lack that call, but a new link is as exclusive.
	err = unix.Link(from, to)
	if err == nil {
		return os.Remove(from)
	}
	// With no links either, a look just before the move is all that can be done.
	if _, err := os.Lstat(to); err == nil {
		return unix.EEXIST
	}
	return os.Rename(from, to)
}

// Timed makes a call that reads or writes files, and adds the time that it waits to a timer. See meter.Timer.Time.
func (d FS) Timed(timer *meter.Timer, callers int, call func() error) error {
	if d.Cold {
		return timer.Time(callers, call)
	}
	return timer.TimeSleep(callers, call)
}
