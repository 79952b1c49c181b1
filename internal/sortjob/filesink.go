package sortjob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
)

// fileSink is one output file, which all merges write at once under a hidden name.
type fileSink struct {
	claim *storage.Claim
	draft *storage.Draft
	// directly says that direct writes are the next best to a mapping.
	directly bool
	mapping  *storage.Mapping // nil if the merges write
}

// directThreads can copy records faster than the kernel lets them into one file's cache.
const directThreads = 8

func newFileSink(files storage.FS, name string, force, durable bool, threads int) (*fileSink, error) {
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
	return &fileSink{claim: claim, draft: draft, directly: durable && threads >= directThreads}, nil
}

// open also chooses how the threads write, so that they do not queue for the file's lock.
func (s *fileSink) open(size int64) (err error) {
	if err := s.draft.Reserve(0, size); err != nil {
		return err
	}
	s.mapping, err = s.draft.MapForWriting(size)
	if s.mapping == nil && s.directly {
		s.draft.BypassCache()
	}
	return err
}

func (*fileSink) inOrder() bool  { return false }
func (s *fileSink) dir() string  { return s.claim.Paths[0] }
func (s *fileSink) path() string { return s.draft.OS.Name() }
func (s *fileSink) sync() error  { return s.draft.Finish() }

func (s *fileSink) write(ctx context.Context, options storage.WriterOptions, records io.Reader, size int64) error {
	var err error
	if s.mapping != nil && options.Step == storage.MaxWriteStep { // or else it has no memory for huge pages
		var written int64
		if written, err = s.mapping.Fill(ctx, options, records, size); err == nil {
			err = checkSize(written, size)
		}
	} else {
		err = writeRecords(ctx, s.draft.File, options, records, size)
	}
	// The kernel reports a failed write-back only once, so no later attempt could trust this file.
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == s.draft.OS.Name() {
		return fatal(err)
	}
	return err
}

func (s *fileSink) commit(trial *resultfile.Trial) error {
	start := time.Now()
	err := s.draft.Publish()
	trial.Seconds += time.Since(start).Seconds()
	return err
}

// release removes the file, unless it was committed.
func (s *fileSink) release() error {
	return errors.Join(s.mapping.Close(), s.draft.Discard(), s.claim.Release(false))
}
