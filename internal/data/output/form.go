package output

import (
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/measure/meter"
)

// form is one of the two places for an output: a file system, or an object store. A path tells which. All that differs
// between the two is in these methods.
type form interface {
	isDirectory(d disk.FS, path string) (bool, error)
	// checkApart refuses an output that is one of the inputs, or lies inside one.
	checkApart(out string, inputs []string) error
	// atOnce returns how many small operations should run side by side.
	atOnce() int

	// names returns the names of a directory's entries that start with a prefix.
	names(d disk.FS, dir, prefix string) ([]string, error)
	// stamp fails with fs.ErrNotExist if nothing has the name.
	stamp(d disk.FS, path string, place Stamp) (Stamp, error)
	// holds reports whether an output whose stamp is unchanged also has the content that it had.
	holds(d disk.FS, file disk.Section, content disk.Digest, m *meter.Meter) bool

	newDraft(d disk.FS, path string, options DraftOptions) (Draft, error)
	fillDir(d disk.FS, dir string, size int64, naming Naming, write func(Stage) error) error
	// makeDir makes a directory, unless there is one.
	makeDir(path string) error
	// touch makes an empty file, unless there is one.
	touch(d disk.FS, path string) error
	// move fails with fs.ErrExist if the new name is taken.
	move(d disk.FS, from, to string) error
	// syncNames makes a directory and the names in it durable.
	syncNames(d disk.FS, dir string) error

	remove(d disk.FS, path string) error
	// erase is remove for what nobody will want back, so a versioned bucket does not keep it.
	erase(d disk.FS, path string) error
	removeAll(d disk.FS, dir string) error
	// abortUploads ends the chosen uploads under a directory whose relative paths start with a prefix.
	abortUploads(d disk.FS, dir, prefix string, chosen func(path string) bool) error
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

// Stage is where the files of FillDir go. Each of their drafts must have it among its options.
type Stage struct {
	Path string
	// tag tells the objects of this call from any that others write beside them.
	tag objects.Tag
}

// FillDir fills a new or empty directory with about size bytes of files, which appear all together or not at all.
// The function write puts the files, with the naming's names, in the stage that it is given.
func FillDir(d disk.FS, dir string, size int64, naming Naming, write func(Stage) error) error {
	if err := location.CheckOutputPath(dir); err != nil {
		return err
	}
	return formOf(dir).fillDir(d, dir, size, naming, write)
}
