package output

import (
	"io"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
)

// form is one of the two places for an output: a file system, or an object store. A path tells which.
type form interface {
	isDirectory(d disk.FS, path string) (bool, error)

	// names returns those of a directory's entries that start with a prefix.
	names(d disk.FS, dir, prefix string) ([]string, error)
	// existing returns what has the job's names in one of its directories, or in its hidden directory there.
	existing(d *Dirs, dir int, hidden bool) ([]Stamp, error)
	// stamp fails with fs.ErrNotExist if nothing has the name.
	stamp(d *Dirs, place Stamp) (Stamp, error)
	create(d *Dirs, index int, size int64, permissions disk.Permissions) (Pending, error)
	// touch makes an empty file, unless there is one.
	touch(d disk.FS, path string) error
	// move fails with fs.ErrExist if the new name is taken.
	move(d disk.FS, from, to string) error
	remove(d disk.FS, path string) error
	removeAll(d disk.FS, dir string) error

	publish(d disk.FS, path string, options DraftOptions, write func(io.Writer) error) error
	fillDir(d disk.FS, dir string, size int64, write func(stage string) error) error
}

type (
	fileForm   struct{}
	objectForm struct{}
)

func formOf(path string) form {
	if location.IsObject(path) {
		return objectForm{}
	}
	return fileForm{}
}

// Pending is an output of a job that does not have its name yet.
type Pending interface {
	disk.Output
	// Finish comes after the last write. It is the slow half of Commit.
	Finish() error
	// Stamp describes it once it is finished.
	Stamp() (Stamp, error)
	// Commit gives it its name. It replaces only the output of an earlier attempt of this job, and otherwise fails
	// with fs.ErrExist.
	Commit(earlier []Stamp) (Stamp, error)
	// Discard must come in the end. It does nothing once it is committed.
	Discard() error
	// Dir returns the directory in which it gets its name.
	Dir() string
}

// IsDirectory reports whether an output's path stands for a directory: it is one, or ends in a slash.
func IsDirectory(d disk.FS, path string) (bool, error) {
	if err := location.CheckOutputPath(path); err != nil {
		return false, err
	}
	if strings.HasSuffix(path, "/") {
		return true, nil
	}
	return formOf(path).isDirectory(d, path)
}

// Publish gives what write writes a name, once it is whole.
func Publish(d disk.FS, path string, options DraftOptions, write func(io.Writer) error) error {
	if err := location.CheckOutputPath(path); err != nil {
		return err
	}
	return formOf(path).publish(d, path, options, write)
}

// FillDir fills a new or empty directory with about size bytes of files, all or none. write puts them in the directory
// that it is given.
func FillDir(d disk.FS, dir string, size int64, write func(stage string) error) error {
	if err := location.CheckOutputPath(dir); err != nil {
		return err
	}
	return formOf(dir).fillDir(d, dir, size, write)
}
