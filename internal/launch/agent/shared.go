package agent

import (
	"context"
	"errors"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/meter"
)

// sharedHandlers make the master's calls to the storage that the hosts share.
func (a *agent) sharedHandlers() []call.Handler {
	return []call.Handler{
		call.OpenShared.Handler(func(ctx context.Context, job shared.Job) (input.Listing, error) {
			a.shared = &shared.Mounted{}
			return a.shared.Open(ctx, job)
		}),
		call.TakeOverShared.Handler(a.takeOver),
		call.ClaimShared.Handler(func(ctx context.Context, need shared.Need) (shared.Claim, error) {
			return a.shared.Claim(ctx, need)
		}),
		call.ListShared.Handler(func(ctx context.Context, _ call.None) ([]output.Stamp, error) {
			return a.shared.Existing(ctx)
		}),
		call.BeginShared.Handler(func(ctx context.Context, start shared.Start) (call.None, error) {
			return call.None{}, a.shared.Begin(ctx, start)
		}),
		call.VerifyShared.Handler(func(ctx context.Context, _ call.None) (call.None, error) {
			return call.None{}, a.shared.VerifyInput(ctx)
		}),
		call.FinishShared.Handler(func(ctx context.Context, step output.Finishing) (call.None, error) {
			return call.None{}, a.shared.Finish(ctx, step)
		}),
		call.ReleaseShared.Handler(func(ctx context.Context, end shared.End) (meter.StoreCounters, error) {
			return a.shared.Release(ctx, end)
		}),
	}
}

func (a *agent) takeOver(_ context.Context, r call.TakeOverRequest) (call.None, error) {
	var adopted *scratch.Claim
	if r.Claimed {
		adopted = a.space.claims[0]
		a.space.claims = nil
	}
	a.shared = &shared.Mounted{}
	return call.None{}, a.shared.TakeOver(r.Job, r.Files, adopted)
}

// leaveShared lets go of the output of a master that has been killed. It keeps the files from which another master
// could resume the job.
func (a *agent) leaveShared() error {
	if a.shared == nil {
		return nil
	}
	_, err := a.shared.Release(context.Background(), shared.End{Keep: true})
	if _, stalled := errors.AsType[*disk.StallError](err); stalled {
		return nil // the next job there removes the scratch
	}
	return err
}
