// Package cluster runs jobs on the agents that it starts.
//
// A launcher provides the machines, and each worker gets an agent on one of them. An agent that is lost is started
// again, and takes over the files of the one before. The process that holds the Cluster is the master of every job.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/heartbeat"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/install"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/launch/relay"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// An agent counts as lost after agentTimeoutFactor times the worker timeout, but not before minTimeout.
	agentTimeoutFactor = 3
	minTimeout         = 5 * time.Second
	// An agent whose connection has ended waits for a successor for successorFactor times as long, and for at least
	// minSuccessorTimeout, which outlasts ssh's pauses between two tries to connect.
	successorFactor     = 2
	minSuccessorTimeout = 20 * time.Second
)

// Cluster is a set of agents. Set Site and Note, call Start, and whatever that returns, call Close.
type Cluster struct {
	Site
	// Note gets warnings, and what workers print. Progress, unless nil, gets the bytes that an agent's Extension
	// has done since the last call. Both are called from any goroutine.
	Note     func(text string)
	Progress func(bytes int64)

	// Start sets these. The agents are dealt to the Machines in turn.
	Token    auth.Token
	Machines []*launcher.Machine
	Agents   []*Agent
	// Unused counts the machines that were left without a worker.
	Unused int
	// LeftOut has the agents that are no longer among Agents.
	LeftOut []*Agent

	launcher launcher.Launcher // nil if all runs on this host
	// storageAgent, unless nil, makes the master's calls to shared storage.
	storageAgent *Agent
	// listener belongs to the latest master.
	listener         atomic.Pointer[tunnelListener]
	successorTimeout time.Duration // see call.InspectRequest
	restarts         atomic.Int64
}

// Agent is one agent, and what it has told of its host.
type Agent struct {
	Host *launcher.Machine
	call.Facts
	call.Claims

	// Restore, unless nil, gives the agent's successor what it needs before any other call. With lostFiles, some of
	// the scratch is empty.
	Restore func(ctx context.Context, next *Agent, lostFiles bool) error

	client *call.Client
	paths  *call.Paths // nil means the site's
	// address is where the agent's worker serves its peers, which may change with a new pod. identity is the first such
	// address, by which the master knows the worker.
	address, identity netip.Addr
	node              *call.Node // the NUMA node that the agent is pinned to
	// failure is why the agent is of no more use.
	failure error

	// cluster is set once the agent has passed its checks, and so is worth starting again.
	cluster *Cluster
	// lostFiles says that a successor has found scratch gone, and Restore has not yet made up for it.
	lostFiles bool
	allowance allowance
	// processes are the agent's own, and those of earlier agents that may still run.
	processes []call.ProcessID
}

// Start starts an agent for each of so many workers, or one on each machine if that is zero. It makes every check of
// their hosts, and last the caller's own, which gets an index into Agents. The error lists all hosts that fail a check.
func (c *Cluster) Start(ctx context.Context, workers int, check func(i int, a *Agent) error) error {
	c.Token = auth.NewToken()
	c.JoinTimeout = cmp.Or(c.JoinTimeout, protocol.DefaultJoinTimeout)
	c.WorkerTimeout = cmp.Or(c.WorkerTimeout, protocol.DefaultWorkerTimeout)
	c.StallTimeout = cmp.Or(c.StallTimeout, protocol.DefaultStallTimeout)
	machines, err := c.findMachines(ctx, workers)
	if err != nil {
		return err
	}
	if err := checkWorkers(len(machines), max(workers, 1)); err != nil {
		return err
	}
	if !c.IsLocal() {
		// All agents may be cut off at once, and then wait their turn to be logged in to again.
		logins := time.Duration(len(machines)/install.MaxConnecting) * time.Second
		c.successorTimeout = max(successorFactor*c.agentTimeout(), minSuccessorTimeout) + logins
		if workers > len(machines) {
			for _, m := range machines {
				c.shareConnection(m)
			}
		}
	}
	c.startOnePerMachine(ctx, machines, cmp.Or(workers, len(machines)))
	// By now each machine has its copy of the executable, or is known to fail.
	for i := len(c.Agents); i < workers; i++ {
		first := c.Agents[i%len(c.Machines)]
		c.Agents = append(c.Agents, &Agent{Host: first.Host, failure: first.failure})
	}
	forEach(c.Agents[len(c.Machines):], func(_ int, a *Agent) error { return c.startFirst(ctx, a) })
	forEach(c.Agents, func(_ int, a *Agent) error { return c.claimDirs(ctx, a) })
	if check != nil {
		forEach(c.Agents, check)
	}
	c.LeaveOutFailed()
	c.findAddresses(ctx)
	c.LeaveOutFailed()
	if err := c.Failures(); err != nil {
		return err
	}
	for _, a := range c.Agents {
		a.cluster = c
		a.identity = a.address
	}
	return nil
}

// shareConnection has all agents of a machine go through one relay there. A shared ssh connection has only MaxSessions
// sessions, and each job step takes ports.
func (c *Cluster) shareConnection(m *launcher.Machine) {
	shared, open := relay.New(c.agentTimeout()), relay.On(m.Start)
	m.Start = func(ctx context.Context, args ...string) (*process.Process, error) {
		return shared.Start(ctx, open, relay.Command{Args: args})
	}
}

// agentTimeout returns for how long an agent may be silent.
func (c *Cluster) agentTimeout() time.Duration {
	return max(agentTimeoutFactor*c.WorkerTimeout, minTimeout)
}

func (c *Cluster) findMachines(ctx context.Context, workers int) ([]*launcher.Machine, error) {
	if c.IsLocal() {
		return []*launcher.Machine{launcher.Local()}, nil
	}
	installer, err := install.New(c.RemoteBinaries)
	if err != nil {
		return nil, err
	}
	c.launcher = c.launchers()[0]
	return c.launcher.Open(ctx, launcher.Request{
		Workers: workers, Installer: installer, JoinTimeout: c.JoinTimeout, SilenceTimeout: c.agentTimeout(),
		LeavesOut: c.LeavesOut, Note: c.Note,
	})
}

// startOnePerMachine starts agents on the first so many machines, and skips a machine's second name.
func (c *Cluster) startOnePerMachine(ctx context.Context, machines []*launcher.Machine, wanted int) {
	names := map[string]string{}
	for len(machines) > 0 && len(c.Agents) < wanted {
		batch := make([]*Agent, min(wanted-len(c.Agents), len(machines)))
		for i := range batch {
			batch[i] = &Agent{Host: machines[i]}
		}
		machines = machines[len(batch):]
		forEach(batch, func(_ int, a *Agent) error { return c.startFirst(ctx, a) })
		for _, a := range batch {
			if name, seen := names[a.MachineID]; seen && a.failure == nil {
				c.Note(fmt.Sprintf("warning: %s is the same machine as %s, so it counts once", a.Host.Name, name))
				_ = a.client.Close(ctx) // the agent has made nothing
				continue
			}
			names[a.MachineID] = a.Host.Name
			c.Machines = append(c.Machines, a.Host)
			c.Agents = append(c.Agents, a)
		}
	}
	c.Unused = len(machines)
}

// startAgent starts an agent, and has it inspect its host.
func (c *Cluster) startAgent(ctx context.Context, a *Agent) error {
	environment, err := c.environment()
	if err != nil {
		return err
	}
	running, err := c.startProcess(ctx, a.Host)
	if err != nil {
		return err
	}
	hear := func(news link.News) {
		if news.Progress > 0 && c.Progress != nil {
			c.Progress(news.Progress)
		}
		if news.Note != "" {
			c.Note(onHosts(c.names(a), a.withoutScratch(news.Note)))
		}
	}
	dial := func() net.Conn { return c.listener.Load().dial(a.identity) }
	a.client = call.NewClient(running, c.agentTimeout(), hear, dial)
	if c.sharesStore() {
		a.client.AllowLoans()
	}
	request := call.InspectRequest{
		Paths: *cmp.Or(a.paths, &c.Paths), StallTimeout: c.StallTimeout, SuccessorTimeout: c.successorTimeout,
		Environment: environment, AccessAdvice: a.Host.AccessAdvice,
	}
	request.SkipsDirs = c.LeavesOut
	if request.Quotas = a.Quotas; request.Quotas == nil {
		request.Quotas = a.Host.Quotas
	}
	if request.SystemTmp && len(request.Tmp) == 0 {
		request.Tmp = a.Host.TempDirs
	}
	if a.Facts, err = call.Inspect.Call(ctx, a, request); err != nil {
		return err
	}
	a.processes = []call.ProcessID{a.Process}
	if err := install.CheckVersions(a.Version, resultfile.Version()); err != nil {
		return &launcher.ReportedError{Message: "its dsort " + err.Error()}
	}
	if a.HasNoDirs() {
		return &launcher.ReportedError{Message: request.DirFlag + ": " + a.Skipped[0].Reason}
	}
	return nil
}

func (c *Cluster) startProcess(ctx context.Context, machine *launcher.Machine) (link.Process, error) {
	if c.IsLocal() && c.ServeInProcess != nil {
		return startInProcess(c.ServeInProcess), nil
	}
	p, err := machine.Start(ctx, launcher.AgentArgument)
	if err != nil {
		return nil, err
	}
	// If this process is killed, the goodbye spares the agent its wait for a successor.
	if c.successorTimeout > 0 {
		if err := p.WriteIfKilled(link.Goodbye); err != nil {
			return nil, errors.Join(err, p.Stop(process.KillGrace))
		}
	}
	return p, nil
}

// inProcess is an agent that runs on a goroutine.
type inProcess struct {
	heartbeat.Source
	io.Writer
	stop func() error
}

func (p inProcess) Stop(time.Duration) error { return p.stop() }

func startInProcess(serve func(in io.Reader, out io.Writer) error) inProcess {
	in, stdin := net.Pipe()
	stdout, out := net.Pipe()
	done := make(chan error, 1)
	go func() { done <- errors.Join(serve(in, out), out.Close(), in.Close()) }()
	return inProcess{stdout, stdin, sync.OnceValue(func() error { return errors.Join(stdin.Close(), <-done) })}
}

// forEach has every agent that has not failed yet do something, all at once, and records each failure.
func forEach(agents []*Agent, do func(int, *Agent) error) {
	var all sync.WaitGroup
	for i, a := range agents {
		if a.failure == nil {
			all.Go(func() { a.failure = do(i, a) })
		}
	}
	all.Wait()
}

// Close has every agent clean up. It returns outcome, or the interruption that caused it, joined to errors for what
// could not be removed.
func (c *Cluster) Close(ctx context.Context, outcome error) error {
	outcome = Explain(ctx, outcome)
	defer func(agents []*Agent) { c.Agents = agents }(c.Agents)
	if c.storageAgent != nil {
		c.Agents = append(c.Agents, c.storageAgent)
		c.storageAgent = nil
	}
	c.Agents = append(c.Agents, c.LeftOut...)
	c.LeftOut = nil
	for _, a := range c.Agents {
		a.failure = nil
		a.cluster = nil
	}
	forEach(c.Agents, func(_ int, a *Agent) error {
		if a.client == nil {
			return nil
		}
		err := a.client.Close(ctx)
		if err == nil {
			return nil
		}
		swept := c.sweep(ctx, a)
		// If the loss of an agent mattered, it has already failed a call.
		if call.IsLost(err) || swept && errors.Is(err, call.ErrSilent) {
			return nil
		}
		return err
	})
	outcome = errors.Join(outcome, c.Failures())
	if c.launcher != nil {
		outcome = errors.Join(outcome, c.launcher.Close(ctx))
	}
	return outcome
}

// Explain prefers an interruption to the failures that follow from it.
func Explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return parallel.Interrupted(ctx)
	}
	return err
}
