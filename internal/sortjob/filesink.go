package sortjob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
)

// fileSink is one output file, which all merges write at once under a hidden name.
type fileSink struct {
	claim *storage.Claim
	draft *storage.Draft
	// reserve waits for the first write, so that the check for space does not count the file twice.
	reserve func() error
	mapped  bool // set by reserve
}

// directThreads can copy records faster than the kernel lets them into one file's cache.
const directThreads = 8

func newFileSink(files storage.FS, name string, force, durable bool) (*fileSink, error) {
	target, err := storage.Resolve(name)
	if err != nil {
		return nil, err
	}
	claim, err := storage.ClaimShared([]string{filepath.Dir(target)})
	if err != nil {
		return nil, err
	}
	draft, err := files.NewDraft(name, storage.DraftOptions{Replace: force, Sync: durable, Staging: claim.Scratch[0]})
	if err != nil {
		return nil, errors.Join(err, claim.Release(false))
	}
	return &fileSink{claim: claim, draft: draft}, nil
}

// expect also chooses how the threads write, so that they do not queue for the file's lock.
func (s *fileSink) expect(size int64, threads int, durable bool) {
	s.reserve = sync.OnceValue(func() (err error) {
		if err := s.draft.Reserve(0, size); err != nil {
			return err
		}
		s.mapped, err = s.draft.SuitsMappedWrites(size)
		if !s.mapped && durable && threads >= directThreads {
			s.draft.BypassCache()
		}
		return err
	})
}

func (*fileSink) inOrder() bool { return false }
func (s *fileSink) dir() string { return s.claim.Paths[0] }
func (s *fileSink) sync() error { return s.draft.Finish() }

func (s *fileSink) write(ctx context.Context, options storage.WriterOptions, records io.Reader, size int64) error {
	if err := s.reserve(); err != nil {
		return fatal(err)
	}
	write := writeRecords
	if s.mapped && options.Step == storage.MaxWriteStep { // or else it has no memory for huge pages
		write = mapRecords
	}
	err := write(ctx, s.draft.File, options, records, size)
	// The kernel reports a failed write-back only once, so no later attempt could trust this file.
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == s.draft.OS.Name() {
		return fatal(err)
	}
	return err
}

func mapRecords(
	ctx context.Context, f *storage.File, options storage.WriterOptions, records io.Reader, size int64,
) error {
	written, err := f.FillMapped(ctx, options, records, size)
	if err != nil {
		return err
	}
	return checkSize(written, size)
}

func (s *fileSink) commit(trial *resultfile.Trial) error {
	start := time.Now()
	err := s.draft.Publish()
	trial.Seconds += time.Since(start).Seconds()
	return err
}

// release removes the file, unless it was committed.
func (s *fileSink) release() error { return errors.Join(s.draft.Discard(), s.claim.Release(false)) }
