package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// ChangedError says that an input is not what it was when the job began.
type ChangedError struct{ Path string }

func (e *ChangedError) Error() string {
	return fmt.Sprintf("input %s changed during the job; run it again when nothing writes there", e.Path)
}

// Verify returns a ChangedError if the file has been written, replaced or removed since it was listed.
func (f Input) Verify() error {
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

// Verify is the input's own, as a call that the disks watch.
func (d FS) Verify(f Input) error {
	return d.Disks.watch(call{op: "stat", path: f.Path, device: f.Device}, f.Verify)
}

// Use opens the file for the time of one call.
func (f Input) Use(fs FS, use func(*File) error) error {
	file, err := fs.Open(f.Path)
	if err == nil {
		err = errors.Join(use(file), file.Close())
	}
	return f.explain(err)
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
		if !filepath.IsAbs(f.Path) {
			files[i].Path = here + string(filepath.Separator) + f.Path
		}
	}
	return err
}

// Evict drops the files from the page cache.
func Evict(fs FS, files []Input) error {
	for _, file := range files {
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
}

func (f Input) MarshalJSON() ([]byte, error) {
	return json.Marshal(wireInput{[]byte(f.Path), f.Size, f.ModTime, f.Device, f.inode})
}

func (f Input) GobEncode() ([]byte, error)   { return f.MarshalJSON() }
func (f *Input) GobDecode(text []byte) error { return f.UnmarshalJSON(text) }

func (f *Input) UnmarshalJSON(text []byte) error {
	var wire wireInput
	err := json.Unmarshal(text, &wire)
	*f = Input{Path: string(wire.Path), Size: wire.Size, ModTime: wire.ModTime, Device: wire.Device}
	f.inode, f.foreign = wire.Inode, true
	return err
}
