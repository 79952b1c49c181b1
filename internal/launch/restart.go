package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/parallel"
)

const (
	// maxAgentRestarts is how often one agent may be lost in a run.
	maxAgentRestarts = 3
	// loginPause comes between two tries to reach a host.
	loginPause = time.Second
	// These bound the work of an agent that removes what a lost one has left.
	sweepPatience            = 10 * time.Second
	interruptedSweepPatience = 1200 * time.Millisecond
)

// Restarts returns how often agents have been started again. What they had only in memory is gone each time.
func (c *Cluster) Restarts() int { return int(c.restarts.Load()) }

func (a *Agent) call(ctx context.Context, method string, body []byte) ([]byte, error) {
	for {
		answer, err := a.client.call(ctx, method, body)
		if !isLost(err) {
			return answer, err
		}
		if a.cluster != nil {
			err = a.cluster.restart(ctx, a, err)
		}
		if err != nil {
			if ctx.Err() == nil { // or else the next call tries again
				a.failure, a.cluster = err, nil
			}
			return nil, err
		}
	}
}

// restart puts a new agent in the place of a lost one. A host that may be restarting has the join timeout to answer.
func (c *Cluster) restart(ctx context.Context, a *Agent, loss error) error {
	if a.restarts == maxAgentRestarts {
		return fmt.Errorf("%w, after it had been started again %d times%s", loss, a.restarts, a.Host.lastWord(ctx))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c.Note(onHosts(c.names(a),
		fmt.Sprintf("%s; starting it again (%d of %d)", printable(loss.Error()), a.restarts+1, maxAgentRestarts)))
	patient, cancel := context.WithTimeout(ctx, c.JoinTimeout)
	defer cancel()
	var failure error
	for try := 1; ; try++ {
		err := c.replace(patient, a)
		if err == nil {
			a.restarts++
			c.restarts.Add(1)
			return nil
		}
		if failure == nil || patient.Err() == nil {
			failure = err
		}
		if patient.Err() != nil || IsReported(err) || !a.Host.mayReturn && try == maxAgentRestarts {
			return fmt.Errorf("%w, and cannot start it again: %v", loss, failure) //nolint:errorlint // It is lost.
		}
		parallel.Pause(patient, loginPause)
	}
}

func (c *Cluster) replace(ctx context.Context, a *Agent) error {
	next, adopted, err := c.succeed(ctx, a, false)
	a.remade = a.remade || adopted.Remade
	if err == nil && a.node != nil {
		err = a.moveSuccessor(ctx, next)
	}
	if err == nil && a.Restore != nil {
		err = a.Restore(ctx, next, a.remade)
	}
	if err != nil {
		if next.client != nil {
			_ = next.client.stop(0) // with no goodbye, it leaves the files to the next
		}
		return err
	}
	_ = a.client.stop(0) // its agent has been ended, and this ends what led to it
	a.client, a.processes, a.remade = next.client, next.processes, false
	a.OnNetworks, a.address = next.OnNetworks, next.addressFor(a.address)
	return nil
}

// succeed starts an agent that ends the ones before it, and takes over their files or removes them.
func (c *Cluster) succeed(ctx context.Context, a *Agent, remove bool) (*Agent, adoption, error) {
	next := &Agent{Host: a.Host, Claims: a.Claims, identity: a.identity, paths: a.paths}
	if err := c.startAgent(ctx, next); err != nil {
		return next, adoption{}, err
	}
	request := adoptRequest{Claims: a.Claims, Earlier: a.processes, Missing: a.Missing, Remove: remove}
	a.processes = append(a.processes, next.Process)
	adopted, err := adoptMethod.Call(ctx, next, request)
	return next, adopted, err
}

// moveSuccessor keeps a new agent to the node of the one before, unless it is on a machine without that node.
func (a *Agent) moveSuccessor(ctx context.Context, next *Agent) (err error) {
	if slices.ContainsFunc(next.Nodes, func(n Node) bool { return slices.Equal(n.CPUs, a.node.CPUs) }) {
		_, err = moveMethod.Call(ctx, next, a.node.CPUs)
	}
	return err
}

// sweep has a new agent remove the files of a lost one, and reports whether they are gone. If the host cannot be
// reached, the next run there does that.
func (c *Cluster) sweep(ctx context.Context, lost *Agent) bool {
	patience := sweepPatience
	if ctx.Err() != nil {
		patience = interruptedSweepPatience
	}
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	next, _, err := c.succeed(starting, lost, true)
	return next.client != nil && errors.Join(err, next.client.close(ctx)) == nil
}
