package storage

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Lasting is the hidden directory in which the unfinished files of a job that can be resumed wait. Unlike scratch,
// it outlasts its process, and goes only with its job or when another job writes the same output.
type Lasting struct {
	// Parent has the output, which is the file Name there, or without a name all of Parent.
	Parent, Name string
	Job          string
}

func (l Lasting) prefix() string {
	return fmt.Sprintf(".dsort-job-%08x-", crc32.ChecksumIEEE([]byte(l.Name)))
}

// Path returns where the directory is.
func (l Lasting) Path() string { return filepath.Join(l.Parent, l.prefix()+l.Job) }

// Make makes the directory, if it is missing.
func (l Lasting) Make() error {
	if err := os.Mkdir(l.Path(), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return cannotWriteIn(l.Parent, err)
	}
	return nil
}

// Sync makes the directory and the names in it durable.
func (l Lasting) Sync(files FS) error {
	return errors.Join(files.SyncDir(l.Path()), files.SyncDir(l.Parent), files.syncParent(l.Parent))
}

// Remove removes the directory, with all in it.
func (l Lasting) Remove() error { return (&Scratch{Path: l.Path()}).Remove() }

// RemoveOthers removes what other jobs have left of this output, as far as it can.
func (l Lasting) RemoveOthers() {
	entries, _ := os.ReadDir(l.Parent)
	for _, entry := range entries {
		if job, found := strings.CutPrefix(entry.Name(), l.prefix()); found && job != l.Job && entry.IsDir() {
			_ = Lasting{l.Parent, l.Name, job}.Remove()
		}
	}
}
