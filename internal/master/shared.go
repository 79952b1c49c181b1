package master

import (
	"context"
	"errors"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

// sharedOutput is the master's hold on the output directory of a job on shared storage. All workers
// stage their files in one directory of the master's, so once that is gone none can commit any more.
type sharedOutput struct {
	protocol.SharedStorage
	claim *storage.Claim
	dirs  storage.Dirs
	old   []storage.Stamp // of an earlier job
	// lasting is where they do if the job can be resumed. Otherwise that is the scratch.
	lasting storage.Lasting
}

// claimShared makes every check of shared storage that needs no worker.
func (m *master) claimShared() (*sharedOutput, error) {
	listing, err := storage.ListInputs(m.Inputs)
	if err != nil {
		return nil, err
	}
	m.noteSkipped(listing.Skipped)
	needed, err := m.Planner.CheckShared(listing.Files)
	if err != nil {
		return nil, err
	}
	if err := storage.CheckApart(m.Output, m.Inputs, listing.Files); err != nil {
		return nil, err
	}
	// Workers have other working directories.
	if err := storage.MakeAbsolute(listing.Files); err != nil {
		return nil, err
	}
	if m.past.hasBegun() {
		if err := sameInput(m.past.plan.Files, listing.Files); err != nil {
			return nil, err
		}
	}
	s := &sharedOutput{SharedStorage: protocol.SharedStorage{Files: listing.Files}}
	if err := m.guard("claim", m.Output, func() error { return m.claimOutput(s, needed) }); err != nil {
		return nil, err
	}
	return s, nil
}

// guard does work on shared storage, unless that stalls.
func (m *master) guard(op, dir string, work func() error) error {
	return m.disks.Guard(m.StallTimeout, op, dir, work)
}

func (m *master) claimOutput(s *sharedOutput, needed int64) (err error) {
	claim := storage.ClaimAlone
	if m.Journal != nil && m.Journal.Stopped > 0 { // that master still holds the directory
		claim = storage.ClaimShared
	}
	if s.claim, err = claim([]string{m.Output}); err != nil {
		return err
	}
	dir := s.claim.Paths[0]
	s.Output, s.Staging = []byte(dir), []byte(s.claim.Scratch[0])
	s.dirs = storage.Dirs{
		FS: storage.FS{Fault: m.Fault}, Naming: m.Planner.Kind().Naming, Sync: !m.NoSync, Paths: s.claim.Paths,
	}
	s.lasting = storage.Lasting{Parent: dir, Job: string(m.welcome.Job)}
	if err = m.checkOutput(s, needed); err == nil && m.Journal != nil {
		s.Staging, err = []byte(s.lasting.Path()), s.lasting.Make()
	}
	if err != nil {
		return errors.Join(err, s.claim.Release(false))
	}
	return nil
}

func (m *master) checkOutput(s *sharedOutput, needed int64) error {
	existing, err := s.dirs.Replaceable(s.Files)
	switch {
	case err != nil:
		return err
	case m.past.hasBegun():
		s.old = m.past.plan.Old
	case len(existing) > 0 && !m.Force:
		return s.dirs.Refusal(existing[0])
	default:
		s.old = existing
	}
	return storage.CheckSpace(storage.Need{Dirs: s.dirs.Paths, Bytes: needed - storage.SizeOf(existing)})
}

// clearShared removes some files of the output, and what abandoned jobs have left there.
func (m *master) clearShared(files []storage.Stamp) error {
	s := m.shared
	return m.guard("remove files in", s.dirs.Paths[0], func() error {
		s.lasting.RemoveOthers()
		if err := s.dirs.Remove(files); err != nil || m.Journal == nil {
			return err
		}
		return errors.Join(s.claim.Sync(s.dirs.FS), s.dirs.SyncNames())
	})
}

// restoreShared tells the scheduler of the files that earlier masters have granted, as far as they are there.
func (m *master) restoreShared() error {
	s := m.shared
	var existing []storage.Stamp
	err := m.guard("list", s.dirs.Paths[0], func() (err error) {
		existing, err = s.dirs.Existing()
		return err
	})
	if err != nil {
		return err
	}
	kept, remove := m.review(finding{existing: existing, old: s.old, by: sched.Anyone, boot: storage.BootID()})
	for _, e := range kept {
		m.ledger.keep(e)
		m.scheduler.Restore(e.task, sched.Holder{Worker: e.worker, Attempt: e.attempt})
	}
	return m.clearShared(remove)
}

// statsAtOnce hides the round trips to a file server.
const statsAtOnce = 32

// verifyInput finds a file that was replaced by one of the same size and time. Workers cannot, since
// the inodes that the master has listed need not be theirs.
func (m *master) verifyInput(ctx context.Context) error {
	files, fs := m.shared.Files, storage.FS{Disks: m.disks}
	return m.disks.UnlessStalled(storage.StallWatch{Timeout: m.StallTimeout}, func() error {
		return parallel.Each(ctx, statsAtOnce, len(files), func(_, i int) error { return fs.Verify(files[i]) })
	})
}

func (m *master) checkShared() error {
	dirs, granted, count := &m.shared.dirs, m.ledger.allGranted(), len(m.ledger.grants)
	return m.guard("list", dirs.Paths[0], func() error { return dirs.CheckWhole(granted, count) })
}

// releaseShared leaves a whole result, or all that another master needs, or none of the files that were granted.
func (m *master) releaseShared() error {
	s, succeeded, resumable, granted := m.shared, m.err == nil, m.Journal.IsResumable(), m.ledger.allGranted()
	return m.guard("clean up", s.dirs.Paths[0], func() error {
		err := s.claim.RemoveScratch()
		if !resumable {
			err = errors.Join(err, s.lasting.Remove())
		}
		if !resumable && !succeeded {
			err = errors.Join(err, s.dirs.Remove(granted))
		}
		return errors.Join(err, s.claim.Release(succeeded))
	})
}

func (m *master) noteSkipped(n int) {
	if n > 0 {
		m.notef("skipped %s starting with . or _", english.Plural(n, "input name", ""))
	}
}
