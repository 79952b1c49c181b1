package master

import (
	"cmp"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/storage"
)

// sharedOutput is the master's hold on the output directory of a job on shared storage. All workers
// stage their files in the master's scratch, so once that is gone none can commit any more.
type sharedOutput struct {
	protocol.SharedStorage
	claim *storage.Claim
	dirs  storage.Dirs
}

// claimShared makes every check of shared storage that needs no worker.
func (m *master) claimShared() (*sharedOutput, error) {
	listing, err := storage.ListInputs(m.Inputs)
	if err != nil {
		return nil, err
	}
	m.noteSkipped(listing.Skipped)
	needed, err := m.Planner.CheckShared(listing.Files)
	if err := cmp.Or(err, storage.CheckApart(m.Output, m.Inputs, listing.Files)); err != nil {
		return nil, err
	}
	claim, err := storage.ClaimAlone([]string{m.Output})
	if err != nil {
		return nil, err
	}
	s := &sharedOutput{
		SharedStorage: protocol.SharedStorage{Files: listing.Files, Output: []byte(claim.Paths[0]), Staging: []byte(claim.Scratch[0])},
		claim:         claim,
		dirs:          storage.Dirs{Naming: m.Planner.Kind().Naming, Paths: claim.Paths},
	}
	if err := s.check(needed, m.Force); err != nil {
		return nil, cmp.Or(err, claim.Release(false))
	}
	return s, nil
}

func (s *sharedOutput) check(needed int64, force bool) error {
	existing, err := s.dirs.Replaceable(s.Files)
	if err != nil {
		return err
	}
	if len(existing) > 0 && !force {
		return s.dirs.Refusal(existing[0])
	}
	// Workers have other working directories.
	err = storage.MakeAbsolute(s.Files)
	return cmp.Or(err, storage.CheckSpace(storage.Need{Dirs: s.dirs.Paths, Bytes: needed - storage.SizeOf(existing)}))
}

// release leaves a whole result or none of this job's files.
func (s *sharedOutput) release(succeeded, begun bool) error {
	if succeeded || !begun {
		return s.claim.Release(succeeded)
	}
	return cmp.Or(s.claim.RemoveScratch(), s.dirs.Clear(nil), s.claim.Release(false))
}

func (m *master) noteSkipped(n int) {
	if n > 0 {
		m.notef("skipped %s starting with . or _", english.Plural(n, "input name", ""))
	}
}
