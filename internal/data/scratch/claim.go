package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
)

// Claim is a process's hold on some directories: it has made those that were missing, and has
// private scratch in each.
type Claim struct {
	Paths   []string // absolute
	Scratch []string
	scratch []*Dir
	locks   []*os.File
	made    NewDirs
}

// ClaimShared claims directories that other processes may use too.
func ClaimShared(dirs []string) (*Claim, error) { return claim(dirs, false) }

// ClaimExisting is like ClaimShared, but never creates a directory, since these directories stand for disks.
func ClaimExisting(dirs []string) (*Claim, error) {
	for _, dir := range dirs {
		if err := CheckExists(dir); err != nil {
			return nil, err
		}
	}
	return ClaimShared(dirs)
}

// CheckExists refuses a directory that is missing, or is a file. Creating it would put the data on whichever disk holds
// its parent, which is the root disk if the name is misspelt or the intended disk is not mounted.
func CheckExists(dir string) error {
	existing, missing, err := location.Split(dir)
	if err != nil {
		return err
	}
	if missing != "" {
		return fmt.Errorf("directory %s does not exist; check its name, mount its disk, or create it", dir)
	}
	info, err := os.Stat(existing)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a file, and a directory is needed; name one on the disk that you want to use", dir)
	}
	return err
}

// ClaimAlone claims directories in which no other dsort process may put its output.
func ClaimAlone(dirs []string) (*Claim, error) { return claim(dirs, true) }

func claim(dirs []string, alone bool) (*Claim, error) {
	c := &Claim{}
	for _, dir := range dirs {
		if err := c.add(dir, alone); err != nil {
			return nil, errors.Join(err, c.Release(false))
		}
	}
	return c, nil
}

func (c *Claim) add(dir string, alone bool) error {
	path, err := location.Resolve(dir)
	if err != nil {
		return err
	}
	if slices.Contains(c.Paths, path) {
		return fmt.Errorf("directory %s is named twice", dir)
	}
	c.made = append(c.made, Missing(path)...)
	if err := os.MkdirAll(path, 0o777); err != nil {
		return err
	}
	if alone {
		lock, err := lockDir(path)
		if err != nil {
			return err
		}
		c.locks = append(c.locks, lock)
	}
	scratch, err := New(path)
	if err != nil {
		return err
	}
	c.hold(scratch)
	return nil
}

func (c *Claim) hold(scratch *Dir) {
	c.Paths = append(c.Paths, filepath.Dir(scratch.Path))
	c.Scratch = append(c.Scratch, scratch.Path)
	c.scratch = append(c.scratch, scratch)
}

// Adopt takes over the scratch of a claim whose process has ended, with all that is in it. While that process lives,
// it fails with ErrInUse.
func Adopt(scratches []string) (*Claim, error) {
	c := &Claim{}
	for _, path := range scratches {
		scratch := &Dir{Path: path}
		if _, err := scratch.tryLock(); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot take over %s: %w", path, err), c.Leave())
		}
		c.hold(scratch)
	}
	return c, nil
}

// Locks returns the lock file of each scratch directory. A process that inherits such a file holds the lock too.
func (c *Claim) Locks() (locks []*os.File) {
	for _, scratch := range c.scratch {
		locks = append(locks, scratch.Lock)
	}
	return locks
}

// Leave lets go of the scratch, for another process to adopt.
func (c *Claim) Leave() (err error) {
	for _, lock := range c.Locks() {
		err = errors.Join(err, lock.Close())
	}
	c.scratch = nil
	return err
}

// Sync makes the locks durable, so that the first process after a power cut can tell that the scratch is dead.
func (c *Claim) Sync(files disk.FS) (err error) {
	for _, scratch := range c.scratch {
		lock := files.Wrap(scratch.Lock)
		err = errors.Join(err, disk.Optional(lock.Sync()), files.SyncDir(scratch.Path))
	}
	return err
}

// RemoveScratch removes the scratch directories.
func (c *Claim) RemoveScratch() (err error) {
	for _, scratch := range c.scratch {
		err = errors.Join(err, scratch.Remove())
	}
	c.scratch = nil
	return err
}

// ReleaseUnlessStalled is like Release, but leaves the scratch on a disk that has stalled.
func (c *Claim) ReleaseUnlessStalled(disks *disk.Disks, timeout time.Duration, keepDirs bool) error {
	errs := make([]error, len(c.scratch))
	var removing sync.WaitGroup
	for i, scratch := range c.scratch {
		removing.Go(func() { errs[i] = disks.Guard(timeout, "clean up", c.Paths[i], scratch.Remove) })
	}
	removing.Wait()
	c.scratch = nil
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return c.Release(keepDirs)
}

// Release removes the scratch and, unless they are to be kept, the empty directories that the claim made.
func (c *Claim) Release(keepDirs bool) error {
	err := c.RemoveScratch()
	for _, lock := range c.locks {
		err = errors.Join(err, lock.Close())
	}
	if !keepDirs {
		c.made.RemoveEmpty()
	}
	c.locks = nil
	c.made = nil
	return err
}
