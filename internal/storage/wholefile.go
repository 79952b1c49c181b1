package storage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const maxLinks = 40

// WholeFile is a file on its way to a name. Until Commit, whatever had that name is untouched.
type WholeFile struct {
	file   *os.File
	path   string // as the caller spelt it, for messages
	target string // with links followed
	hidden string // its name until Commit, if it has one
}

// CreateWhole starts a file of the given size, and refuses if that will not fit. It follows a link at
// path, and keeps the permissions of a file that is already there.
func CreateWhole(path string, size int64) (*WholeFile, error) {
	f := &WholeFile{path: path}
	if err := f.create(size, openUnnamed); err != nil {
		return nil, errors.Join(f.failure(err), f.Discard())
	}
	return f, nil
}

func (f *WholeFile) create(size int64, openUnnamed func(dir string) (*os.File, error)) (err error) {
	if f.target, err = followLinks(f.path); err != nil {
		return err
	}
	old, err := replaceable(f.target)
	if err != nil {
		return err
	}
	// filepath.Dir would resolve ".." by spelling, which is wrong after a link.
	dir, _ := filepath.Split(f.target)
	if err := CheckSpaceFor(dir+".", size); err != nil {
		return err
	}
	f.hidden = dir + ".dsort-" + rand.Text()
	// A file with no name leaves nothing behind even on SIGKILL, but not every file system has them.
	if f.file, err = openUnnamed(dir + "."); err != nil {
		if f.file, err = os.OpenFile(f.hidden, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
			return err
		}
	}
	if old != nil {
		// Some file systems have no permissions to set.
		_ = f.file.Chmod(old.Mode().Perm())
	}
	return reserve(f.file, size)
}

// followLinks returns the name that opening path would write to, which need not exist.
func followLinks(path string) (string, error) {
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.Split(path)
			target = dir + target
		}
		path = target
	}
	return "", unix.ELOOP
}

// replaceable returns the writable regular file at path, or nil if the name is free.
func replaceable(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case path == "":
		return nil, errors.New("the name is empty")
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, unix.EISDIR
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	}
	return info, unix.Access(path, unix.W_OK)
}

// CheckSpaceFor refuses if the file system of dir has less than size bytes free.
func CheckSpaceFor(dir string, size int64) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return err
	}
	// A file system that reports no size at all does not know it.
	if free := stat.Bavail * uint64(stat.Bsize); stat.Blocks != 0 && free < uint64(size) {
		return fmt.Errorf("it needs %s and the disk has %s free; make room or choose another disk",
			humanize.Bytes(uint64(size)), humanize.Bytes(free))
	}
	return nil
}

func (f *WholeFile) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	return n, f.failure(err)
}

// Commit closes the file and gives it its name. It does not wait for the disk.
func (f *WholeFile) Commit() error {
	if f.file.Name() != f.hidden {
		if err := linkUnnamed(f.file, f.hidden); err != nil {
			return f.failure(err)
		}
	}
	if err := f.file.Close(); err != nil {
		return f.failure(err)
	}
	if err := os.Rename(f.hidden, f.target); err != nil {
		return f.failure(err)
	}
	f.file = nil
	return nil
}

// Discard removes the file, unless it was committed.
func (f *WholeFile) Discard() error {
	if f.file == nil {
		return nil
	}
	_ = f.file.Close() // Its data is unwanted, and Commit may have closed it.
	f.file = nil
	if err := os.Remove(f.hidden); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// failure names the path that the user knows, in place of the hidden one.
func (f *WholeFile) failure(err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot write %s: %w", f.path, err)
}
