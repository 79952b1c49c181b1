package launch

import (
	"context"
	"errors"
	"fmt"
	"time"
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
		return fmt.Errorf("%w, after it had been started again %d times", loss, a.restarts)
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
		select {
		case <-time.After(loginPause):
		case <-patient.Done():
		}
	}
}

func (c *Cluster) replace(ctx context.Context, a *Agent) error {
	next, err := c.succeed(ctx, a, false)
	if err == nil && a.node != nil {
		_, err = moveMethod.Call(ctx, next, a.node.CPUs)
	}
	if err != nil {
		if next.client != nil {
			_ = next.client.stop(0) // with no goodbye, it leaves the files to the next
		}
		return err
	}
	_ = a.client.stop(0) // its agent has been ended, and this ends its ssh or srun
	a.client, a.processes = next.client, next.processes
	return nil
}

// succeed starts an agent that ends the ones before it, and takes over their files or removes them.
func (c *Cluster) succeed(ctx context.Context, a *Agent, remove bool) (*Agent, error) {
	next := &Agent{Host: a.Host, Claims: a.Claims}
	if err := c.startAgent(ctx, next); err != nil {
		return next, err
	}
	request := adoptRequest{
		Claims: a.Claims, Earlier: a.processes, Missing: a.Missing, Beacon: a.beacon, Remove: remove,
	}
	a.processes = append(a.processes, next.Process)
	_, err := adoptMethod.Call(ctx, next, request)
	return next, err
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
	next, err := c.succeed(starting, lost, true)
	return next.client != nil && errors.Join(err, next.client.close(ctx)) == nil
}
