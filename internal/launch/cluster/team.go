package cluster

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/internal/launch/call"
)

// Names returns the GivenName of each agent.
func (c *Cluster) Names() []string {
	names := make([]string, len(c.Agents))
	for i, a := range c.Agents {
		names[i] = c.GivenName(a)
	}
	return names
}

// EachAgent makes a Cluster a call.Team. Its error is a *HostError.
func (c *Cluster) EachAgent(ctx context.Context, do func(context.Context, int, call.Caller) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, a := range c.Agents {
		group.Go(func() error {
			if err := do(ctx, i, a); err != nil {
				return &HostError{Hosts: c.names(a), Err: err, Agent: a}
			}
			return nil
		})
	}
	return group.Wait()
}
