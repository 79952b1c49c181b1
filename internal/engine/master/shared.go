package master

import (
	"context"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/engine/grants"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// sharedOutput is what the master knows of the storage of a job, once it has claimed that.
type sharedOutput struct {
	protocol.SharedStorage
	old       []output.Stamp // of an earlier job
	hasResult bool           // see output.Dirs
}

// claimShared makes every check of shared storage that needs no worker.
func (m *master) claimShared(ctx context.Context) (*sharedOutput, error) {
	listing, err := m.Storage.Open(ctx, shared.Job{
		ID: string(m.welcome.Job), Inputs: m.Inputs, Records: m.Planner.InputRecords(), Output: m.Output,
		Naming: m.Planner.Kind().Naming, Sync: !m.NoSync, StallTimeout: m.StallTimeout,
		Resumable: m.Journal != nil, Overtakes: m.Journal != nil && m.Journal.Stopped > 0,
		Resumes: m.isResuming(),
	})
	if err != nil {
		return nil, err
	}
	m.noteSkipped(listing.Skipped)
	need := shared.Need{Bytes: m.Planner.TakeShared(listing.Files), Replace: m.Force || m.isResuming()}
	// Workers have other working directories.
	if err := input.MakeAbsolute(listing.Files); err != nil {
		return nil, err
	}
	if m.isResuming() {
		if err := sameInput(m.past.Plan.Files, listing.Files); err != nil {
			return nil, err
		}
		// The plan knows the files as they were spelt then, and a job may have written those names into its output.
		for i, file := range m.past.Plan.Files {
			listing.Files[i].Path = file.Path
		}
		if m.past.Plan.Replaces {
			need.Kept = m.past.Plan.Old
		}
	}
	m.audience = listing.Audience
	claim, err := m.Storage.Claim(ctx, need)
	if err != nil {
		return nil, err
	}
	s := &sharedOutput{old: claim.Existing, hasResult: claim.HasResult}
	s.Files = listing.Files
	s.Output = []byte(claim.Output)
	s.Staging = []byte(claim.Staging)
	if m.isResuming() {
		s.old = m.past.Plan.Old
	}
	return s, nil
}

// restoreShared tells the scheduler of the files that earlier masters have granted, as far as they are there.
func (m *master) restoreShared(ctx context.Context) error {
	existing, err := m.Storage.Existing(ctx)
	if err != nil {
		return err
	}
	candidates, remove := m.grants.Review(grants.Listing{
		Existing: existing, Old: m.shared.old, KeepOld: m.replaces, By: sched.Anyone,
	})
	for _, c := range candidates {
		if m.offer(c) {
			m.scheduler.Restore(c.Task, sched.Holder{Worker: c.Worker, Attempt: c.ID})
		}
	}
	return m.Storage.Begin(ctx, shared.Start{Remove: remove, Hidden: m.replaces})
}

// releaseShared leaves the whole result, or all that another master needs. If the job has failed for good, it removes
// the files that were granted.
func (m *master) releaseShared(ctx context.Context) error {
	requests, err := m.Storage.Release(ctx, shared.End{
		Succeeded: m.err == nil, Keep: m.err != nil && m.keepsFiles(), Granted: m.grants.Files()[sched.Anyone],
	})
	m.ledger.Trial.Store.Add(requests, 1)
	return err
}

func (m *master) noteSkipped(n int) {
	if n > 0 {
		m.notef("skipped %s among the inputs", english.Plural(n, "dot file or marker", "dot files or markers"))
	}
}
