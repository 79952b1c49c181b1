package output

import (
	"os"
	"path/filepath"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/measure/meter"
)

// Footprint is what one process of a job reads and writes, in terms that mean the same to the other processes.
// It leaves out the input files and the old output, since the process sends those lists anyway.
type Footprint struct{ Reads, Writes []Place }

// Place is a file or a directory. A written path has a Place for itself, and one for each directory above it.
type Place struct {
	Path string // for messages
	Key  Key
}

// Key is the same for all processes that look at one file, by whatever path, mount or host. A directory
// changes too often to be known by its size and time, so its key holds only within one host.
type Key struct {
	Inode         uint64
	Size, ModTime int64       `json:",omitempty"`
	Boot          string      `json:",omitempty"`
	Device        disk.Device `json:",omitempty"`
}

// IsDir reports whether the key is a directory's.
func (k Key) IsDir() bool { return k.Boot != "" }

// KeyOf returns the key of an input file.
func KeyOf(f input.File) Key { return Key{Inode: f.Inode(), Size: f.Size, ModTime: f.ModTime} }

// Key returns the file's key.
func (s Stamp) Key() Key { return Key{Inode: s.Inode, Size: s.Size, ModTime: s.ModTime} }

// NewFootprint looks at the paths that a process reads and writes. It skips paths that do not exist, since
// those cannot be another process's input.
func NewFootprint(reads, writes []string) (f Footprint) {
	for _, path := range reads {
		f.Reads = appendPlace(f.Reads, path, path)
	}
	for _, path := range writes {
		if path == "" || stream.IsOutput(path) {
			continue
		}
		at, _ := location.Resolve(path) // a path that cannot be resolved cannot be written
		for ; at != filepath.Dir(at); at = filepath.Dir(at) {
			f.Writes = appendPlace(f.Writes, path, at)
		}
	}
	return f
}

func appendPlace(places []Place, name, path string) []Place {
	info, err := os.Stat(path)
	if err != nil {
		return places
	}
	switch id := disk.IDOf(info); {
	case info.IsDir():
		return append(places, Place{name, Key{Inode: id.Inode, Boot: meter.KernelID(), Device: id.Device}})
	case info.Mode().IsRegular():
		return append(places, Place{name, Key{Inode: id.Inode, Size: info.Size(), ModTime: info.ModTime().UnixNano()}})
	}
	return places
}
