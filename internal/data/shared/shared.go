// Package shared is a master's view of the storage that all its workers see.
package shared

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

// Storage is what a master asks of the storage that all its workers see. The master need not see the storage
// itself. It calls Open first, then Claim, and in the end Release if Claim has succeeded.
type Storage interface {
	// Open lists and checks the input. The paths are as the job spells them.
	Open(context.Context, Job) (input.Listing, error)
	Claim(context.Context, Need) (Claim, error)
	// Existing returns the files of the output that have the job's names.
	Existing(context.Context) ([]output.Stamp, error)
	// Begin readies the output for the job's files. See output.Dirs.Begin.
	Begin(context.Context, Start) error
	// VerifyInput returns a ChangedError if an input is not as Open found it.
	VerifyInput(context.Context) error
	// Finish takes one of the steps that turn the files into the result. See output.Dirs.Finish.
	Finish(context.Context, output.Finishing) error
	// Release gives up the claim, and returns the counts of all requests to an object store.
	Release(context.Context, End) (meter.StoreCounters, error)
}

// Job is a job on shared storage.
type Job struct {
	ID     string
	Inputs []string
	// Records, unless zero, is what each input must hold.
	Records input.Records
	Output  string
	Naming  output.Naming
	Sync    bool
	// Resumable keeps the unfinished files where they outlast the master. Overtakes says that an earlier master,
	// which is stopped but not dead, still holds the output's lock.
	Resumable, Overtakes bool
	// Resumes says that the job was begun earlier, so its workers may be at work already.
	Resumes      bool
	StallTimeout time.Duration
}

// Need is what a job needs of its output: room for its bytes, and perhaps the names of an earlier result.
type Need struct {
	Bytes   int64
	Replace bool
	// Kept is the earlier result that a resumed job has yet to replace.
	Kept []output.Stamp
}

// Claim is a master's hold on the output. All workers stage their files in one directory of the master's, so
// once that directory is gone no worker can commit any more.
type Claim struct {
	Output, Staging string
	Scratch         []string
	Existing        []output.Stamp
	// HasResult says that some of Existing belong to a complete result, which must be kept until the end.
	HasResult bool
}

// Start says what to remove as a job begins or is resumed, and whether its files are hidden. See Dirs.
type Start struct {
	Remove []output.Stamp
	Hidden bool
}

// End is how a job has ended.
type End struct {
	Succeeded bool
	// Keep says that a job which has not succeeded leaves its files as they are. Otherwise Granted are removed.
	Keep    bool
	Granted []output.Stamp
}

// Mounted is the Storage of a process that sees the storage.
type Mounted struct {
	Fault func(op, path string) error // see disk.FS
	// Memory is the process's budget, if it has one. See input.ListWithin.
	Memory int64

	job   Job
	files []input.File
	disks disk.Disks
	claim *scratch.Claim
	dirs  output.Dirs
	// inStore is the claim on an output in an object store.
	inStore *objects.Claim
}

func (s *Mounted) Open(ctx context.Context, job Job) (input.Listing, error) {
	s.job = job
	listing, err := input.ListWithin(s.until(ctx).FS, job.Inputs, s.Memory)
	if err == nil && job.Records.Size > 0 {
		err = input.CheckRecordFiles(s.until(ctx).FS, listing.Files, job.Records)
	}
	if err == nil {
		err = output.CheckApart(job.Output, job.Inputs, listing.Files)
	}
	s.files = listing.Files // shared with the caller, since the list may be long
	return listing, err
}

// until returns a copy of the output's directories whose requests to a store end when ctx does.
func (s *Mounted) until(ctx context.Context) *output.Dirs {
	d := s.dirs
	d.FS = disk.FS{Disks: &s.disks, StallTimeout: s.job.StallTimeout}.Until(ctx)
	return &d
}

// guard does work on the output, and gives up if its disk stalls. Requests to a store have their own timeout.
func (s *Mounted) guard(ctx context.Context, op string, work func(*output.Dirs) error) error {
	if s.dirs.InStore() {
		return work(s.until(ctx))
	}
	return s.disks.Guard(s.job.StallTimeout, op, s.dirs.Paths[0], func() error { return work(&s.dirs) })
}

func (s *Mounted) Claim(ctx context.Context, need Need) (Claim, error) {
	if location.IsObject(s.job.Output) {
		return s.claimPrefix(ctx, need)
	}
	var c Claim
	err := s.disks.Guard(s.job.StallTimeout, "claim", s.job.Output, func() error {
		claim := scratch.ClaimAlone
		if s.job.Overtakes {
			claim = scratch.ClaimShared
		}
		held, err := claim([]string{s.job.Output})
		if err != nil {
			return err
		}
		s.hold(held)
		c = Claim{Output: held.Paths[0], Staging: held.Scratch[0], Scratch: held.Scratch}
		if err = s.checkEarlier(&s.dirs, need, &c); err == nil {
			if c.HasResult {
				need.Kept = c.Existing
			}
			err = disk.CheckSpace(s.dirs.Need(need.Bytes, c.Existing, need.Kept))
		}
		openToWorkers(c.Staging, c.Output)
		if err == nil && s.job.Resumable {
			lasting := s.dirs.Lasting(c.Output)
			c.Staging = lasting.Path()
			err = lasting.Make()
		}
		if err != nil {
			s.claim = nil
			return errors.Join(err, held.Release(false))
		}
		return nil
	})
	if err != nil {
		return Claim{}, err
	}
	return c, nil
}

// openToWorkers lets the workers of other users write in the master's scratch if their group may write the output. The
// scratch holds only files of the output, which have their final permissions.
func openToWorkers(scratch, output string) {
	if info, err := os.Stat(output); err == nil {
		// Not every file system has modes.
		_ = os.Chmod(scratch, disk.PrivateDir|info.Mode()&(disk.GroupBits|fs.ModeSetgid))
	}
}

// claimPrefix claims the output before it looks there, so that of two jobs that start together, one wins.
func (s *Mounted) claimPrefix(ctx context.Context, need Need) (c Claim, err error) {
	s.hold(&scratch.Claim{})
	dirs := s.until(ctx)
	c.Output = s.job.Output
	if s.inStore, err = dirs.ClaimInStore(); err != nil {
		s.claim = nil
		return c, err
	}
	if err = s.checkEarlier(dirs, need, &c); err == nil {
		err = dirs.Probe(c.HasResult)
	}
	if err != nil {
		s.claim = nil
		cleaning, done := dirs.FS.Store().ForCleanUp()
		defer done()
		_ = s.inStore.Release(cleaning) // its error would most likely repeat err
	}
	return c, err
}

// TakeOver takes the place of Open and, unless adopted is nil, of Claim, in a process that follows a lost one.
func (s *Mounted) TakeOver(job Job, files []input.File, adopted *scratch.Claim) error {
	s.job = job
	s.files = files
	if adopted != nil {
		s.hold(adopted)
	}
	if s.dirs.InStore() {
		var err error
		if s.inStore, err = s.until(context.Background()).ClaimInStore(); err != nil {
			s.claim = nil
			return err
		}
	}
	return input.MakeAbsolute(s.files)
}

func (s *Mounted) hold(c *scratch.Claim) {
	s.claim = c
	s.dirs = output.Dirs{
		FS: disk.FS{Fault: s.Fault}, Naming: s.job.Naming, Sync: s.job.Sync, Paths: c.Paths, Job: s.job.ID,
	}
	if location.IsObject(s.job.Output) {
		s.dirs.Paths = []string{s.job.Output}
	}
}

// checkEarlier fills in what a claim has found in the output.
func (s *Mounted) checkEarlier(dirs *output.Dirs, need Need, c *Claim) (err error) {
	c.Existing, err = dirs.Replaceable(s.files)
	switch {
	case err != nil || s.job.Resumes:
		return err
	case len(c.Existing) > 0 && !need.Replace:
		return dirs.Refusal(c.Existing[0])
	}
	c.HasResult, err = dirs.HasResult(c.Existing)
	return err
}

func (s *Mounted) Existing(ctx context.Context) ([]output.Stamp, error) {
	var existing []output.Stamp
	err := s.guard(ctx, "list", func(dirs *output.Dirs) (err error) {
		existing, err = dirs.Existing()
		return err
	})
	if err != nil {
		return nil, err
	}
	return existing, nil
}

func (s *Mounted) Begin(ctx context.Context, start Start) error {
	s.dirs.Hidden = start.Hidden
	return s.guard(ctx, "prepare", func(dirs *output.Dirs) error {
		if !s.job.Resumes {
			if err := dirs.AbortUploads(); err != nil {
				return err
			}
		}
		if s.job.Resumable {
			if err := s.claim.Sync(dirs.FS); err != nil {
				return err
			}
		}
		return dirs.Begin(start.Remove)
	})
}

// statsAtOnce hides the round trips to a file server.
const statsAtOnce = 32

// VerifyInput also finds a file that was replaced by one of the same size and time. Workers cannot, since the inodes
// that were listed here need not be theirs.
func (s *Mounted) VerifyInput(ctx context.Context) error {
	err := s.disks.UnlessStalled(disk.StallWatch{Timeout: s.job.StallTimeout}, func() error {
		return parallel.Each(ctx, statsAtOnce, len(s.files), func(_, i int) error {
			return s.disks.WatchDevice("stat", s.files[i].Path, s.files[i].Device, s.files[i].Verify)
		})
	})
	if err != nil {
		return err
	}
	return input.VerifyObjects(s.until(ctx).FS, s.job.Inputs, s.files)
}

func (s *Mounted) Finish(ctx context.Context, f output.Finishing) error {
	return s.guard(ctx, "finish the output in", func(dirs *output.Dirs) error {
		if dirs.InStore() {
			if err := s.inStore.Check(dirs.FS.Store()); err != nil {
				return err
			}
		}
		_, err := dirs.Finish(f) // every index is this writer's, so no file is foreign
		return err
	})
}

// Release does nothing if there is no claim. It goes on after ctx has ended, as long as the storage answers.
func (s *Mounted) Release(ctx context.Context, end End) (meter.StoreCounters, error) {
	c := s.claim
	s.claim = nil
	if c == nil {
		return s.disks.Store(), nil
	}
	if ctx.Err() != nil && s.dirs.InStore() {
		s.job.StallTimeout = min(s.job.StallTimeout, objects.CleanUpTimeout)
	}
	err := s.guard(context.WithoutCancel(ctx), "clean up", func(dirs *output.Dirs) error {
		err := c.RemoveScratch()
		isOwn := true
		if dirs.InStore() {
			s.inStore.Stop()
			defer func() { _ = s.inStore.Release(dirs.FS.Store()) }() // a claim that is left behind times out
			isOwn = !errors.Is(s.inStore.Check(dirs.FS.Store()), objects.ErrClaimed)
		}
		if !end.Keep && isOwn {
			err = errors.Join(err, dirs.AbortUploads())
		}
		if !end.Succeeded && !end.Keep {
			err = errors.Join(err, dirs.Abandon(end.Granted))
		}
		return errors.Join(err, c.Release(end.Succeeded))
	})
	return s.disks.Store(), err
}
