package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// MaxInputs is the most files that one list holds.
const MaxInputs = 1_000_000

// UnfinishedMarker starts the name of the entry that an output directory or prefix holds until its job has succeeded.
const UnfinishedMarker = ".dsort-unfinished"

// Input is an input file as it was when it was listed.
type Input struct {
	Path    string
	Size    int64
	ModTime int64  // nanoseconds since 1970; for an object, a hash of its ETag
	Device  Device // on the host that listed it
	inode   uint64
	etag    string
	foreign bool // another process listed it, whose inode numbers may not be ours
}

// Listing is the files of a job in input order.
type Listing struct {
	Files   []Input
	Skipped int // entries whose names start with "." or "_"
}

// TotalSize returns the total size of the files.
func TotalSize(files []Input) (total int64) {
	for _, f := range files {
		total += f.Size
	}
	return total
}

// ListInputs expands paths in the order given. A directory stands for its regular files, recursively and
// in byte order of their paths. Links are followed. Every file must be readable and reached only once.
func (d FS) ListInputs(paths []string) (Listing, error) { return d.ListWithin(paths, 0) }

// ListWithin is ListInputs for a process with so many bytes of memory. Zero means that it has no budget.
func (d FS) ListWithin(paths []string, memory int64) (Listing, error) {
	l := lister{fs: d, memory: memory, seen: map[fileID]string{}}
	for _, path := range paths {
		first := len(l.Files)
		if err := formOf(path).list(&l, path); err != nil {
			return Listing{}, err
		}
		slices.SortFunc(l.Files[first:], func(a, b Input) int { return strings.Compare(a.Path, b.Path) })
	}
	return l.Listing, nil
}

// ListInputs is that of the zero FS.
func ListInputs(paths []string) (Listing, error) { return FS{}.ListInputs(paths) }

type fileID struct {
	device Device
	inode  uint64
}

func idOf(info fs.FileInfo) fileID {
	st := info.Sys().(*syscall.Stat_t)
	return fileID{device: Device(st.Dev), inode: st.Ino}
}

type lister struct {
	Listing
	fs     FS
	memory int64
	seen   map[fileID]string
}

func (l *lister) see(id fileID, path string) error {
	if earlier, twice := l.seen[id]; twice && earlier == path {
		return fmt.Errorf("input %s is reached through two inputs, so its data would count twice; name it once", path)
	} else if twice {
		return fmt.Errorf("input %s is the same as %s, so its data would count twice; name it once", path, earlier)
	}
	l.seen[id] = path
	return nil
}

func (l *lister) addFile(file Input) error {
	if len(l.Files) == MaxInputs {
		return fmt.Errorf("more than %d input files at %s; join some of them", MaxInputs, file.Path)
	}
	l.Files = append(l.Files, file)
	return nil
}

func isHidden(name string) bool { return name[0] == '.' || name[0] == '_' }

func (fileForm) list(l *lister, path string) error { return l.add(path) }

func (l *lister) add(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		if target, linkErr := os.Readlink(path); linkErr == nil && errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("input %s is a dangling link to %s; mend or remove it", path, target)
		}
		return unreadable(path, err)
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return fmt.Errorf("input %s is a %s, not a regular file", path, kindOf(info.Mode()))
	}
	// Counting directories too ends loops of links.
	id := idOf(info)
	if err := l.see(id, path); err != nil {
		return err
	}
	if info.IsDir() {
		return l.addDir(path)
	}
	f, err := os.Open(path)
	if err != nil {
		return unreadable(path, err)
	}
	return errors.Join(f.Close(), l.addFile(Input{
		Path: path, Size: info.Size(), ModTime: info.ModTime().UnixNano(), Device: id.device, inode: id.inode,
	}))
}

func (l *lister) addDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return unreadable(dir, err)
	}
	for _, entry := range entries {
		name := entry.Name()
		if isHidden(name) {
			l.Skipped++
			continue
		}
		// filepath.Join would resolve ".." by spelling, which is wrong after a link.
		if err := l.add(strings.TrimSuffix(dir, "/") + string(filepath.Separator) + name); err != nil {
			return err
		}
	}
	return nil
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read input %s: %w", path, err)
}

func kindOf(mode fs.FileMode) string {
	switch {
	case mode&fs.ModeNamedPipe != 0:
		return "FIFO"
	case mode&fs.ModeSocket != 0:
		return "socket"
	}
	return "device"
}
