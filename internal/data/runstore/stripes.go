package runstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/parallel"
)

const filePrefix = "run-"

// stripe is the part of a file that holds a part of a blob.
type stripe struct {
	file           *stripeFile
	offset, length int64
	written        func() // tells the choice of disks that the stripe is no longer being written
}

// stripeFile holds stripes of many blobs, and stays open for as long as the store does.
type stripeFile struct {
	*disk.File
	all     *disks
	disk    *runDisk
	end     int64
	writers int
}

// runDisk is one of the directories for runs.
type runDisk struct {
	dir     string
	files   []*stripeFile
	writers int
	flushed time.Time
	// dropped takes no more stripes. An unreadable one is dropped too.
	dropped, unreadable bool
}

// disks finds room for stripes.
type disks struct {
	fs disk.FS
	// filesEach is the most files on a disk. Writers of one file wait for each other.
	filesEach int
	onDrop    func(*DiskError)

	mu   sync.Mutex
	list []*runDisk
	next int
	load disk.Disks // only chooses among the disks
	// unreported has the drops that unlock has yet to pass to onDrop.
	unreported []*DiskError
}

// unlock releases the lock, and only then reports the disks that were dropped under it. A report goes to the master,
// and no other stripe should have to wait for the network.
func (d *disks) unlock() {
	drops := d.unreported
	d.unreported = nil
	d.mu.Unlock()
	for _, drop := range drops {
		d.onDrop(drop)
	}
}

// place puts a stripe on the disk that has the fewest bytes being written, so a slow disk gets few.
// The caller calls finish when it has written it.
func (d *disks) place(length int64) (stripe, error) {
	d.mu.Lock()
	defer d.unlock()
	// Among equals, the disks take turns.
	inTurn := slices.Concat(d.list[d.next:], d.list[:d.next])
	inTurn = slices.DeleteFunc(inTurn, func(d *runDisk) bool { return d.dropped })
	inTurn = d.withRoom(inTurn, length)
	targets := make([]disk.Target, len(inTurn))
	for i, candidate := range inTurn {
		targets[i].Dir = candidate.dir
	}
	index, written := d.load.Choose(targets, length, disk.AllBusy, time.Now())
	chosen := inTurn[index]
	d.next = (slices.Index(d.list, chosen) + 1) % len(d.list)
	if chosen.writers >= len(chosen.files) && len(chosen.files) < d.filesEach {
		f, err := d.fs.Create(filepath.Join(chosen.dir, fmt.Sprintf("%s%016x", filePrefix, rand.Uint64())))
		if err != nil {
			written()
			return stripe{}, d.dropIfFailed(chosen, err)
		}
		chosen.files = append(chosen.files, &stripeFile{File: f, all: d, disk: chosen})
	}
	file := slices.MinFunc(chosen.files, func(a, b *stripeFile) int { return a.writers - b.writers })
	s := stripe{file: file, offset: file.end, length: length, written: written}
	file.end += length
	file.writers++
	chosen.writers++
	return s, nil
}

// depth returns how many direct writes the disks should have under way together.
func (d *disks) depth() (total int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, each := range d.list {
		if d.fs.Cold && len(each.files) > 0 && !each.dropped {
			total += d.fs.Disks.Depth(each.files[0].Device(), disk.Writes)
		}
	}
	return total
}

// flushInterval is how often the cache of a disk is emptied while runs are written to it directly.
const flushInterval = 250 * time.Millisecond

// keepPace has a stripe's disk write out its cache now and then. A controller or a hypervisor may cache
// gigabytes, which the first partition's sync would otherwise wait for, with all other writes behind it.
func (d *disks) keepPace(s stripe) error {
	d.mu.Lock()
	due := d.fs.Cold && time.Since(s.file.disk.flushed) > flushInterval
	if due {
		s.file.disk.flushed = time.Now()
	}
	d.mu.Unlock()
	if !due {
		return nil
	}
	return s.file.Sync()
}

// finish returns a stripe cut down to the bytes that were used.
func (d *disks) finish(s stripe, used int64) stripe {
	d.mu.Lock()
	defer d.mu.Unlock()
	s.written()
	s.written = nil
	s.file.writers--
	s.file.disk.writers--
	if s.file.end == s.offset+s.length {
		s.file.end = s.offset + used
	}
	s.length = used
	return s
}

// SpareBytes returns how many bytes could still be spread evenly over the disks. It returns zero if one of them is
// a file system in memory.
func (s *Store) SpareBytes() (bytes int64) {
	seen := map[disk.Device]bool{}
	for _, device := range s.disks.list {
		volume, err := disk.VolumeOf(device.dir)
		if err != nil || volume.InMemory() {
			return 0
		}
		if len(seen) == 0 || volume.Free < bytes {
			bytes = volume.Free
		}
		seen[volume.Device] = true
	}
	return bytes * int64(len(seen))
}

// removers is how many files are removed at once. Freeing a file's cached pages takes CPU time.
const removers = 8

// remove closes and removes every file.
func (d *disks) remove() error {
	var files []*stripeFile
	for _, disk := range d.list {
		files = append(files, disk.files...)
		disk.files = nil
	}
	errs := make([]error, len(files))
	err := parallel.Each(context.Background(), removers, len(files), func(_, i int) error {
		errs[i] = errors.Join(files[i].Close(), d.fs.Remove(files[i].OS.Name()))
		return nil
	})
	return errors.Join(append(errs, err)...)
}

// Clear frees the space of the runs in a directory, whose store cannot be closed, and may still have them open.
func Clear(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); strings.HasPrefix(entry.Name(), filePrefix) {
			err = errors.Join(err, os.Truncate(path, 0), os.Remove(path))
		}
	}
	return err
}
