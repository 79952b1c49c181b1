package storage

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/dsort/dsort/internal/objects"
)

// IsObject reports whether a path names an object, or a prefix, in a store.
func IsObject(path string) bool { return objects.IsPath(path) }

// NotInStoreError refuses an object's path where only a file system will do.
type NotInStoreError struct{ Path string }

func (e *NotInStoreError) Error() string {
	return e.Path + " cannot be in a store: only a job's input and its shared output can; give a local path"
}

// form is one of the two places for inputs and outputs: a file system, or an object store. A path tells which.
// Runs, journals and result files are always files.
type form interface {
	// list adds what an input's path stands for.
	list(l *lister, path string) error
	open(d FS, in Input, access Access) (Reader, error)
	isDirectory(d FS, path string) (bool, error)

	// names returns those of a directory's entries that start with a prefix.
	names(d FS, dir, prefix string) ([]string, error)
	// existing returns what has the job's names in one of its directories, or in its hidden directory there.
	existing(d *Dirs, dir int, hidden bool) ([]Stamp, error)
	// stamp fails with fs.ErrNotExist if nothing has the name.
	stamp(d *Dirs, place Stamp) (Stamp, error)
	create(d *Dirs, index int, size int64, permissions Permissions) (Pending, error)
	// touch makes an empty file, unless there is one.
	touch(d FS, path string) error
	// move fails with fs.ErrExist if the new name is taken.
	move(d FS, from, to string) error
	remove(d FS, path string) error
	removeAll(d FS, dir string) error

	publish(d FS, path string, options DraftOptions, write func(io.Writer) error) error
	fillDir(d FS, dir string, size int64, write func(stage string) error) error
}

type (
	fileForm   struct{}
	objectForm struct{}
)

func formOf(path string) form {
	if IsObject(path) {
		return objectForm{}
	}
	return fileForm{}
}

// Reader is an open input. Reads may run concurrently, and fill their buffers.
type Reader interface {
	ReadAt(p []byte, offset int64) error
	io.Closer
}

// Access says how an input will be read.
type Access struct {
	// Random says that reads are small and scattered.
	Random bool
	// The bytes from Start up to End will be read in order, so an object takes one request for them all.
	Start, End int64
}

// Output is a file or an object that is being made.
type Output interface {
	// NewWriter returns a writer that must be closed. That leaves the output open.
	NewWriter(context.Context, WriterOptions) (*Writer, error)
}

// Pending is an output of a job that does not have its name yet.
type Pending interface {
	Output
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

// Until returns an FS whose requests to a store end when ctx does. Calls to a file system cannot be ended.
func (d FS) Until(ctx context.Context) FS {
	d.ctx = ctx
	return d
}

func (d FS) context() context.Context { return cmp.Or(d.ctx, context.Background()) }

// Store returns the object store, as this FS uses it.
func (d FS) Store() objects.Store {
	store := objects.Store{Context: d.context(), Patience: d.Patience}
	if d.Disks != nil {
		store.Counter = &d.Disks.store
	}
	return store
}

// IsDirectory reports whether an output's path stands for a directory: it is one, or ends in a slash.
func (d FS) IsDirectory(path string) (bool, error) {
	if err := CheckOutputPath(path); err != nil {
		return false, err
	}
	if strings.HasSuffix(path, "/") {
		return true, nil
	}
	return formOf(path).isDirectory(d, path)
}

// Publish gives what write writes a name, once it is whole.
func (d FS) Publish(path string, options DraftOptions, write func(io.Writer) error) error {
	if err := CheckOutputPath(path); err != nil {
		return err
	}
	return formOf(path).publish(d, path, options, write)
}

// FillDir fills a new or empty directory with about size bytes of files, all or none. write puts them in the directory
// that it is given.
func (d FS) FillDir(dir string, size int64, write func(stage string) error) error {
	if err := CheckOutputPath(dir); err != nil {
		return err
	}
	return formOf(dir).fillDir(d, dir, size, write)
}

// Join returns the path of a name in a directory.
func Join(dir, name string) string {
	if IsObject(dir) {
		return strings.TrimSuffix(dir, "/") + "/" + name
	}
	return filepath.Join(dir, name)
}

// IsRelative reports whether a path depends on the working directory.
func IsRelative(path string) bool { return !IsObject(path) && !filepath.IsAbs(path) }
