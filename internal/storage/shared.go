package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/record"
)

// Shared is what a master asks of the storage that all its workers see. It need not see that itself.
// Open comes first, then Claim and, if that succeeds, in the end Release.
type Shared interface {
	// Open lists and checks the input. The paths are as the job spells them.
	Open(context.Context, SharedJob) (Listing, error)
	Claim(context.Context, SharedNeed) (SharedClaim, error)
	// Existing returns the files of the output that have the job's names.
	Existing(context.Context) ([]Stamp, error)
	// Clear removes some of those, and what abandoned jobs have left.
	Clear(context.Context, []Stamp) error
	// VerifyInput returns a ChangedError if an input is not as Open found it.
	VerifyInput(context.Context) error
	// CheckWhole is that of Dirs.
	CheckWhole(context.Context, SharedResult) error
	Release(context.Context, SharedEnd) error
}

// SharedJob is a job on shared storage.
type SharedJob struct {
	ID     string
	Inputs []string
	// Records, unless zero, is what each input must hold whole ones of.
	Records record.Layout
	Output  string
	Naming  Naming
	Sync    bool
	// Resumable keeps the unfinished files where they outlast the master. Overtakes says that a master which is only
	// stopped still holds the output.
	Resumable, Overtakes bool
	StallTimeout         time.Duration
}

// SharedNeed is what a job needs of its output: room for so many bytes, and perhaps the names of an earlier result.
type SharedNeed struct {
	Bytes   int64
	Replace bool
}

// SharedClaim is a master's hold on the output. All workers stage their files in one directory of the master's, so
// once that is gone none can commit any more.
type SharedClaim struct {
	Output, Staging string
	Scratch         []string
	Existing        []Stamp
}

// SharedResult is the files that a job may have committed, and how many it has in all.
type SharedResult struct {
	Granted []Stamp
	Count   int
}

// SharedEnd is how a job has ended. One that has neither succeeded nor can be resumed loses the files that it granted.
type SharedEnd struct {
	Succeeded, Resumable bool
	Granted              []Stamp
}

// SharedDirs is the Shared of a process that sees the storage.
type SharedDirs struct {
	Fault func(op, path string) error // see FS

	job   SharedJob
	files []Input
	disks Disks
	claim *Claim
	dirs  Dirs
}

func (s *SharedDirs) Open(_ context.Context, job SharedJob) (Listing, error) {
	listing, err := ListInputs(job.Inputs)
	if err == nil && job.Records.Size > 0 {
		err = CheckRecordFiles(listing.Files, job.Records)
	}
	if err == nil {
		err = CheckApart(job.Output, job.Inputs, listing.Files)
	}
	s.job, s.files = job, slices.Clone(listing.Files)
	return listing, errors.Join(err, MakeAbsolute(s.files))
}

// guard does work on the output, unless that stalls.
func (s *SharedDirs) guard(op string, work func() error) error {
	return s.disks.Guard(s.job.StallTimeout, op, s.dirs.Paths[0], work)
}

func (s *SharedDirs) lasting() Lasting { return Lasting{Parent: s.dirs.Paths[0], Job: s.job.ID} }

func (s *SharedDirs) Claim(_ context.Context, need SharedNeed) (SharedClaim, error) {
	var c SharedClaim
	err := s.disks.Guard(s.job.StallTimeout, "claim", s.job.Output, func() error {
		held, err := claim([]string{s.job.Output}, !s.job.Overtakes)
		if err != nil {
			return err
		}
		s.hold(held)
		c = SharedClaim{Output: held.Paths[0], Staging: held.Scratch[0], Scratch: held.Scratch}
		if c.Existing, err = s.checkOutput(need); err == nil && s.job.Resumable {
			c.Staging, err = s.lasting().Path(), s.lasting().Make()
		}
		if err != nil {
			s.claim = nil
			return errors.Join(err, held.Release(false))
		}
		return nil
	})
	if err != nil {
		return SharedClaim{}, err
	}
	return c, nil
}

// TakeOver takes the place of Open and, unless adopted is nil, of Claim, in a process that follows a lost one.
func (s *SharedDirs) TakeOver(job SharedJob, files []Input, adopted *Claim) error {
	if s.job, s.files = job, files; adopted != nil {
		s.hold(adopted)
	}
	return MakeAbsolute(s.files)
}

func (s *SharedDirs) hold(c *Claim) {
	s.claim, s.dirs = c, Dirs{FS: FS{Fault: s.Fault}, Naming: s.job.Naming, Sync: s.job.Sync, Paths: c.Paths}
}

func (s *SharedDirs) checkOutput(need SharedNeed) ([]Stamp, error) {
	existing, err := s.dirs.Replaceable(s.files)
	switch {
	case err != nil:
		return nil, err
	case len(existing) > 0 && !need.Replace:
		return nil, s.dirs.Refusal(existing[0])
	}
	return existing, CheckSpace(Need{Dirs: s.dirs.Paths, Bytes: need.Bytes - SizeOf(existing)})
}

func (s *SharedDirs) Existing(context.Context) ([]Stamp, error) {
	var existing []Stamp
	err := s.guard("list", func() (err error) {
		existing, err = s.dirs.Existing()
		return err
	})
	if err != nil {
		return nil, err
	}
	return existing, nil
}

func (s *SharedDirs) Clear(_ context.Context, files []Stamp) error {
	return s.guard("remove files in", func() error {
		s.lasting().RemoveOthers()
		if err := s.dirs.Remove(files); err != nil || !s.job.Resumable {
			return err
		}
		return errors.Join(s.claim.Sync(s.dirs.FS), s.dirs.SyncNames())
	})
}

// statsAtOnce hides the round trips to a file server.
const statsAtOnce = 32

// VerifyInput also finds a file that was replaced by one of the same size and time. Workers cannot, since the inodes
// that were listed here need not be theirs.
func (s *SharedDirs) VerifyInput(ctx context.Context) error {
	fs := FS{Disks: &s.disks}
	return s.disks.UnlessStalled(StallWatch{Timeout: s.job.StallTimeout}, func() error {
		return parallel.Each(ctx, statsAtOnce, len(s.files), func(_, i int) error { return fs.Verify(s.files[i]) })
	})
}

func (s *SharedDirs) CheckWhole(_ context.Context, r SharedResult) error {
	return s.guard("list", func() error { return s.dirs.CheckWhole(r.Granted, r.Count) })
}

// Release does nothing if there is no claim.
func (s *SharedDirs) Release(_ context.Context, end SharedEnd) error {
	c := s.claim
	if s.claim = nil; c == nil {
		return nil
	}
	return s.guard("clean up", func() error {
		err := c.RemoveScratch()
		if !end.Resumable {
			err = errors.Join(err, s.lasting().Remove())
		}
		if !end.Resumable && !end.Succeeded {
			err = errors.Join(err, s.dirs.Remove(end.Granted))
		}
		return errors.Join(err, c.Release(end.Succeeded))
	})
}
