// Package launch starts a job's workers, on this host, over ssh or in a Slurm allocation, and looks after them.
//
// Each worker has an agent: a copy of this executable on the worker's host, which answers calls on its stdin. The
// agent holds the worker's directories, starts the worker again if it dies or falls silent, and removes the
// directories when the launcher has ended, however it did. An agent that is lost is started again, and takes over
// what it had. The launching process is the job's master.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/protocol"
)

const (
	maxWorkersPerHost = 1024
	// An agent counts as lost after silenceFactor times the worker timeout, and at least leastSilence.
	silenceFactor, leastSilence = 3, 5 * time.Second
)

// Site is where workers run, and with what. Zero values mean the defaults.
type Site struct {
	// Hosts are reached by ssh. With neither them nor Slurm, workers run on this host.
	Hosts []string
	Slurm bool
	// AgentsInProcess runs the agents of this host as goroutines, without an Extension. That spares a user's
	// program more runs of its main, but nobody cleans up if this process is killed.
	AgentsInProcess bool
	// ByNode keeps each worker, and its agent, to one NUMA node, if a host's workers divide evenly among its nodes.
	ByNode bool
	Paths
	Memory                                   int64
	Threads                                  int
	JoinTimeout, WorkerTimeout, StallTimeout time.Duration
}

// IsLocal reports whether all workers run on this host.
func (s *Site) IsLocal() bool { return len(s.Hosts) == 0 && !s.Slurm }

// Check refuses settings, and numbers of workers, that no hosts could run.
func (s *Site) Check(workers ...int) error {
	switch {
	case len(s.Hosts) > 0 && s.Slurm:
		return errors.New("--hosts and --slurm both say where to run; give one of them")
	case slices.Contains(slices.Concat(s.Dirs, s.Tmp, s.Inputs), ""):
		return errors.New("a path is empty; write . for the current directory")
	case s.Memory != 0 && s.Memory < mem.MinBudget:
		return errors.New("--memory is too little; give at least 64MB")
	case s.Threads < 0 || min(s.JoinTimeout, s.WorkerTimeout, s.StallTimeout) < 0:
		return errors.New("--threads and the timeouts must not be negative")
	case s.Slurm:
		return checkWorkers(job.MaxWorkers, workers...)
	}
	return checkWorkers(max(len(s.Hosts), 1), workers...)
}

// MakeInputsAbsolute readies inputs on shared storage for other hosts, which have other working directories.
func (s *Site) MakeInputsAbsolute() (err error) {
	s.Inputs = slices.Clone(s.Inputs)
	for i := 0; i < len(s.Inputs) && err == nil && !s.IsLocal(); i++ {
		s.Inputs[i], err = filepath.Abs(s.Inputs[i])
	}
	return err
}

func checkWorkers(hosts int, counts ...int) error {
	most := min(hosts*maxWorkersPerHost, job.MaxWorkers)
	for _, n := range counts {
		if n < 1 || n > most {
			return fmt.Errorf("--workers %d is not between 1 and %d", n, most)
		}
	}
	return nil
}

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

	// closeBeacon, unless nil, tells agents that have lost their connection that no other will come.
	closeBeacon func() error
	restarts    atomic.Int64
}

// Agent is one agent, and what it has told of its host.
type Agent struct {
	Host *Host
	hostFacts
	Claims

	client *client
	route  route
	node   *Node // that it keeps to
	// failure is why the agent is of no more use.
	failure error

	// cluster is set once the agent has passed its checks, and so is worth starting again.
	cluster  *Cluster
	beacon   beaconAddress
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
	hosts, err := c.findHosts()
	if err != nil {
		return err
	}
	if err := checkWorkers(len(hosts), max(workers, 1)); err != nil {
		return err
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
	if err := errors.Join(c.findRoutes(ctx), c.Failures()); err != nil {
		return err
	}
	for _, a := range c.Agents {
		a.cluster = c
	}
	return nil
}

func (c *Cluster) findHosts() ([]*Host, error) {
	switch {
	case c.Slurm:
		return slurmHosts()
	case len(c.Hosts) > 0:
		return sshHosts(c.Hosts)
	}
	return []*Host{localHost()}, nil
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
		conn = connection{p.stdin, p.lines, p.stop}
	}
	a.client = newClient(conn, max(silenceFactor*c.WorkerTimeout, leastSilence), func(m message) {
		if m.Progress > 0 && c.Progress != nil {
			c.Progress(m.Progress)
		}
		if m.Note != "" {
			c.Note(onHosts(c.names(a), a.withoutScratch(m.Note)))
		}
	})
	a.hostFacts, err = inspectMethod.Call(ctx, a, inspectRequest{c.Paths, c.StallTimeout})
	a.processes = []processID{a.Process}
	return err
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
	if c.closeBeacon != nil {
		outcome = errors.Join(outcome, c.closeBeacon())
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
	return errors.Join(outcome, c.Failures())
}

// Explain prefers an interruption to the failures that follow from it.
func Explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("stopped: %w", context.Cause(ctx))
	}
	return err
}

// withoutScratch puts the user's own paths into what a worker says, so that the workers of a host all say the same.
func (a *Agent) withoutScratch(text string) string {
	for i, dir := range a.Runs.Join(RunsName) {
		text = strings.ReplaceAll(text, dir, a.Runs.Paths[i])
	}
	return text
}
