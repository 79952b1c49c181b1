package sortjob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/journal"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
)

// fileSink is one output file, which all merges write at once under a hidden name.
type fileSink struct {
	fileOptions
	claim *storage.Claim
	// lasting is where the file waits if the job can be resumed. Otherwise that is the claim's scratch.
	lasting storage.Lasting
	// draft is nil if an earlier process has published the file, and ended before it could say so.
	draft   *storage.Draft
	mapping *storage.Mapping // nil if the merges write

	opening sync.Once
	openErr error
	size    atomic.Int64
	writers atomic.Int64
}

type fileOptions struct {
	files          storage.FS
	name           string
	force, durable bool
	threads        int
	journal        *journal.Journal
	stallTimeout   time.Duration
}

// directThreads can copy records faster than the kernel lets them into one file's cache.
const directThreads = 8

func newFileSink(options fileOptions) (*fileSink, error) {
	target, err := storage.Resolve(options.name)
	if err != nil {
		return nil, err
	}
	s := &fileSink{fileOptions: options}
	s.lasting = storage.Lasting{Parent: filepath.Dir(target), Name: filepath.Base(target)}
	if err := s.guard("claim", s.claimDraft); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *fileSink) guard(op string, work func() error) error {
	return s.files.Disks.Guard(s.stallTimeout, op, s.dir(), work)
}

func (s *fileSink) claimDraft() (err error) {
	if s.claim, err = storage.ClaimShared([]string{s.dir()}); err != nil {
		return err
	}
	options := storage.DraftOptions{Replace: s.force, Sync: s.durable, Staging: s.claim.Scratch[0]}
	published := false
	if s.journal != nil {
		s.lasting.Job = string(s.journal.Job())
		options.Staging, options.Lasting = s.lasting.Path(), true
		if published, err = s.findEarlier(); err == nil {
			err = s.lasting.Make()
		}
	}
	if err == nil && !published {
		s.draft, err = s.files.NewDraft(s.name, options)
	}
	if err != nil {
		return errors.Join(err, s.removeUnlessResumable(), s.claim.Release(false))
	}
	return nil
}

// findEarlier refuses to resume without the partitions that the journal calls written.
func (s *fileSink) findEarlier() (published bool, _ error) {
	var size int64
	var written, whole bool
	for _, r := range s.journal.Past {
		if r.Plan != nil && len(r.Plan.Members) > 0 {
			size = storage.TotalSize(r.Plan.Members[0].Files)
		}
		written, whole = written || r.Result != nil && r.Result.Granted, whole || r.Whole != nil
	}
	path := storage.LastingDraft(s.lasting.Path())
	info, err := os.Stat(path)
	if output, outputErr := os.Stat(s.name); whole && outputErr == nil {
		// A move may leave both names behind.
		published = errors.Is(err, fs.ErrNotExist) || err == nil && info.ModTime().Equal(output.ModTime())
		if published {
			path, info, err = s.name, output, nil
		}
	}
	if written && (err != nil || info.Size() != size) {
		return false, fmt.Errorf("the unfinished output %s has been removed or cut; remove %s to start again",
			path, s.journal.Dir)
	}
	if written {
		s.size.Store(size)
	}
	return published, nil
}

func (s *fileSink) open(size int64) error {
	s.opening.Do(func() { s.openErr = s.reserve(size) })
	return s.openErr
}

// reserve also chooses how the threads write, so that they do not queue for the file's lock.
func (s *fileSink) reserve(size int64) (err error) {
	if s.draft == nil {
		return fmt.Errorf("%s was not synced before this host restarted; remove it and %s", s.name, s.journal.Dir)
	}
	s.lasting.RemoveOthers()
	if err := s.draft.Reserve(0, size); err != nil {
		return err
	}
	s.size.Store(size)
	if s.journal != nil {
		// The next process knows the file by its size, which not every file system has reserved.
		if err := s.draft.OS.Truncate(size); err != nil {
			return err
		}
		if err := errors.Join(s.draft.Sync(), s.claim.Sync(s.files), s.lasting.Sync(s.files)); err != nil {
			return err
		}
	}
	s.mapping, err = s.draft.MapForWriting(size)
	if s.mapping == nil && s.durable && s.threads >= directThreads {
		s.draft.BypassCache()
	}
	return err
}

func (*fileSink) inOrder() bool  { return false }
func (s *fileSink) dir() string  { return s.lasting.Parent }
func (s *fileSink) taken() int64 { return s.size.Load() }

func (s *fileSink) path() string {
	if s.draft == nil {
		return s.name
	}
	return s.draft.OS.Name()
}

func (s *fileSink) sync() error {
	if s.draft == nil {
		return nil
	}
	return s.draft.Finish()
}

func (s *fileSink) write(ctx context.Context, options storage.WriterOptions, records io.Reader, size int64) error {
	s.writers.Add(1)
	defer s.writers.Add(-1)
	var err error
	if s.mapping != nil && options.Step == storage.MaxWriteStep { // or else it has no memory for huge pages
		var written int64
		if written, err = s.mapping.Fill(ctx, options, records, size); err == nil {
			err = checkSize(written, size)
		}
	} else {
		err = writeRecords(ctx, s.draft.File, options, records, size)
	}
	if err == nil && s.journal != nil && s.durable { // the journal is about to call the partition written
		err = options.Meter.WriteWait.Time(1, s.draft.Sync)
	}
	// The kernel reports a failed write-back only once, so no later attempt could trust this file.
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == s.draft.OS.Name() {
		return fatal(err)
	}
	return err
}

func (s *fileSink) commit(trial *resultfile.Trial) error {
	start := time.Now()
	err := s.guard("publish a file in", func() error {
		if s.draft == nil {
			return s.files.SyncDir(s.dir())
		}
		return s.draft.Publish()
	})
	trial.Seconds += time.Since(start).Seconds()
	return err
}

// release removes the file, unless it was committed or another process may finish it.
func (s *fileSink) release() error {
	return s.guard("clean up", func() (err error) {
		if s.writers.Load() == 0 { // one that has stalled may still wake
			err = s.mapping.Close()
		}
		return errors.Join(err, s.removeUnlessResumable(), s.claim.Release(false))
	})
}

func (s *fileSink) removeUnlessResumable() (err error) {
	switch resumable := s.journal.IsResumable(); {
	case resumable && s.draft != nil:
		s.draft.Leave()
		return nil
	case resumable:
		return nil
	case s.draft != nil:
		err = s.draft.Discard()
	}
	if s.journal != nil {
		err = errors.Join(err, s.lasting.Remove())
	}
	return err
}
