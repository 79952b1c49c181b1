// Package launch starts a job's workers, on this host, over ssh, in a Slurm allocation or in Kubernetes, and looks
// after them.
//
// Each worker has an agent: a copy of this executable on the worker's host, which answers calls on its stdin. The
// agent holds the worker's directories, starts the worker again if it dies or falls silent, carries its connection to
// the master, and removes the directories when the launcher has ended, however it did. An agent that is lost is started
// again, and takes over what it had. The launching process is the job's master.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// An agent counts as lost after silenceFactor times the worker timeout, and at least leastSilence.
	silenceFactor, leastSilence = 3, 5 * time.Second
	// An agent whose connection has ended waits for a successor for successorFactor times that, and at least
	// leastPatience, which outlasts ssh's pauses between two tries to connect.
	successorFactor, leastPatience = 2, 20 * time.Second
)

// Cluster is the agents of a run. Set Site and Note, call Start, and whatever that returns, Close.
type Cluster struct {
	Site
	// Note hears what workers print, and warnings. Progress, unless nil, hears of the bytes that an Extension
	// has done since the last call. Both are called from any goroutine.
	Note     func(text string)
	Progress func(bytes int64)

	// Start sets these. The agents are dealt to the Machines in turn.
	Token    auth.Token
	Machines []*Host
	Agents   []*Agent
	// Unused counts the hosts that were left without a worker.
	Unused int

	pods *pods // under Kubernetes
	// shared, unless nil, makes the master's calls to shared storage.
	shared *Agent
	// listener is that of the latest master.
	listener atomic.Pointer[tunnelListener]
	patience time.Duration // see inspectRequest
	restarts atomic.Int64
}

// Agent is one agent, and what it has told of its host.
type Agent struct {
	Host *Host
	hostFacts
	Claims

	// Restore, unless nil, gives the agent's successor what it needs before any other call. With lostFiles, some of
	// the scratch is empty.
	Restore func(ctx context.Context, next *Agent, lostFiles bool) error

	client *client
	paths  *Paths // unless they are the site's
	// address is where its worker serves its peers, and identity the first of those, by which the master knows it.
	address  netip.Addr
	identity netip.Addr
	node     *Node // that it keeps to
	// failure is why the agent is of no more use.
	failure error

	// cluster is set once the agent has passed its checks, and so is worth starting again.
	cluster  *Cluster
	remade   bool // since the last successor that was restored
	restarts int
	// processes are the agent's and those of the ones before it, as far as they may still run.
	processes []processID
}

// Start starts an agent for each of so many workers, or one on each host if that is zero. It makes every check of
// their hosts, and last the caller's own, which gets an index into Agents. The error lists all hosts that fail one.
func (c *Cluster) Start(ctx context.Context, workers int, check func(i int, a *Agent) error) error {
	c.Token = auth.NewToken()
	c.JoinTimeout = cmp.Or(c.JoinTimeout, protocol.DefaultJoinTimeout)
	c.WorkerTimeout = cmp.Or(c.WorkerTimeout, protocol.DefaultWorkerTimeout)
	c.StallTimeout = cmp.Or(c.StallTimeout, protocol.DefaultStallTimeout)
	if c.Kube != nil && c.SystemTmp && len(c.Tmp) == 0 {
		c.Tmp = c.Kube.Scratch()
	}
	hosts, err := c.findHosts(ctx, workers)
	if err != nil {
		return err
	}
	if err := checkWorkers(len(hosts), max(workers, 1)); err != nil {
		return err
	}
	if !c.IsLocal() {
		logins := time.Duration(len(hosts)/maxConnecting) * time.Second // all may be cut off at once
		c.patience = max(successorFactor*c.silence(), leastPatience) + logins
	}
	c.startOnePerMachine(ctx, hosts, cmp.Or(workers, len(hosts)))
	// By now each host has its copy of the executable, or is known to fail.
	for i := len(c.Agents); i < workers; i++ {
		first := c.Agents[i%len(c.Machines)]
		c.Agents = append(c.Agents, &Agent{Host: first.Host, failure: first.failure})
	}
	forEach(c.Agents[len(c.Machines):], func(_ int, a *Agent) error { return c.startAgent(ctx, a) })
	forEach(c.Agents, func(_ int, a *Agent) (err error) {
		a.Claims, err = claimMethod.Call(ctx, a, None{})
		return err
	})
	if check != nil {
		forEach(c.Agents, check)
	}
	c.findAddresses(ctx)
	if err := c.Failures(); err != nil {
		return err
	}
	for _, a := range c.Agents {
		a.cluster, a.identity = c, a.address
	}
	return nil
}

// silence returns for how long an agent may be silent.
func (c *Cluster) silence() time.Duration { return max(silenceFactor*c.WorkerTimeout, leastSilence) }

func (c *Cluster) findHosts(ctx context.Context, workers int) ([]*Host, error) {
	if c.IsLocal() {
		return []*Host{localHost()}, nil
	}
	in, err := newInstaller(c.RemoteBinaries)
	switch {
	case err != nil:
		return nil, err
	case c.Kube != nil:
		return c.startPods(ctx, in, workers)
	case c.Slurm:
		return slurmHosts(in)
	}
	return sshHosts(in, c.Hosts)
}

// startOnePerMachine starts agents on the first so many hosts that are different machines.
func (c *Cluster) startOnePerMachine(ctx context.Context, hosts []*Host, wanted int) {
	names := map[string]string{}
	for len(hosts) > 0 && len(c.Agents) < wanted {
		batch := make([]*Agent, min(wanted-len(c.Agents), len(hosts)))
		for i := range batch {
			batch[i] = &Agent{Host: hosts[i]}
		}
		hosts = hosts[len(batch):]
		forEach(batch, func(_ int, a *Agent) error { return c.startAgent(ctx, a) })
		for _, a := range batch {
			if name, seen := names[a.Machine]; seen && a.failure == nil {
				c.Note(fmt.Sprintf("warning: %s is the same machine as %s, so it counts once", a.Host.Name, name))
				_ = a.client.close(ctx) // it has made nothing
				continue
			}
			names[a.Machine] = a.Host.Name
			c.Machines, c.Agents = append(c.Machines, a.Host), append(c.Agents, a)
		}
	}
	c.Unused = len(hosts)
}

// startAgent starts an agent, and has it inspect its host.
func (c *Cluster) startAgent(ctx context.Context, a *Agent) (err error) {
	var conn connection
	if c.IsLocal() && c.AgentsInProcess {
		conn = serveInProcess()
	} else {
		p, err := a.Host.start(ctx, agentArgument)
		if err != nil {
			return err
		}
		if c.patience > 0 {
			if err := p.sayGoodbyeIfKilled(); err != nil {
				return errors.Join(err, p.stop(killGrace))
			}
		}
		conn = connection{p.stdin, p.lines, p.stop}
	}
	dial := func() net.Conn { return c.listener.Load().dial(a.identity) }
	a.client = newClient(conn, c.silence(), func(m message) {
		if m.Progress > 0 && c.Progress != nil {
			c.Progress(m.Progress)
		}
		if m.Note != "" {
			c.Note(onHosts(c.names(a), a.withoutScratch(m.Note)))
		}
	}, dial)
	request := inspectRequest{
		Paths: *cmp.Or(a.paths, &c.Paths), StallTimeout: c.StallTimeout, Patience: c.patience,
		Environment: c.environment(),
	}
	if c.Kube != nil {
		request.AccessAdvice = c.Kube.AccessAdvice()
	}
	if a.hostFacts, err = inspectMethod.Call(ctx, a, request); err != nil {
		return err
	}
	a.processes = []processID{a.Process}
	if err := checkVersions(a.Version, resultfile.Version()); err != nil {
		return &ReportedError{"its dsort " + err.Error()}
	}
	return nil
}

// forEach has every agent that has not failed yet do something, all at once, and notes who fails.
func forEach(agents []*Agent, do func(int, *Agent) error) {
	var all sync.WaitGroup
	for i, a := range agents {
		if a.failure == nil {
			all.Go(func() { a.failure = do(i, a) })
		}
	}
	all.Wait()
}

// names returns the names of agents' hosts, or none if all runs on this host.
func (c *Cluster) names(agents ...*Agent) (names []string) {
	for _, a := range agents {
		if !c.IsLocal() && !slices.Contains(names, a.Host.Name) {
			names = append(names, a.Host.Name)
		}
	}
	return names
}

// groupBy groups the agents by what is said of them, in order of first appearance.
func (c *Cluster) groupBy(say func(*Agent) []string) (texts []string, agents map[string][]*Agent) {
	agents = map[string][]*Agent{}
	for _, a := range c.Agents {
		for _, text := range say(a) {
			if agents[text] == nil {
				texts = append(texts, text)
			}
			agents[text] = append(agents[text], a)
		}
	}
	return texts, agents
}

// NoteEach notes each thing that is said of the agents once, with all the hosts that it is said of.
func (c *Cluster) NoteEach(say func(*Agent) []string) {
	texts, agents := c.groupBy(say)
	for _, text := range texts {
		c.Note(onHosts(c.names(agents[text]...), text))
	}
}

// Failures returns a *HostError for each way in which agents have failed their checks or been lost.
func (c *Cluster) Failures() (err error) {
	texts, agents := c.groupBy(func(a *Agent) []string {
		if a.failure == nil {
			return nil
		}
		return []string{a.failure.Error()}
	})
	for _, text := range texts {
		err = errors.Join(err, &HostError{Hosts: c.names(agents[text]...), Err: agents[text][0].failure})
	}
	return err
}

// Close has every agent clean up. It returns the run's error, or the interruption that caused it, joined to what
// could not be removed.
func (c *Cluster) Close(ctx context.Context, outcome error) error {
	outcome = Explain(ctx, outcome)
	if c.shared != nil {
		c.Agents, c.shared = append(c.Agents, c.shared), nil
		defer func() { c.Agents = c.Agents[:len(c.Agents)-1] }()
	}
	for _, a := range c.Agents {
		a.failure, a.cluster = nil, nil
	}
	forEach(c.Agents, func(_ int, a *Agent) error {
		if a.client == nil {
			return nil
		}
		err := a.client.close(ctx)
		if err == nil {
			return nil
		}
		swept := c.sweep(ctx, a)
		// A loss that mattered has failed a call.
		if isLost(err) || swept && errors.Is(err, errSilent) {
			return nil
		}
		return err
	})
	return errors.Join(outcome, c.Failures(), c.pods.remove(ctx))
}

// Explain prefers an interruption to the failures that follow from it.
func Explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return parallel.Interrupted(ctx)
	}
	return err
}

// withoutScratch puts the user's own paths into what a worker says, so that the workers of a host all say the same.
func (a *Agent) withoutScratch(text string) string {
	for i, dir := range a.Runs.Scratch {
		text = strings.ReplaceAll(text, dir, a.Runs.Paths[i])
	}
	return text
}
