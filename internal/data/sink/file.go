package sink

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
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
)

// FileOptions describes a sink that is one file.
type FileOptions struct {
	FS           disk.FS
	Name         string
	Force, Sync  bool
	Threads      int
	Audience     disk.Audience
	StallTimeout time.Duration
	// Resumable is set if another process may finish the file.
	Resumable *Resumable
}

// Resumable is what a file must know of a job that outlasts its process.
type Resumable struct {
	Job string
	// State is the directory that the user removes to start the job again.
	State string
	// Size is the output's size, if an earlier process has planned the job. Written says that an earlier process has
	// written some partition.
	Size    int64
	Written bool
	// Unfinished reports whether the job can still be resumed, so that the file must stay.
	Unfinished func() bool
}

// file is written by all merges at once, under a hidden name.
type file struct {
	FileOptions
	claim *scratch.Claim
	// lasting is where the file waits if the job can be resumed. Otherwise the file waits in the claim's scratch.
	lasting output.Lasting
	// draft is nil if an earlier process has committed the file, and ended before it could record that.
	draft   *output.FileDraft
	mapping *disk.Mapping // nil if the merges use write calls

	opening sync.Once
	openErr error
	writers atomic.Int64
	// size is the disk space that the file has, and abandoned is the space of other jobs' unfinished files.
	size                atomic.Int64
	abandoned, replaced int64
}

// directThreads can copy records faster than the kernel lets them into one file's cache.
const directThreads = 8

// NewFile refuses, before any work, a name that is taken or that cannot be written.
func NewFile(options FileOptions) (Sink, error) {
	target, err := location.Resolve(options.Name)
	if err != nil {
		return nil, err
	}
	s := &file{FileOptions: options, lasting: output.Lasting{Parent: filepath.Dir(target), Name: filepath.Base(target)}}
	return s, s.guard("claim", s.claimDraft)
}

func (s *file) guard(op string, work func() error) error {
	return s.FS.Disks.Guard(s.StallTimeout, op, s.lasting.Parent, work)
}

func (s *file) claimDraft() (err error) {
	if s.claim, err = scratch.ClaimShared([]string{s.lasting.Parent}); err != nil {
		return err
	}
	options := output.DraftOptions{Replace: s.Force, Sync: s.Sync, Staging: s.claim.Scratch[0], Audience: s.Audience}
	committed := false
	if s.Resumable != nil {
		s.lasting.Job = s.Resumable.Job
		options.Staging = s.lasting.Path()
		options.Lasting = true
		committed = s.findEarlier()
		err = s.lasting.Make()
	}
	s.abandoned = s.lasting.OthersSize()
	if earlier, statErr := os.Stat(s.Name); statErr == nil && !committed {
		s.replaced = earlier.Size()
	}
	if err == nil && !committed {
		s.draft, err = output.NewFileDraft(s.FS, s.Name, options)
	}
	if err != nil {
		return errors.Join(err, s.removeUnlessResumable(), s.claim.Release(false))
	}
	return nil
}

// findEarlier looks for the file of an earlier process, and reports whether that file seems to have its name already.
// Whichever file it finds, each partition in it counts only once its content is proved.
func (s *file) findEarlier() (committed bool) {
	size := s.Resumable.Size
	draft, err := os.Stat(output.LastingDraft(s.lasting.Path()))
	if named, namedErr := os.Stat(s.Name); s.Resumable.Written && namedErr == nil && named.Size() == size {
		// An interrupted move may leave both names behind.
		committed = errors.Is(err, fs.ErrNotExist) || err == nil && draft.ModTime().Equal(named.ModTime())
	}
	if committed {
		s.size.Store(size)
	} else if err == nil {
		s.size.Store(min(draft.Size(), size))
	}
	return committed
}

func (s *file) Describe() Description {
	d := Description{
		SlowFinish: s.Sync, Dir: s.lasting.Parent, Path: s.Name,
		Held: s.size.Load() + s.abandoned, Replaced: s.replaced,
	}
	if s.draft != nil {
		d.Path = s.draft.OS.Name()
	}
	return d
}

func (s *file) Open(size int64) error {
	s.opening.Do(func() { s.openErr = s.reserve(size) })
	return s.openErr
}

// reserve takes the file's disk space, and chooses how the threads write so that they do not queue for the file's lock.
func (s *file) reserve(size int64) (err error) {
	if s.draft == nil {
		return nil
	}
	s.lasting.RemoveOthers(s.FS)
	if err := s.draft.Expect(size); err != nil {
		return err
	}
	s.size.Store(size)
	if s.Resumable != nil {
		// The file may have been cut or extended while the job was down, and not every file system can reserve space.
		if err := s.draft.OS.Truncate(size); err != nil {
			return err
		}
		if err := errors.Join(s.draft.Sync(), s.claim.Sync(s.FS), s.lasting.Sync(s.FS)); err != nil {
			return err
		}
	}
	s.mapping, err = s.draft.MapForWriting(size)
	if s.mapping == nil && s.Sync && s.Threads >= directThreads {
		s.draft.BypassCache()
	}
	return err
}

func (s *file) Write(
	ctx context.Context, options disk.WriterOptions, records io.Reader, size int64,
) (written int64, err error) {
	if s.draft == nil {
		return 0, &BrokenError{fmt.Errorf("%s is not what the job wrote, and its unfinished file is gone; "+
			"remove %s to start again", s.Name, s.Resumable.State)}
	}
	s.writers.Add(1)
	defer s.writers.Add(-1)
	if s.mapping != nil && options.Step == disk.MaxWriteStep { // a merge with a smaller step cannot afford huge pages
		written, err = s.mapping.Fill(ctx, options, records, size)
	} else {
		written, err = Copy(ctx, s.draft.File, options, records)
	}
	if err == nil && s.Resumable != nil && s.Sync { // the journal is about to record the partition as written
		err = options.Meter.WriteWait.Time(1, s.draft.Sync)
	}
	// The kernel reports a failed write-back only once, so no later attempt could trust this file.
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == s.draft.OS.Name() {
		err = &BrokenError{err}
	}
	return written, err
}

func (s *file) Finish() error {
	if s.draft == nil {
		return nil
	}
	return s.draft.Finish()
}

func (s *file) Commit() error {
	return s.guard("publish a file in", func() error {
		if s.draft == nil {
			return s.FS.SyncDir(s.lasting.Parent)
		}
		return s.draft.Publish(s.Force)
	})
}

func (s *file) Discard() error {
	return s.guard("clean up", func() (err error) {
		if s.writers.Load() == 0 { // a writer that has stalled may still wake, and touch the mapping
			err = s.mapping.Close()
		}
		return errors.Join(err, s.removeUnlessResumable(), s.claim.Release(false))
	})
}

func (s *file) removeUnlessResumable() (err error) {
	if s.Resumable != nil && s.Resumable.Unfinished() {
		if s.draft != nil {
			s.draft.Leave()
		}
		return nil
	}
	if s.draft != nil {
		err = s.draft.Discard()
	}
	if s.Resumable != nil {
		err = errors.Join(err, s.lasting.Remove(s.FS))
	}
	return err
}
