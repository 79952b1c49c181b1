package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
)

// ChangedError says that an input is not what it was when the job began.
type ChangedError struct{ Path string }

func (e *ChangedError) Error() string {
	return fmt.Sprintf("input %s changed during the job; run it again when nothing writes there", e.Path)
}

// Verify returns a ChangedError if the input has been written, replaced or removed since it was listed.
func (f File) Verify() error { return sourceOf(f.Path).verify(f) }

func (fileSource) verify(f File) error {
	info, err := os.Stat(f.Path)
	if err != nil && !os.IsNotExist(err) {
		return unreadable(f.Path, err)
	}
	if err != nil || info.Size() != f.Size || info.ModTime().UnixNano() != f.ModTime ||
		f.inode != 0 && !f.foreign && disk.IDOf(info).Inode != f.inode {
		return &ChangedError{f.Path}
	}
	return nil
}

// Inode returns the number that the file has on the host that listed it.
func (f File) Inode() uint64 { return f.inode }

// IsSame reports whether two listings show one file, as far as its size and time tell. A path may be spelt in another
// way, and an inode may get another number when its host restarts, so either the path or the inode must match.
func (f File) IsSame(other File) bool {
	sameFile := f.Path == other.Path || f.inode != 0 && f.inode == other.inode
	return sameFile && f.Size == other.Size && f.ModTime == other.ModTime
}

// ReadExisting lets use read any part of the file or the object that writing to path would replace.
// It fails with fs.ErrNotExist if there is none.
func ReadExisting(d disk.FS, path string, use func(*io.SectionReader) error) error {
	existing, err := sourceOf(path).stat(d, path)
	if err != nil {
		return err
	}
	return existing.Use(d, Access{Random: true}, func(r Reader) error {
		return use(io.NewSectionReader(wholeReads{r}, 0, existing.Size))
	})
}

func (fileSource) stat(_ disk.FS, path string) (File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return File{}, err
	}
	return fileOf(path, info), nil
}

func fileOf(path string, info os.FileInfo) File {
	id := disk.IDOf(info)
	return File{Path: path, Size: info.Size(), ModTime: info.ModTime().UnixNano(), Device: id.Device, inode: id.Inode}
}

// Open opens the file or the object.
func (f File) Open(fs disk.FS, access Access) (Reader, error) {
	return sourceOf(f.Path).open(fs, f, access)
}

func (fileSource) open(d disk.FS, in File, access Access) (Reader, error) {
	file, err := d.Open(in.Path)
	if err != nil {
		return nil, err
	}
	if access.Random {
		file.ReadsAreRandom()
	}
	return file, nil
}

// Use opens the input, calls use, and closes the input.
func (f File) Use(fs disk.FS, access Access, use func(Reader) error) error {
	reader, err := f.Open(fs, access)
	if err == nil {
		err = errors.Join(use(reader), reader.Close())
	}
	return f.explain(err)
}

// ReadWhole calls use with the whole input as a stream.
func (f File) ReadWhole(fs disk.FS, use func(io.Reader) error) error {
	return f.Use(fs, Access{End: f.Size}, func(r Reader) error {
		return use(io.NewSectionReader(wholeReads{r}, 0, f.Size))
	})
}

type wholeReads struct{ Reader }

func (r wholeReads) ReadAt(p []byte, offset int64) (int, error) {
	if err := r.Reader.ReadAt(p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// explain blames a failure on a change of the file, if there was one.
func (f File) explain(err error) error {
	if err == nil {
		return nil
	}
	if changed := f.Verify(); changed != nil {
		return changed
	}
	return err
}

// MakeAbsolute puts the working directory before relative paths.
func MakeAbsolute(files []File) error {
	here, err := os.Getwd()
	for i, f := range files {
		if location.IsRelative(f.Path) {
			files[i].Path = here + string(filepath.Separator) + f.Path
		}
	}
	return err
}

// Evict drops the files from the page cache.
func Evict(fs disk.FS, files []File) error {
	for _, file := range files {
		if file.IsObject() {
			continue
		}
		f, err := fs.Open(file.Path)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Evict(0, 0), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// wireInput carries a path as bytes, since JSON strings cannot hold every file name.
type wireInput struct {
	Path          []byte
	Size, ModTime int64
	Device        disk.Device
	Inode         uint64
	ETag          string `json:",omitempty"`
}

func (f File) MarshalJSON() ([]byte, error) {
	return json.Marshal(wireInput{[]byte(f.Path), f.Size, f.ModTime, f.Device, f.inode, f.etag})
}

func (f *File) UnmarshalJSON(text []byte) error {
	var wire wireInput
	err := json.Unmarshal(text, &wire)
	*f = File{
		Path: string(wire.Path), Size: wire.Size, ModTime: wire.ModTime, Device: wire.Device,
		inode: wire.Inode, etag: wire.ETag, foreign: true,
	}
	return err
}
