package output

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/measure/meter"
)

func (fileForm) isDirectory(_ disk.FS, path string) (bool, error) {
	info, err := os.Stat(path)
	return err == nil && info.IsDir(), nil
}

func (fileForm) names(d disk.FS, dir, prefix string) (names []string, _ error) {
	err := d.Watch("list", dir, func() error {
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), prefix) {
				names = append(names, entry.Name())
			}
		}
		return err
	})
	return names, err
}

func (fileForm) atOnce() int { return 1 }

func (fileForm) stamp(d *Dirs, place Stamp) (Stamp, error) {
	info, err := os.Lstat(d.Path(place))
	if err != nil {
		return Stamp{}, err
	}
	return stampOf(place, info), nil
}

func (fileForm) holds(d disk.FS, file disk.Section, content disk.Digest, m *meter.Meter) bool {
	found, err := d.DigestOf(d.Context(), file, m)
	return err == nil && found == content
}

func (fileForm) makeDir(path string) error {
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return scratch.CannotWriteIn(filepath.Dir(path), err)
	}
	return nil
}

func (fileForm) syncNames(d disk.FS, dir string) error {
	return errors.Join(d.SyncDir(dir), d.SyncParent(dir))
}

func (fileForm) abortUploads(disk.FS, string, string, func(string) bool) error { return nil }

func (fileForm) remove(d disk.FS, path string) error { return d.Remove(path) }

func (fileForm) removeAll(d disk.FS, dir string) error {
	return d.Watch("remove", dir, (&scratch.Dir{Path: dir}).Remove)
}

func (fileForm) touch(d disk.FS, path string) error {
	return d.Do("mark", path, func() error {
		f, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o666)
		if err != nil {
			return err
		}
		return f.Close()
	})
}

func (fileForm) move(d disk.FS, from, to string) error {
	return d.Do("rename", to, func() error { return disk.RenameNew(from, to) })
}

func (fileForm) publish(d disk.FS, path string, options DraftOptions, write func(io.Writer) error) error {
	draft, err := NewDraft(d, path, options)
	if err != nil {
		return err
	}
	if err = write(draft); err == nil {
		err = draft.Publish()
	}
	return errors.Join(err, draft.Discard())
}

type pendingFile struct {
	*Draft
	dirs    *Dirs
	place   Stamp
	written func()
}

func (fileForm) create(d *Dirs, index int, size int64, permissions disk.Permissions) (Pending, error) {
	dir, written := d.place(index, size)
	place := d.placeOf(index, dir)
	// A file that has the name already may be another attempt's, so only the commit decides whether to replace it.
	options := DraftOptions{
		Replace: true, Sync: d.Sync, Staging: d.Staging[dir], Mode: permissions.Mode, Audience: permissions.Audience,
	}
	draft, err := NewDraft(d.FS, d.Path(place), options)
	if err != nil {
		written()
		return nil, err
	}
	p := &pendingFile{Draft: draft, dirs: d, place: place, written: sync.OnceFunc(written)}
	if err := p.Reserve(0, size); err != nil {
		return nil, errors.Join(err, p.Discard())
	}
	return p, nil
}

// Finish finishes the draft, and frees its disk for the next file.
func (p *pendingFile) Finish() error {
	defer p.written()
	return p.Draft.Finish()
}

// Discard discards the draft, and frees its disk for the next file.
func (p *pendingFile) Discard() error {
	defer p.written()
	return p.Draft.Discard()
}

func (p *pendingFile) Dir() string { return p.dirs.Paths[p.place.Dir] }

func (p *pendingFile) Stamp() (Stamp, error) {
	info, err := p.Stat()
	if err != nil {
		return Stamp{}, err
	}
	return stampOf(p.place, info), nil
}

func (p *pendingFile) Commit(earlier []Stamp) (Stamp, error) {
	finished, err := p.Stamp()
	if err != nil {
		return Stamp{}, err
	}
	err = p.dirs.commit(p.place, earlier, func(replace bool) error {
		p.options.Replace = replace
		return p.Publish()
	})
	if err != nil {
		return Stamp{}, err
	}
	// Where a rename is a copy, as on some object stores, the rename changes all of the stamp but the size.
	committed, err := p.dirs.stamp(p.place)
	if err == nil && committed.Size != finished.Size {
		return Stamp{}, changedError(p.name)
	}
	return committed, err
}

// isProtected reports whether the sticky bit of a file's directory keeps this user from removing the file.
func isProtected(path string) bool {
	user := uint32(os.Geteuid())
	var dir, file unix.Stat_t
	if user == 0 || unix.Stat(filepath.Dir(path), &dir) != nil || dir.Mode&unix.S_ISVTX == 0 || dir.Uid == user {
		return false
	}
	return unix.Lstat(path, &file) == nil && file.Uid != user
}
