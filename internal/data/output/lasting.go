package output

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
)

// Lasting is a job's hidden directory beside its output, or its hidden prefix in a store. It holds the unfinished files
// of a job that can be resumed, and the finished files of a job that has yet to replace an earlier result. Unlike
// scratch, it outlasts its process. It is removed when its job ends, or when another job writes the same output.
type Lasting struct {
	// The output is the file Name in Parent, or all of Parent if Name is empty.
	Parent, Name string
	Job          string
}

func (l Lasting) prefix() string {
	return fmt.Sprintf(".dsort-job-%08x-", crc32.ChecksumIEEE([]byte(l.Name)))
}

// Path returns where the directory is.
func (l Lasting) Path() string { return location.Join(l.Parent, l.prefix()+l.Job) }

// Make makes the directory, if it is missing.
func (l Lasting) Make() error { return formOf(l.Parent).makeDir(l.Path()) }

// Probe proves, before any work, that the store takes the requests that writing the output needs. With moves, that
// includes replacing an earlier result. The probe leaves nothing behind.
func (l Lasting) Probe(files disk.FS, moves bool) error {
	return files.Store().Probe(location.ObjectAt(l.Path()).AsDirectory(), moves)
}

// Sync makes the directory and the names in it durable.
func (l Lasting) Sync(files disk.FS) error {
	return errors.Join(files.SyncDir(l.Path()), files.SyncDir(l.Parent), files.SyncParent(l.Parent))
}

// Remove removes the directory, with all that it holds.
func (l Lasting) Remove(files disk.FS) error { return formOf(l.Parent).removeAll(files, l.Path()) }

// others returns the hidden directories that other jobs have left for this output, if it can list them.
func (l Lasting) others(files disk.FS) (others []Lasting) {
	names, _ := formOf(l.Parent).names(files, l.Parent, l.prefix()) // leftovers are no reason to stop a job
	for _, name := range names {
		if job := name[len(l.prefix()):]; job != l.Job {
			others = append(others, Lasting{l.Parent, l.Name, job})
		}
	}
	return others
}

// RemoveOthers removes the hidden directories that other jobs have left for this output. It ignores failures.
func (l Lasting) RemoveOthers(files disk.FS) {
	for _, other := range l.others(files) {
		_ = other.Remove(files)
	}
	// A job that was killed may have left uploads, and no object.
	isOthers := func(path string) bool { return !strings.HasPrefix(path, l.prefix()+l.Job+"/") }
	_ = formOf(l.Parent).abortUploads(files, l.Parent, l.prefix(), isOthers)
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
