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
)

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// DraftOptions says how a file gets its name.
type DraftOptions struct {
	// Replace lets the file take the place of another, whose permissions it keeps.
	Replace bool
	// SpareReadOnly refuses to replace a file that could not be written in place.
	SpareReadOnly bool
	// Sync makes the file and its name durable.
	Sync bool
	// Parents makes the directories that are missing, and removes them if the file is discarded.
	Parents bool
	// Size, if known, is refused at once if it does not fit, and reserved otherwise.
	Size int64
	// Mode and Audience have the meanings that they have in disk.Permissions.
	Mode     fs.FileMode
	Audience disk.Audience
	// Staging is a scratch directory on the same file system, where the file waits. Without one, the
	// file waits beside its final place, under no name if the file system can do that.
	Staging string
	// Lasting gives the file a fixed name in Staging, and reopens the file that an earlier process has left there.
	Lasting bool
	// Memory is for the parts of an object. An object whose smallest parts do not fit takes more.
	Memory int64
}

// ExistsError says that a name is taken by a file that may not be replaced.
type ExistsError struct{ Path string }

func (e *ExistsError) Error() string {
	return e.Path + " exists already; choose another name, or use --force to replace it"
}

func (e *ExistsError) Unwrap() error { return fs.ErrExist }

// Draft is a file on its way to a name. Until Publish, whatever has that name is untouched.
type Draft struct {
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
	madeDirs  []string
}

// NewDraft starts a file for path, or for where a link at path leads. The caller must call Discard
// in the end, which does nothing after Publish.
func NewDraft(d disk.FS, path string, options DraftOptions) (*Draft, error) {
	if err := location.CheckLocal(path); err != nil {
		return nil, err
	}
	draft := &Draft{files: d, options: options, name: path}
	if err := draft.create(); err != nil {
		return nil, errors.Join(draft.failure(err), draft.Discard())
	}
	return draft, nil
}

// WriteFile publishes data at path.
func WriteFile(d disk.FS, path string, data []byte, options DraftOptions) error {
	return Publish(d, path, options, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// dir does not clean the path, which would be wrong for ".." after a link.
func (d *Draft) dir() string {
	dir, _ := filepath.Split(d.target)
	return dir + "."
}

func (d *Draft) create() (err error) {
	if d.target, err = followLinks(d.name); err != nil {
		return err
	}
	mode, err := d.mode()
	if err != nil {
		return err
	}
	if parent, _ := filepath.Split(d.target); d.options.Parents && parent != "" {
		d.madeDirs = missingDirs(parent)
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
func (d *Draft) mode() (fs.FileMode, error) {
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
func (d *Draft) setMode(mode fs.FileMode) error {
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

// Write appends to what Write has written.
func (d *Draft) Write(p []byte) (int, error) {
	if err := d.WriteAt(p, d.written); err != nil {
		return 0, d.failure(err)
	}
	d.written += int64(len(p))
	return len(p), nil
}

// Finish syncs the file, if it is to be durable, and closes it. It is the slow half of Publish.
func (d *Draft) Finish() error {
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

// Stat describes a finished file that is not yet published.
func (d *Draft) Stat() (fs.FileInfo, error) { return os.Stat(d.hidden) }

// Publish gives the file its name. Unless it may replace another, it fails with an ExistsError if
// one has appeared meanwhile.
func (d *Draft) Publish() error {
	if err := d.Finish(); err != nil {
		return err
	}
	err := d.files.Do("rename", d.target, func() error {
		if d.options.Replace {
			return os.Rename(d.hidden, d.target)
		}
		return disk.RenameNew(d.hidden, d.target)
	})
	if errors.Is(err, fs.ErrExist) && !d.options.Replace {
		return &ExistsError{d.name}
	}
	d.published = err == nil
	if d.published && d.options.Sync {
		err = d.files.SyncDir(d.dir())
	}
	return d.failure(err)
}

// Leave closes the file, and leaves it where it waits for a later process.
func (d *Draft) Leave() {
	if !d.finished {
		d.finished = true
		_ = d.Close() // a later process relies only on the bytes that were synced
	}
}

// Discard removes the file, unless it was published.
func (d *Draft) Discard() error {
	if d.published {
		return nil
	}
	var err error
	if d.File != nil {
		d.Leave()
		err = d.files.Remove(d.hidden)
	}
	for _, dir := range d.madeDirs {
		_ = unix.Rmdir(dir) // refused if someone has put something there
	}
	return err
}

// failure returns an error that names the path which the user knows, in place of the hidden one.
func (d *Draft) failure(err error) error {
	if _, named := errors.AsType[*ExistsError](err); named || err == nil {
		return err
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot write %s: %w", d.name, err)
}
