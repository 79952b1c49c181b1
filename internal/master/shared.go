package master

import (
	"context"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

// sharedOutput is what the master knows of the storage of a job, once it has claimed that.
type sharedOutput struct {
	protocol.SharedStorage
	old []storage.Stamp // of an earlier job
}

// claimShared makes every check of shared storage that needs no worker.
func (m *master) claimShared(ctx context.Context) (*sharedOutput, error) {
	listing, err := m.Storage.Open(ctx, storage.SharedJob{
		ID: string(m.welcome.Job), Inputs: m.Inputs, Records: m.Planner.InputRecords(), Output: m.Output,
		Naming: m.Planner.Kind().Naming, Sync: !m.NoSync, StallTimeout: m.StallTimeout,
		Resumable: m.Journal != nil, Overtakes: m.Journal != nil && m.Journal.Stopped > 0,
		Resumes: m.past.hasBegun(),
	})
	if err != nil {
		return nil, err
	}
	m.noteSkipped(listing.Skipped)
	need := storage.SharedNeed{Bytes: m.Planner.TakeShared(listing.Files), Replace: m.Force || m.past.hasBegun()}
	// Workers have other working directories.
	if err := storage.MakeAbsolute(listing.Files); err != nil {
		return nil, err
	}
	if m.past.hasBegun() {
		if err := sameInput(m.past.plan.Files, listing.Files); err != nil {
			return nil, err
		}
	}
	claim, err := m.Storage.Claim(ctx, need)
	if err != nil {
		return nil, err
	}
	s := &sharedOutput{old: claim.Existing}
	s.Files, s.Output, s.Staging = listing.Files, []byte(claim.Output), []byte(claim.Staging)
	if m.past.hasBegun() {
		s.old = m.past.plan.Old
	}
	return s, nil
}

// restoreShared tells the scheduler of the files that earlier masters have granted, as far as they are there.
func (m *master) restoreShared(ctx context.Context) error {
	existing, err := m.Storage.Existing(ctx)
	if err != nil {
		return err
	}
	kept, remove := m.review(finding{existing: existing, old: m.shared.old, by: sched.Anyone, boot: meter.BootID()})
	for _, e := range kept {
		m.ledger.keep(e)
		m.scheduler.Restore(e.task, sched.Holder{Worker: e.worker, Attempt: e.attempt})
	}
	return m.Storage.Clear(ctx, remove)
}

func (m *master) checkShared(ctx context.Context) error {
	return m.Storage.CheckWhole(ctx, storage.SharedResult{Granted: m.ledger.allGranted(), Count: len(m.ledger.grants)})
}

// releaseShared leaves a whole result, or all that another master needs, or none of the files that were granted.
func (m *master) releaseShared(ctx context.Context) error {
	requests, err := m.Storage.Release(ctx, storage.SharedEnd{
		Succeeded: m.err == nil, Resumable: m.Journal.IsResumable(), Granted: m.ledger.allGranted(),
	})
	m.ledger.trial.Store.Add(requests, 1)
	return err
}

func (m *master) noteSkipped(n int) {
	if n > 0 {
		m.notef("skipped %s among the inputs", english.Plural(n, "dot file or marker", "dot files or markers"))
	}
}
