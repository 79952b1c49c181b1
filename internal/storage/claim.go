package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/objects"
)

// Claim is a process's hold on some directories: it has made those that were missing, and has
// private scratch in each.
type Claim struct {
	Paths   []string // absolute
	Scratch []string
	scratch []*Scratch
	locks   []*os.File
	made    []string
}

// ClaimShared claims directories that other processes may use too.
func ClaimShared(dirs []string) (*Claim, error) { return claim(dirs, false) }

// ClaimExisting is ClaimShared for directories that stand for disks, and so are never created.
func ClaimExisting(dirs []string) (*Claim, error) {
	for _, dir := range dirs {
		if err := CheckExists(dir); err != nil {
			return nil, err
		}
	}
	return ClaimShared(dirs)
}

// CheckExists refuses a directory that is missing. Creating it would put the data on whichever disk holds its
// parent, which is the root disk if the name is misspelt or the intended disk is not mounted.
func CheckExists(dir string) error {
	_, missing, err := resolve(dir)
	if err == nil && missing != "" {
		return fmt.Errorf("directory %s does not exist; check its name, mount its disk, or create it", dir)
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
	existing, missing, err := resolve(dir)
	if err != nil {
		return err
	}
	path := filepath.Join(existing, missing)
	if slices.Contains(c.Paths, path) {
		return fmt.Errorf("directory %s is named twice", dir)
	}
	for made := path; made != existing; made = filepath.Dir(made) {
		c.made = append(c.made, made)
	}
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
	scratch, err := NewScratch(path)
	if err != nil {
		return err
	}
	c.Paths, c.Scratch = append(c.Paths, path), append(c.Scratch, scratch.Path)
	c.scratch = append(c.scratch, scratch)
	return nil
}

// Adopt takes over the scratch of a claim whose process has ended, with all that is in it. While that process lives,
// it fails with ErrInUse.
func Adopt(scratches []string) (*Claim, error) {
	c := &Claim{}
	for _, path := range scratches {
		scratch := &Scratch{Path: path}
		if _, err := scratch.tryLock(); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot take over %s: %w", path, err), c.Leave())
		}
		c.Paths, c.Scratch = append(c.Paths, filepath.Dir(path)), append(c.Scratch, path)
		c.scratch = append(c.scratch, scratch)
	}
	return c, nil
}

// Locks returns the files that hold the scratch. A process that inherits one holds it too.
func (c *Claim) Locks() (locks []*os.File) {
	for _, scratch := range c.scratch {
		locks = append(locks, scratch.lock)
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

// Sync makes the locks durable, so that a process which comes straight after a power cut knows the scratch for dead.
func (c *Claim) Sync(files FS) (err error) {
	for _, scratch := range c.scratch {
		lock := &File{OS: scratch.lock, fs: files, path: scratch.lock.Name()}
		err = errors.Join(err, optional(lock.Sync()), files.SyncDir(scratch.Path))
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

// ReleaseUnlessStalled is Release for directories of which some may have stalled. It leaves only their scratch.
func (c *Claim) ReleaseUnlessStalled(disks *Disks, timeout time.Duration) error {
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
	return c.Release(false)
}

// Release removes the scratch and, unless they are to be kept, the empty directories that the claim made.
func (c *Claim) Release(keepDirs bool) error {
	err := c.RemoveScratch()
	for _, lock := range c.locks {
		err = errors.Join(err, lock.Close())
	}
	if !keepDirs {
		slices.SortFunc(c.made, func(a, b string) int { return len(b) - len(a) })
		for _, dir := range c.made {
			_ = os.Remove(dir) // refused if someone has put something there
		}
	}
	c.locks, c.made = nil, nil
	return err
}

// resolve splits a path into the part that exists, made absolute and free of links, and the rest.
func resolve(path string) (existing, missing string, err error) {
	if err := checkLocal(path); err != nil {
		return "", "", err
	}
	if !filepath.IsAbs(path) {
		cwd, err := os.Getwd()
		if err != nil {
			return "", "", err
		}
		path = cwd + string(filepath.Separator) + path
	}
	for {
		existing, err = filepath.EvalSymlinks(path)
		if err == nil {
			return existing, missing, nil
		}
		if !os.IsNotExist(err) {
			return "", missing, fmt.Errorf("cannot use %s: %w", path, err)
		}
		dir, name := filepath.Split(path)
		path, missing = cmp.Or(dir[:len(dir)-1], "/"), filepath.Join(name, missing)
	}
}

// Resolve returns a path that need not exist in its absolute form, free of links.
func Resolve(path string) (string, error) {
	existing, missing, err := resolve(path)
	return filepath.Join(existing, missing), err
}

// CheckApart refuses an output that is one of the inputs, by any name, or lies inside one.
func CheckApart(out string, inputs []string, files []Input) error {
	if IsObject(out) {
		return checkObjectApart(out, inputs)
	}
	path, err := Resolve(out)
	if err != nil {
		return err
	}
	for _, in := range slices.DeleteFunc(slices.Clone(inputs), IsObject) {
		info, err := os.Stat(in)
		if err != nil {
			return err
		}
		for at := path; ; at = filepath.Dir(at) {
			if isSame(at, info) {
				return insideError(out, in)
			}
			if at == filepath.Dir(at) {
				break
			}
		}
	}
	return CheckNotInput([]string{out}, files)
}

func insideError(out, in string) error {
	return fmt.Errorf("output %s is, or lies inside, input %s; write it somewhere else", out, in)
}

// CheckNotInput refuses to replace files that are also inputs.
func CheckNotInput(replaced []string, files []Input) error {
	// The index is of the outputs, since there may be far more inputs.
	type look struct{ size, modTime int64 }
	alike, inStore := map[look][]string{}, map[objects.Name]string{}
	for _, path := range replaced {
		if IsObject(path) {
			inStore[normalised(objects.At(path))] = path
		} else if info, err := os.Stat(path); err == nil {
			key := look{info.Size(), info.ModTime().UnixNano()}
			alike[key] = append(alike[key], path)
		}
	}
	for _, file := range files {
		if file.IsObject() {
			if path, found := inStore[normalised(objects.At(file.Path))]; found {
				return insideError(path, file.Path)
			}
			continue
		}
		for _, path := range alike[look{file.Size, file.ModTime}] {
			if info, err := os.Stat(path); err == nil && isSame(file.Path, info) {
				return fmt.Errorf("output %s is the same file as input %s; write it somewhere else", path, file.Path)
			}
		}
	}
	return nil
}

func isSame(path string, other fs.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, other)
}
