package launch

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/measure/meter"
)

// The launcher need not see the storage that its hosts share. One more agent, on the first host, makes the master's
// calls.
const (
	openSharedMethod    Method[shared.Job, input.Listing]       = "open shared"
	claimSharedMethod   Method[shared.Need, shared.Claim]       = "claim shared"
	takeOverMethod      Method[takeOverRequest, None]           = "take over shared"
	existingMethod      Method[None, []output.Stamp]            = "list shared"
	beginSharedMethod   Method[shared.Start, None]              = "begin shared"
	verifyInputMethod   Method[None, None]                      = "verify input"
	finishSharedMethod  Method[output.Finishing, None]          = "finish shared"
	releaseSharedMethod Method[shared.End, meter.StoreCounters] = "release shared"
)

type takeOverRequest struct {
	Job   shared.Job
	Files input.Files
	// Claimed says that the agent has adopted the claim's scratch.
	Claimed bool
}

// remoteShared is the launcher's end of those calls.
type remoteShared struct {
	cluster *Cluster
	agent   *Agent
	state   takeOverRequest
}

// startAgent starts the agent with the cluster's first job. The cluster's Close ends it.
func (r *remoteShared) startAgent(ctx context.Context, paths []string) error {
	c := r.cluster
	if c.shared == nil {
		a := &Agent{Host: c.Agents[0].Host, paths: &Paths{}}
		if slices.ContainsFunc(paths, location.IsRelative) {
			a.paths.Here, a.failure = os.Getwd()
		}
		if c.shared = a; a.failure == nil {
			a.failure = c.startAgent(ctx, a)
		}
		a.cluster = c
	}
	r.agent = c.shared
	r.agent.Restore = func(ctx context.Context, next *Agent, _ bool) error {
		return errorOf(takeOverMethod.Call(ctx, next, r.state))
	}
	if r.agent.failure != nil {
		return &HostError{Hosts: c.names(r.agent), Err: r.agent.failure}
	}
	return nil
}

func (r *remoteShared) Open(ctx context.Context, job shared.Job) (input.Listing, error) {
	if err := r.startAgent(ctx, append([]string{job.Output}, job.Inputs...)); err != nil {
		return input.Listing{}, err
	}
	listing, err := openSharedMethod.Call(ctx, r.agent, job)
	r.state = takeOverRequest{Job: job, Files: slices.Clone(listing.Files)}
	return listing, err
}

func (r *remoteShared) Claim(ctx context.Context, need shared.Need) (shared.Claim, error) {
	claim, err := claimSharedMethod.Call(ctx, r.agent, need)
	r.agent.Data.Scratch, r.state.Claimed = claim.Scratch, err == nil
	return claim, err
}

func (r *remoteShared) Existing(ctx context.Context) ([]output.Stamp, error) {
	return existingMethod.Call(ctx, r.agent, None{})
}

func (r *remoteShared) Begin(ctx context.Context, start shared.Start) error {
	return errorOf(beginSharedMethod.Call(ctx, r.agent, start))
}

func (r *remoteShared) VerifyInput(ctx context.Context) error {
	return errorOf(verifyInputMethod.Call(ctx, r.agent, None{}))
}

func (r *remoteShared) Finish(ctx context.Context, step output.Finishing) error {
	return errorOf(finishSharedMethod.Call(ctx, r.agent, step))
}

// Release goes on after ctx has ended, for as long as the agent answers.
func (r *remoteShared) Release(ctx context.Context, end shared.End) (meter.StoreCounters, error) {
	a := r.agent
	requests, err := releaseSharedMethod.Call(ctx, a, end)
	if err != nil && ctx.Err() != nil {
		a.client.interrupted.Store(true)
		a.cluster = nil
		requests, err = releaseSharedMethod.Call(context.WithoutCancel(ctx), a, end)
	}
	if err == nil {
		a.Claims, r.state = Claims{}, takeOverRequest{}
	}
	return requests, err
}

func errorOf(_ None, err error) error { return err }

// sharedHandlers are the agent's end.
func (s *server) sharedHandlers() []Handler {
	return []Handler{
		openSharedMethod.Handler(func(ctx context.Context, job shared.Job) (input.Listing, error) {
			s.shared = &shared.Mounted{}
			return s.shared.Open(ctx, job)
		}),
		takeOverMethod.Handler(s.takeOver),
		claimSharedMethod.Handler(func(ctx context.Context, need shared.Need) (shared.Claim, error) {
			return s.shared.Claim(ctx, need)
		}),
		existingMethod.Handler(func(ctx context.Context, _ None) ([]output.Stamp, error) {
			return s.shared.Existing(ctx)
		}),
		beginSharedMethod.Handler(func(ctx context.Context, start shared.Start) (None, error) {
			return None{}, s.shared.Begin(ctx, start)
		}),
		verifyInputMethod.Handler(func(ctx context.Context, _ None) (None, error) {
			return None{}, s.shared.VerifyInput(ctx)
		}),
		finishSharedMethod.Handler(func(ctx context.Context, step output.Finishing) (None, error) {
			return None{}, s.shared.Finish(ctx, step)
		}),
		releaseSharedMethod.Handler(func(ctx context.Context, end shared.End) (meter.StoreCounters, error) {
			return s.shared.Release(ctx, end)
		}),
	}
}

func (s *server) takeOver(_ context.Context, r takeOverRequest) (None, error) {
	var adopted *scratch.Claim
	if r.Claimed {
		adopted, s.space.claims = s.space.claims[0], nil
	}
	shared := &shared.Mounted{}
	s.shared = shared
	return None{}, shared.TakeOver(r.Job, r.Files, adopted)
}

// leaveShared is for a master that has been killed. It leaves what another could resume the job from.
func (s *server) leaveShared() error {
	if s.shared == nil {
		return nil
	}
	_, err := s.shared.Release(context.Background(), shared.End{Keep: true})
	if _, stalled := errors.AsType[*disk.StallError](err); stalled {
		return nil // the next job there removes the scratch
	}
	return err
}
