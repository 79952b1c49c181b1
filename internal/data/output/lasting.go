package output

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/scratch"
)

// Lasting is a job's hidden directory beside its output, or its hidden prefix in a store. It holds the unfinished files
// of a job that can be resumed, and the finished files of a job that has yet to replace an earlier result. Unlike
// scratch, it outlasts its process, and goes only with its job or when another job writes the same output.
type Lasting struct {
	// Parent has the output, which is the file Name there, or without a name all of Parent.
	Parent, Name string
	Job          string
}

func (l Lasting) prefix() string {
	return fmt.Sprintf(".dsort-job-%08x-", crc32.ChecksumIEEE([]byte(l.Name)))
}

// Path returns where the directory is.
func (l Lasting) Path() string { return location.Join(l.Parent, l.prefix()+l.Job) }

// Make makes the directory, if it is missing. A store needs none.
func (l Lasting) Make() error {
	if location.IsObject(l.Parent) {
		return nil
	}
	if err := os.Mkdir(l.Path(), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return scratch.CannotWriteIn(l.Parent, err)
	}
	return nil
}

// Probe proves, before any work, that the store takes the requests that writing the output needs. With moves, that
// includes replacing an earlier result. It leaves nothing.
func (l Lasting) Probe(files disk.FS, moves bool) error {
	return files.Store().Probe(location.ObjectAt(l.Path()).AsDirectory(), moves)
}

// Sync makes the directory and the names in it durable.
func (l Lasting) Sync(files disk.FS) error {
	return errors.Join(files.SyncDir(l.Path()), files.SyncDir(l.Parent), files.SyncParent(l.Parent))
}

// Remove removes the directory, with all in it.
func (l Lasting) Remove(files disk.FS) error { return formOf(l.Parent).removeAll(files, l.Path()) }

// others returns what other jobs have left of this output, as far as that can be listed.
func (l Lasting) others(files disk.FS) (others []Lasting) {
	names, _ := formOf(l.Parent).names(files, l.Parent, l.prefix()) // what stays is no reason to stop a job
	for _, name := range names {
		if job := name[len(l.prefix()):]; job != l.Job {
			others = append(others, Lasting{l.Parent, l.Name, job})
		}
	}
	return others
}

// RemoveOthers removes what other jobs have left of this output, as far as it can.
func (l Lasting) RemoveOthers(files disk.FS) {
	for _, other := range l.others(files) {
		_ = other.Remove(files)
	}
	if location.IsObject(l.Parent) { // a job that was killed may have left uploads, and no object
		own := location.ObjectAt(l.Path()).AsDirectory()
		isOthers := func(key string) bool { return !strings.HasPrefix(key, own.Key) }
		_ = files.Store().AbortUploads(location.ObjectAt(location.Join(l.Parent, l.prefix())), isOthers)
	}
}

// OthersSize returns the disk space that RemoveOthers would free.
func (l Lasting) OthersSize() (total int64) {
	for _, other := range l.others(disk.FS{}) {
		entries, _ := os.ReadDir(other.Path()) // what cannot be listed cannot be removed either
		for _, entry := range entries {
			if info, err := os.Lstat(filepath.Join(other.Path(), entry.Name())); err == nil {
				total += info.Size()
			}
		}
	}
	return total
}
