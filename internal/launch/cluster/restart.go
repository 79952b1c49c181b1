package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// maxAgentRestarts is how often one agent may be lost, unless it works for renewalTime in between. A managed
	// control plane cuts long connections now and then, which must not add up to the end of a burn-in.
	maxAgentRestarts = 3
	renewalTime      = 5 * time.Minute
	// maxRestartsInCall ends a call that itself brings about the agent's loss, however long that takes each time.
	maxRestartsInCall = 10
	// loginPause comes between two tries to reach a host.
	loginPause = time.Second
	// sweepTimeout bounds the start of an agent that removes what a lost one has left.
	sweepTimeout = 10 * time.Second
)

// allowance counts an agent's recent restarts.
type allowance struct {
	used   int
	latest time.Time
}

func (a *allowance) use(now time.Time) {
	a.used++
	a.latest = now
}

// isUsedUp reports whether an agent that is lost now is lost for good.
func (a *allowance) isUsedUp(now time.Time) bool {
	if now.Sub(a.latest) >= renewalTime {
		a.used = 0
	}
	return a.used == maxAgentRestarts
}

// startFirst starts an agent that has none before it.
func (c *Cluster) startFirst(ctx context.Context, a *Agent) error {
	return c.startAnew(ctx, a, c.startAgent(ctx, a))
}

// claimDirs has an agent claim its directories. The agent may have been lost while it waited for the others to start.
func (c *Cluster) claimDirs(ctx context.Context, a *Agent) (err error) {
	if a.Claims, err = call.ClaimDirs.Call(ctx, a, call.None{}); !call.IsLost(err) {
		return err
	}
	if err = c.startAnew(ctx, a, err); err == nil {
		a.Claims, err = call.ClaimDirs.Call(ctx, a, call.None{})
	}
	return err
}

// startAnew follows the failure, if any, of an agent that has no files yet. It tries until the join timeout, for as
// long as the launcher expects the failures to pass.
func (c *Cluster) startAnew(ctx context.Context, a *Agent, failure error) error {
	mayPass := func() bool { return failure != nil && a.Host.MayPass != nil && a.Host.MayPass(failure) }
	if !mayPass() || ctx.Err() != nil {
		return failure
	}
	c.Note(onHosts(c.names(a), fmt.Sprintf("%s; trying again for up to %v",
		process.OneLine(failure.Error()), c.JoinTimeout)))
	ctx, cancel := context.WithTimeout(ctx, c.JoinTimeout)
	defer cancel()
	for mayPass() {
		if a.client != nil {
			a.client.Abandon()
			a.client = nil
		}
		if !parallel.Pause(ctx, loginPause) {
			return fmt.Errorf("%w; fix that, or raise --join-timeout", failure)
		}
		// A try that the timeout has cut short says less than the try before it.
		if err := c.startAgent(ctx, a); err == nil || ctx.Err() == nil {
			failure = err
		}
	}
	return failure
}

// Restarts returns how often agents have been started again. What they had only in memory is gone each time.
func (c *Cluster) Restarts() int { return int(c.restarts.Load()) }

// WithClient makes an Agent a call.Caller. If the agent is lost, another is started in its place and asked again.
func (a *Agent) WithClient(ctx context.Context, try func(*call.Client) error) error {
	for restarts := 0; ; restarts++ {
		err := try(a.client)
		if !call.IsLost(err) {
			return err
		}
		if a.failure != nil { // an earlier call, whose error may have been dropped, has found out more
			return a.failure
		}
		if a.cluster != nil {
			err = a.cluster.restart(ctx, a, err, restarts)
		}
		if err != nil {
			if ctx.Err() == nil { // otherwise the next call tries again
				a.failure = err
				a.cluster = nil
			}
			return err
		}
	}
}

// restart puts a new agent in the place of a lost one. A host that may be restarting has the join timeout to answer.
func (c *Cluster) restart(ctx context.Context, a *Agent, loss error, inCall int) error {
	if a.allowance.isUsedUp(time.Now()) || inCall == maxRestartsInCall {
		err := fmt.Errorf("%w, after it had been started again %d times", loss, max(a.allowance.used, inCall))
		if a.Host.WhyEnded != nil {
			if why := a.Host.WhyEnded(ctx); why != "" {
				return fmt.Errorf("%w; %s", err, why)
			}
		}
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c.Note(onHosts(c.names(a), fmt.Sprintf("%s; starting it again (%d of %d)",
		process.OneLine(loss.Error()), a.allowance.used+1, maxAgentRestarts)))
	ctx, cancel := context.WithTimeout(ctx, c.JoinTimeout)
	defer cancel()
	var failure error
	for try := 1; ; try++ {
		err := c.replace(ctx, a)
		if err == nil {
			a.allowance.use(time.Now())
			c.restarts.Add(1)
			return nil
		}
		// A try that the timeout has cut short says less than the try before it.
		if failure == nil || ctx.Err() == nil {
			failure = err
		}
		if ctx.Err() != nil || call.IsReported(err) || !a.Host.MayReturn && try == maxAgentRestarts {
			return fmt.Errorf("%w, and cannot start it again: %v", loss, failure) //nolint:errorlint // It is lost.
		}
		parallel.Pause(ctx, loginPause)
	}
}

func (c *Cluster) replace(ctx context.Context, a *Agent) error {
	next, err := c.succeed(ctx, a, false)
	// The successor is pinned to the same NUMA node, unless it is on a machine without that node.
	isSameNode := func(n call.Node) bool { return slices.Equal(n.CPUs, a.node.CPUs) }
	if err == nil && a.node != nil && slices.ContainsFunc(next.Nodes, isSameNode) {
		err = call.Pin.Do(ctx, next, a.node.CPUs)
	}
	if err == nil && a.Restore != nil {
		err = a.Restore(ctx, next, a.lostFiles)
	}
	if err != nil {
		if next.client != nil {
			next.client.Abandon()
		}
		return err
	}
	a.client.Abandon() // the successor has killed the agent, but the ssh or srun that led to it may still run
	a.client = next.client
	a.processes = next.processes
	a.lostFiles = false
	a.OnNetworks = next.OnNetworks
	a.address = next.AddressFor(a.address)
	return nil
}

// succeed starts an agent that kills the ones before it, and takes over their files or removes them.
func (c *Cluster) succeed(ctx context.Context, a *Agent, remove bool) (*Agent, error) {
	next := &Agent{Host: a.Host, Claims: a.Claims, identity: a.identity, paths: a.paths}
	next.Quotas = a.Quotas // the other agents have written since its part of a shared disk was set
	if err := c.startAgent(ctx, next); err != nil {
		return next, err
	}
	request := call.AdoptRequest{Claims: a.Claims, Earlier: a.processes, Missing: a.Missing, Remove: remove}
	a.processes = append(a.processes, next.Process)
	remade, err := call.Adopt.Call(ctx, next, request)
	a.lostFiles = a.lostFiles || remade
	return next, err
}

// sweep has a new agent remove the files of a lost one, and reports whether they are gone. If the host cannot be
// reached, the next job there removes them.
func (c *Cluster) sweep(ctx context.Context, lost *Agent) bool {
	timeout := sweepTimeout
	if ctx.Err() != nil {
		timeout = call.InterruptedTimeout
	}
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	next, err := c.succeed(starting, lost, true)
	return next.client != nil && errors.Join(err, next.client.Close(ctx)) == nil
}
