package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// ChangedError says that an input is not what it was when the job began.
type ChangedError struct{ Path string }

func (e *ChangedError) Error() string {
	return fmt.Sprintf("input %s changed during the job; run it again when nothing writes there", e.Path)
}

// Verify returns a ChangedError if the file has been written, replaced or removed since it was listed. An object
// needs no such look, since each read of it has that condition.
func (f Input) Verify() error {
	if f.IsObject() {
		return nil
	}
	info, err := os.Stat(f.Path)
	if err != nil && !os.IsNotExist(err) {
		return unreadable(f.Path, err)
	}
	if err != nil || info.Size() != f.Size || info.ModTime().UnixNano() != f.ModTime ||
		f.inode != 0 && !f.foreign && idOf(info).inode != f.inode {
		return &ChangedError{f.Path}
	}
	return nil
}

// IsSame reports whether two listings show one file, as far as its size and time tell. A path may be spelt in another
// way, and an inode may get another number when its host restarts, so one of the two is enough.
func (f Input) IsSame(other Input) bool {
	sameFile := f.Path == other.Path || f.inode != 0 && f.inode == other.inode
	return sameFile && f.Size == other.Size && f.ModTime == other.ModTime
}

// Verify is the input's own, as a call that the disks watch.
func (d FS) Verify(f Input) error {
	return d.Disks.watch(call{op: "stat", path: f.Path, device: f.Device}, f.Verify)
}

// Open opens the file or the object.
func (f Input) Open(fs FS, access Access) (Reader, error) { return formOf(f.Path).open(fs, f, access) }

func (fileForm) open(d FS, in Input, access Access) (Reader, error) {
	file, err := d.Open(in.Path)
	if err != nil {
		return nil, err
	}
	if access.Random {
		file.ReadsAreRandom()
	}
	return file, nil
}

// Use opens the input for the time of one call.
func (f Input) Use(fs FS, access Access, use func(Reader) error) error {
	reader, err := f.Open(fs, access)
	if err == nil {
		err = errors.Join(use(reader), reader.Close())
	}
	return f.explain(err)
}

// ReadWhole gives use the input as a stream.
func (f Input) ReadWhole(fs FS, use func(io.Reader) error) error {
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
func (f Input) explain(err error) error {
	if err == nil {
		return nil
	}
	if changed := f.Verify(); changed != nil {
		return changed
	}
	return err
}

// MakeAbsolute puts the working directory before relative paths.
func MakeAbsolute(files []Input) error {
	here, err := os.Getwd()
	for i, f := range files {
		if IsRelative(f.Path) {
			files[i].Path = here + string(filepath.Separator) + f.Path
		}
	}
	return err
}

// Evict drops the files from the page cache.
func Evict(fs FS, files []Input) error {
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
	Device        Device
	Inode         uint64
	ETag          string `json:",omitempty"`
}

func (f Input) MarshalJSON() ([]byte, error) {
	return json.Marshal(wireInput{[]byte(f.Path), f.Size, f.ModTime, f.Device, f.inode, f.etag})
}

func (f *Input) UnmarshalJSON(text []byte) error {
	var wire wireInput
	err := json.Unmarshal(text, &wire)
	*f = Input{Path: string(wire.Path), Size: wire.Size, ModTime: wire.ModTime, Device: wire.Device}
	f.inode, f.etag, f.foreign = wire.Inode, wire.ETag, true
	return err
}
