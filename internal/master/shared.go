package master

import (
	"context"
	"errors"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/storage"
)

// sharedOutput is the master's hold on the output directory of a job on shared storage. All workers
// stage their files in the master's scratch, so once that is gone none can commit any more.
type sharedOutput struct {
	protocol.SharedStorage
	claim *storage.Claim
	dirs  storage.Dirs
	old   []storage.Stamp // of an earlier job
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
	claim, err := storage.ClaimAlone([]string{m.Output})
	if err != nil {
		return nil, err
	}
	s := &sharedOutput{
		SharedStorage: protocol.SharedStorage{
			Files: listing.Files, Output: []byte(claim.Paths[0]), Staging: []byte(claim.Scratch[0]),
		},
		claim: claim,
		dirs:  storage.Dirs{Naming: m.Planner.Kind().Naming, Paths: claim.Paths},
	}
	if err := s.check(needed, m.Force); err != nil {
		return nil, errors.Join(err, claim.Release(false))
	}
	return s, nil
}

func (s *sharedOutput) check(needed int64, force bool) (err error) {
	if s.old, err = s.dirs.Replaceable(s.Files); err != nil {
		return err
	}
	if len(s.old) > 0 && !force {
		return s.dirs.Refusal(s.old[0])
	}
	// Workers have other working directories.
	if err := storage.MakeAbsolute(s.Files); err != nil {
		return err
	}
	return storage.CheckSpace(storage.Need{Dirs: s.dirs.Paths, Bytes: needed - storage.SizeOf(s.old)})
}

// statsAtOnce hides the round trips to a file server.
const statsAtOnce = 32

// verifyInput finds a file that was replaced by one of the same size and time. Workers cannot, since
// the inodes that the master has listed need not be theirs.
func (s *sharedOutput) verifyInput(ctx context.Context) error {
	return parallel.Each(ctx, statsAtOnce, len(s.Files), func(_, i int) error { return s.Files[i].Verify() })
}

// release leaves a whole result, or none of the files that were granted.
func (s *sharedOutput) release(succeeded bool, granted []storage.Stamp) error {
	if succeeded {
		return s.claim.Release(true)
	}
	return errors.Join(s.claim.RemoveScratch(), s.dirs.Remove(granted), s.claim.Release(false))
}

func (m *master) noteSkipped(n int) {
	if n > 0 {
		m.notef("skipped %s starting with . or _", english.Plural(n, "input name", ""))
	}
}
