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

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// fileSink is one output file, which all merges write at once under a hidden name.
type fileSink struct {
	fileOptions
	claim *scratch.Claim
	// lasting is where the file waits if the job can be resumed. Otherwise that is the claim's scratch.
	lasting output.Lasting
	// draft is nil if an earlier process has published the file, and ended before it could say so.
	draft   *output.Draft
	mapping *disk.Mapping // nil if the merges write

	opening sync.Once
	openErr error
	// size is the disk space that the file has. abandoned is what other jobs have left of it, and replaced is the size of
	// the earlier result.
	size                atomic.Int64
	abandoned, replaced int64
	writers             atomic.Int64
}

type fileOptions struct {
	files          disk.FS
	name           string
	force, durable bool
	threads        int
	audience       disk.Audience
	journal        *journal.Journal
	stallTimeout   time.Duration
}

// directThreads can copy records faster than the kernel lets them into one file's cache.
const directThreads = 8

func newFileSink(options fileOptions) (*fileSink, error) {
	target, err := location.Resolve(options.name)
	if err != nil {
		return nil, err
	}
	s := &fileSink{fileOptions: options}
	s.lasting = output.Lasting{Parent: filepath.Dir(target), Name: filepath.Base(target)}
	if err := s.guard("claim", s.claimDraft); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *fileSink) guard(op string, work func() error) error {
	return s.files.Disks.Guard(s.stallTimeout, op, s.dir(), work)
}

func (s *fileSink) claimDraft() (err error) {
	if s.claim, err = scratch.ClaimShared([]string{s.dir()}); err != nil {
		return err
	}
	options := output.DraftOptions{Replace: s.force, Sync: s.durable, Staging: s.claim.Scratch[0]}
	options.Audience = s.audience
	published := false
	if s.journal != nil {
		s.lasting.Job = string(s.journal.Job())
		options.Staging, options.Lasting = s.lasting.Path(), true
		published = s.findEarlier()
		err = s.lasting.Make()
	}
	s.abandoned = s.lasting.OthersSize()
	if earlier, statErr := os.Stat(s.name); statErr == nil && !published {
		s.replaced = earlier.Size()
	}
	if err == nil && !published {
		s.draft, err = output.NewDraft(s.files, s.name, options)
	}
	if err != nil {
		return errors.Join(err, s.removeUnlessResumable(), s.claim.Release(false))
	}
	return nil
}

// findEarlier looks for the file of an earlier process, and reports whether that seems to have its name already.
// Whichever file it is, each partition in it counts only once its content is proved.
func (s *fileSink) findEarlier() (published bool) {
	var size int64
	written := false
	for _, r := range s.journal.Past {
		if r.Plan != nil && len(r.Plan.Members) > 0 {
			size = input.TotalSize(r.Plan.Members[0].Files)
		}
		written = written || r.Result != nil && r.Result.Granted
	}
	draft, err := os.Stat(output.LastingDraft(s.lasting.Path()))
	if output, outputErr := os.Stat(s.name); written && outputErr == nil && output.Size() == size {
		// A move may leave both names behind.
		published = errors.Is(err, fs.ErrNotExist) || err == nil && draft.ModTime().Equal(output.ModTime())
	}
	if published {
		s.size.Store(size)
	} else if err == nil {
		s.size.Store(min(draft.Size(), size))
	}
	return published
}

func (s *fileSink) open(size int64) error {
	s.opening.Do(func() { s.openErr = s.reserve(size) })
	return s.openErr
}

// reserve also chooses how the threads write, so that they do not queue for the file's lock.
func (s *fileSink) reserve(size int64) (err error) {
	if s.draft == nil {
		return nil
	}
	s.lasting.RemoveOthers(s.files)
	if err := s.draft.Reserve(0, size); err != nil {
		return err
	}
	s.size.Store(size)
	if s.journal != nil {
		// The file may have been cut or extended while the job was down, and not every file system has reserved it.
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

func (*fileSink) inOrder() bool { return false }
func (s *fileSink) dir() string { return s.lasting.Parent }

func (s *fileSink) space() (free, replaced int64) { return s.size.Load() + s.abandoned, s.replaced }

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

func (s *fileSink) write(ctx context.Context, options disk.WriterOptions, records io.Reader, size int64) error {
	if s.draft == nil {
		return fatal(fmt.Errorf("%s is not what the job wrote, and its unfinished file is gone; "+
			"remove %s to start again", s.name, s.journal.Dir))
	}
	s.writers.Add(1)
	defer s.writers.Add(-1)
	var err error
	if s.mapping != nil && options.Step == disk.MaxWriteStep { // or else it has no memory for huge pages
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
		err = errors.Join(err, s.lasting.Remove(s.files))
	}
	return err
}
