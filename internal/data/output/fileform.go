package output

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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

func (fileForm) stamp(_ disk.FS, path string, place Stamp) (Stamp, error) {
	return stampAt(path, place)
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

func (fileForm) erase(d disk.FS, path string) error { return d.Remove(path) }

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

// isProtected reports whether the sticky bit of a file's directory keeps this user from removing the file.
func isProtected(path string) bool {
	user := uint32(os.Geteuid())
	var dir, file unix.Stat_t
	if user == 0 || unix.Stat(filepath.Dir(path), &dir) != nil || dir.Mode&unix.S_ISVTX == 0 || dir.Uid == user {
		return false
	}
	return unix.Lstat(path, &file) == nil && file.Uid != user
}
