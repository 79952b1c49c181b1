package sortjob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
)

// fileSink is one output file, which all merges write at once under a hidden name.
type fileSink struct {
	fs             storage.FS
	name           string // as the user gave it
	target, hidden string
	force, durable bool
	claim          *storage.Claim
	file           *storage.File // nil once it is closed
	// reserve waits for the first write, so that the check for space does not count the file twice.
	reserve func() error
}

func newFileSink(fs storage.FS, name string, force, durable bool) (s *fileSink, err error) {
	s = &fileSink{fs: fs, name: name, force: force, durable: durable}
	if s.target, err = storage.Resolve(name); err != nil {
		return nil, err
	}
	if _, err := s.earlier(); err != nil {
		return nil, err
	}
	if s.claim, err = storage.ClaimShared([]string{s.dir()}); err != nil {
		return nil, err
	}
	s.hidden = filepath.Join(s.claim.Scratch[0], "unfinished")
	if s.file, err = fs.Create(s.hidden); err != nil {
		return nil, cmp.Or(err, s.claim.Release(false))
	}
	return s, nil
}

// earlier returns the file that the output replaces, if there is one and it may.
func (s *fileSink) earlier() (fs.FileInfo, error) {
	info, err := os.Lstat(s.target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && !s.force:
		return nil, fmt.Errorf("%s exists already; choose another name, or use --force to replace it", s.name)
	}
	return info, err
}

func (s *fileSink) expect(size int64) {
	s.reserve = sync.OnceValue(func() error { return s.file.Reserve(size) })
}

func (*fileSink) inOrder() bool { return false }
func (s *fileSink) dir() string { return filepath.Dir(s.target) }
func (s *fileSink) sync() error { return s.file.Sync() }

func (s *fileSink) write(ctx context.Context, options storage.WriterOptions, records io.Reader, size int64) error {
	if err := s.reserve(); err != nil {
		return fatal(err)
	}
	err := writeRecords(ctx, s.file, options, records, size)
	// The kernel reports a failed write-back only once, so no later attempt could trust this file.
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == s.hidden {
		return fatal(err)
	}
	return err
}

func (s *fileSink) commit(trial *resultfile.Trial) error {
	defer func(start time.Time) { trial.Seconds += time.Since(start).Seconds() }(time.Now())
	replaced, err := s.earlier()
	if replaced != nil && replaced.Mode().IsRegular() {
		err = s.file.OS.Chmod(replaced.Mode().Perm())
	}
	if err := cmp.Or(err, s.closeFile()); err != nil {
		return err
	}
	if err := s.fs.Rename(s.hidden, s.target); err != nil || !s.durable {
		return err
	}
	return s.fs.SyncDir(s.dir())
}

func (s *fileSink) closeFile() error {
	f := s.file
	if s.file = nil; f == nil {
		return nil
	}
	return f.Close()
}

// release removes the file, unless it was committed.
func (s *fileSink) release() error { return cmp.Or(s.closeFile(), s.claim.Release(false)) }
