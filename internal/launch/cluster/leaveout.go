package cluster

import (
	"slices"

	"github.com/dsort/dsort/internal/launch/launcher"
)

// LeaveOutFailed goes on without each machine on which an agent has failed, if the site allows that and another
// machine is left. It reports whether it has left any out.
func (c *Cluster) LeaveOutFailed() bool {
	var failed []*launcher.Machine
	for _, a := range c.Agents {
		if a.failure != nil {
			failed = append(failed, a.Host)
		}
	}
	return c.LeavesOut && c.LeaveOut(failed...)
}

// LeaveOut goes on without some machines, unless they are all. It reports whether it has left any out. Their agents
// stay until Close, which removes their files.
func (c *Cluster) LeaveOut(machines ...*launcher.Machine) bool {
	isOut := func(m *launcher.Machine) bool { return slices.Contains(machines, m) }
	staying := slices.DeleteFunc(slices.Clone(c.Machines), isOut)
	if len(staying) == 0 || len(staying) == len(c.Machines) {
		return false
	}
	c.Machines = staying
	// The agents that stay are still dealt to the machines in turn.
	c.Agents = slices.DeleteFunc(c.Agents, func(a *Agent) bool {
		if isOut(a.Host) {
			c.LeftOut = append(c.LeftOut, a)
		}
		return isOut(a.Host)
	})
	return true
}

// Failure returns why the agent is of no more use, or nil.
func (a *Agent) Failure() error { return a.failure }

// Fail gives the agent up, as if it had been lost.
func (a *Agent) Fail(err error) {
	if a.failure == nil {
		a.failure = err
	}
}
