package cluster

import (
	"context"
	"os"
	"slices"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/meter"
)

// remoteShared is the master's shared.Storage where only the hosts see that storage.
type remoteShared struct {
	cluster *Cluster
	// running ends when the job is stopped.
	running context.Context
	agent   *Agent
	state   call.TakeOverRequest
}

// startAgent starts the storage agent if this is the cluster's first job. The cluster's Close ends it.
func (r *remoteShared) startAgent(ctx context.Context, paths []string) error {
	c := r.cluster
	if c.storageAgent == nil {
		a := &Agent{Host: c.Agents[0].Host, paths: &call.Paths{}}
		c.storageAgent = a
		if slices.ContainsFunc(paths, location.IsRelative) {
			a.paths.Here, a.failure = os.Getwd()
		}
		if a.failure == nil {
			a.failure = c.startFirst(ctx, a)
		}
		a.cluster = c
	}
	r.agent = c.storageAgent
	r.agent.Restore = func(ctx context.Context, next *Agent, _ bool) error {
		return call.TakeOverShared.Do(ctx, next, r.state)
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
	listing, err := call.OpenShared.Call(ctx, r.agent, job)
	r.state = call.TakeOverRequest{Job: job, Files: slices.Clone(listing.Files)}
	return listing, err
}

func (r *remoteShared) Claim(ctx context.Context, need shared.Need) (shared.Claim, error) {
	claim, err := call.ClaimShared.Call(ctx, r.agent, need)
	r.agent.Data.Scratch = claim.Scratch
	r.state.Claimed = err == nil
	return claim, err
}

func (r *remoteShared) Existing(ctx context.Context) ([]output.Stamp, error) {
	return call.ListShared.Call(ctx, r.agent, call.None{})
}

func (r *remoteShared) Begin(ctx context.Context, start shared.Start) error {
	return call.BeginShared.Do(ctx, r.agent, start)
}

func (r *remoteShared) VerifyInput(ctx context.Context) error {
	return call.VerifyShared.Do(ctx, r.agent, call.None{})
}

// Finish gets a context that outlasts a signal, so that a step is not left half done. A lost agent is still not started
// again after a signal, since its host may take the whole join timeout to answer.
func (r *remoteShared) Finish(ctx context.Context, step output.Finishing) error {
	return call.FinishShared.Do(ctx, restartedWhile{r.running, r.agent}, step)
}

// restartedWhile is an agent that is started again only while a context lasts, whatever the context of its call.
type restartedWhile struct {
	ctx   context.Context
	agent *Agent
}

func (r restartedWhile) WithClient(_ context.Context, try func(*call.Client) error) error {
	return r.agent.WithClient(r.ctx, try)
}

// Release goes on after ctx has ended, for as long as the agent answers.
func (r *remoteShared) Release(ctx context.Context, end shared.End) (meter.StoreCounters, error) {
	a := r.agent
	requests, err := call.ReleaseShared.Call(ctx, a, end)
	if err != nil && ctx.Err() != nil {
		a.client.Interrupt()
		a.cluster = nil
		requests, err = call.ReleaseShared.Call(context.WithoutCancel(ctx), a, end)
	}
	if err == nil {
		a.Claims = call.Claims{}
		r.state = call.TakeOverRequest{}
	}
	return requests, err
}
