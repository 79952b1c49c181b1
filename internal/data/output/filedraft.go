package output

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/scratch"
)

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// FileDraft is the Draft of a file.
type FileDraft struct {
	*disk.File
	files     disk.FS
	options   DraftOptions
	name      string // as the caller spelt it, for messages
	target    string // with links followed
	hidden    string // where the file is between Finish and Publish
	unnamed   bool
	finished  bool
	published bool
	written   int64
	madeDirs  scratch.NewDirs
}

// NewFileDraft starts a file for path, or for where a link at path leads. It refuses the path of an object.
func NewFileDraft(d disk.FS, path string, options DraftOptions) (*FileDraft, error) {
	if err := location.CheckLocal(path); err != nil {
		return nil, err
	}
	draft := &FileDraft{files: d, options: options, name: path}
	if err := draft.create(); err != nil {
		return nil, errors.Join(draft.failure(err), draft.Discard())
	}
	return draft, nil
}

func (fileForm) newDraft(d disk.FS, path string, options DraftOptions) (Draft, error) {
	return NewFileDraft(d, path, options)
}

// dir does not clean the path, which would be wrong for ".." after a link.
func (d *FileDraft) dir() string {
	dir, _ := filepath.Split(d.target)
	return dir + "."
}

func (d *FileDraft) create() (err error) {
	if d.target, err = followLinks(d.name); err != nil {
		return err
	}
	mode, err := d.mode()
	if err != nil {
		return err
	}
	if parent, _ := filepath.Split(d.target); d.options.Parents && parent != "" {
		d.madeDirs = scratch.Missing(parent)
		if err := os.MkdirAll(parent, 0o777); err != nil {
			return err
		}
	}
	if err := disk.CheckSpaceFor(d.dir(), d.options.Size); err != nil {
		return err
	}
	// The file is never more open than it will be, since whoever opens it early can read it later.
	atFirst := d.options.Audience.Limit(cmp.Or(mode, 0o666), d.options.Audience.Group) | disk.PrivateFile
	switch {
	case d.options.Lasting:
		d.hidden = LastingDraft(d.options.Staging)
		if d.File, err = d.files.Reopen(d.hidden); err == nil {
			return d.setMode(mode)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	case d.options.Staging != "":
		d.hidden = filepath.Join(d.options.Staging, "unfinished-"+rand.Text())
	default:
		d.hidden = d.dir() + "dsort-" + rand.Text()
		// A file with no name leaves nothing behind even on SIGKILL.
		if file, err := d.files.CreateUnnamed(d.dir(), d.name, atFirst); err == nil {
			d.File = file
			d.unnamed = true
		}
	}
	if !d.unnamed {
		if d.File, err = d.files.CreateWith(d.hidden, atFirst); err != nil {
			return err
		}
	}
	if err := d.setMode(mode); err != nil {
		return err
	}
	return d.Reserve(0, d.options.Size)
}

// LastingDraft returns where a lasting draft waits.
func LastingDraft(staging string) string { return filepath.Join(staging, "unfinished-output") }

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

// mode returns the permissions that the file is to have, and refuses a name that it cannot take.
func (d *FileDraft) mode() (fs.FileMode, error) {
	info, err := os.Stat(d.target)
	switch {
	case d.target == "":
		return 0, errors.New("the name is empty")
	case errors.Is(err, fs.ErrNotExist):
		return d.options.Mode.Perm(), nil
	case err != nil:
		return 0, err
	case info.IsDir():
		return 0, unix.EISDIR
	case !info.Mode().IsRegular():
		return 0, errors.New("it is not a regular file")
	case !d.options.Replace:
		return 0, &ExistsError{d.name}
	}
	if d.options.SpareReadOnly {
		err = unix.Access(d.target, unix.W_OK)
	}
	return info.Mode().Perm(), err
}

// setMode gives the file a mode, or for zero keeps the mode that the umask gave it, and narrows that to its audience.
// The narrowing depends on the file's group, which is known only once the file exists.
func (d *FileDraft) setMode(mode fs.FileMode) error {
	info, err := d.OS.Stat()
	if err != nil {
		return err
	}
	mode = d.options.Audience.Limit(cmp.Or(mode, info.Mode().Perm()), disk.GroupOf(info))
	if mode != info.Mode().Perm() {
		_ = d.OS.Chmod(mode) // some file systems have no permissions to set
	}
	return nil
}

// Expect reserves the file's disk space.
func (d *FileDraft) Expect(size int64) error { return d.Reserve(0, size) }

func (d *FileDraft) fill(write func(io.Writer) error) error { return write(d) }

// Write appends to what Write has written.
func (d *FileDraft) Write(p []byte) (int, error) {
	if err := d.WriteAt(p, d.written); err != nil {
		return 0, d.failure(err)
	}
	d.written += int64(len(p))
	return len(p), nil
}

// Finish syncs the file, if it is to be durable, and closes it.
func (d *FileDraft) Finish() error {
	if d.finished {
		return nil
	}
	d.finished = true
	var err error
	if d.options.Sync {
		err = d.Sync()
	}
	if err == nil && d.unnamed {
		err = disk.LinkUnnamed(d.OS, d.hidden)
	}
	return d.failure(errors.Join(err, d.Close()))
}

func (d *FileDraft) stamp(place Stamp) (Stamp, error) {
	if d.published {
		return stampAt(d.name, place)
	}
	return stampAt(d.hidden, place)
}

// Publish renames the file, and syncs its directory if the file is to be durable.
func (d *FileDraft) Publish(replace bool) error {
	if err := d.Finish(); err != nil {
		return err
	}
	err := d.files.Do("rename", d.target, func() error {
		if replace {
			return os.Rename(d.hidden, d.target)
		}
		return disk.RenameNew(d.hidden, d.target)
	})
	if errors.Is(err, fs.ErrExist) && !replace {
		return &ExistsError{d.name}
	}
	d.published = err == nil
	if d.published && d.options.Sync {
		err = d.files.SyncDir(d.dir())
	}
	return d.failure(err)
}

// Leave closes the file, and leaves it where it waits for a later process.
func (d *FileDraft) Leave() {
	if !d.finished {
		d.finished = true
		_ = d.Close() // a later process relies only on the bytes that were synced
	}
}

// Discard removes the file, unless it was published.
func (d *FileDraft) Discard() error {
	if d.published {
		return nil
	}
	var err error
	if d.File != nil {
		d.Leave()
		err = d.files.Remove(d.hidden)
	}
	d.madeDirs.RemoveEmpty()
	return err
}

// failure returns an error that names the path which the user knows, in place of the hidden one.
func (d *FileDraft) failure(err error) error {
	if _, named := errors.AsType[*ExistsError](err); named || err == nil {
		return err
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot write %s: %w", d.name, err)
}
