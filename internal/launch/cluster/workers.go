package cluster

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// exitTimeout is how long workers have to exit after their job.
const exitTimeout = 2 * time.Second

// Worker is an agent's part in a job.
type Worker struct {
	*Agent
	InJob, OnHost call.Share
	Budget        mem.Budget
	// Node, unless nil, is the NUMA node to which the worker and its agent are pinned.
	Node *call.Node
	// Inputs and Outputs are the caller's to set, for a job on the workers' own disks.
	Inputs, Outputs []string
}

// IPs returns the addresses on which the agent's worker serves its peers.
func (a *Agent) IPs() []netip.Addr {
	if len(a.OnNetworks) > 0 {
		return a.OnNetworks
	}
	return []netip.Addr{a.address}
}

// Workers returns the workers of a job of that size. They are in the order that the master will give them.
func (c *Cluster) Workers(n int) []*Worker {
	workers := make([]*Worker, n)
	for i, a := range c.Agents[:n] {
		onHost, budget := c.Share(i, n)
		workers[i] = &Worker{Agent: a, OnHost: call.Share{Of: onHost}, Budget: budget}
	}
	slices.SortStableFunc(workers, func(a, b *Worker) int {
		return cmp.Or(a.identity.Compare(b.identity), slices.Compare(a.Data.Scratch, b.Data.Scratch))
	})
	placed := map[*launcher.Machine]int{}
	for i, w := range workers {
		w.InJob = call.Share{Index: i, Of: n}
		w.OnHost.Index = placed[w.Host]
		placed[w.Host]++
		if c.ByNode {
			w.takeNode(c.Threads == 0)
		}
	}
	return workers
}

// takeNode gives the worker a NUMA node if its host has several, and as many workers for each.
func (w *Worker) takeNode(fitThreads bool) {
	nodes := len(w.Nodes)
	if nodes < 2 || w.OnHost.Of%nodes != 0 {
		return
	}
	sharers := w.OnHost.Of / nodes
	w.Node = &w.Nodes[w.OnHost.Index/sharers]
	if fitThreads {
		w.Budget.Threads = min(w.Budget.Threads, (len(w.Node.CPUs)-1)/sharers+1)
	}
}

// pinAgent moves the agent to the worker's NUMA node, which changes because jobs of different sizes share agents. The
// input that the agent generates then lies in the worker's own memory, and its probes measure what the worker will get.
func (w *Worker) pinAgent(ctx context.Context) error {
	if w.node == w.Node {
		return nil
	}
	var cpus []int
	for i := range w.Nodes {
		if w.Node == nil || w.Node == &w.Nodes[i] {
			cpus = append(cpus, w.Nodes[i].CPUs...)
		}
	}
	if err := call.Pin.Do(ctx, w.Agent, cpus); err != nil {
		return err
	}
	w.node = w.Node
	return nil
}

// Share returns how many of a job's workers run on the host of an agent, and what each of them may use.
func (c *Cluster) Share(agent, workers int) (onHost int, each mem.Budget) {
	a := c.Agents[agent]
	hosts := len(c.Machines)
	onHost = (workers + hosts - 1 - agent%hosts) / hosts
	memory, cores := a.Host.Grant.Limit(a.Offer)
	return onHost, mem.Budget{
		Memory:  cmp.Or(c.Memory, max(memory/int64(max(onHost, 1)), mem.MinBudget)),
		Threads: cmp.Or(c.Threads, (cores-1)/max(onHost, 1)+1),
	}
}

// Each does something for every worker at once. It gives up at the first failure, and returns that as a *HostError.
func (c *Cluster) Each(ctx context.Context, workers []*Worker, do func(context.Context, *Worker) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range workers {
		group.Go(func() error {
			err := w.pinAgent(ctx)
			if err == nil {
				err = do(ctx, w)
			}
			if err != nil {
				return &HostError{Hosts: c.names(w.Agent), Err: err, Agent: w.Agent}
			}
			return nil
		})
	}
	return group.Wait()
}

// Run is the master of one job, on worker processes that are started for it alone. Each worker may die, and be
// started again, restarts times.
func (c *Cluster) Run(
	ctx context.Context, job master.Config, workers []*Worker, restarts int,
) (resultfile.Trial, error) {
	job.Workers = len(workers)
	job.OwnsWorkers = true
	job.Token = c.Token
	job.Networks = c.Networks
	job.HostNames = c.HostNames()
	job.JoinTimeout = c.JoinTimeout
	job.WorkerTimeout = c.WorkerTimeout
	job.StallTimeout = c.StallTimeout
	listener := newTunnelListener(call.Loopback)
	defer listener.close()
	if !c.IsLocal() {
		listener.address = netip.IPv4Unspecified()
	}
	job.Listener = listener
	c.listener.Store(listener)
	running, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	if !c.IsLocal() && job.Output != "" {
		job.Storage = &remoteShared{cluster: c, running: running}
	}
	var working sync.WaitGroup
	// Once all workers have joined, a job on shared storage can lose all but one of them.
	var spare atomic.Int64
	joined := job.Joined
	job.Joined = func(ips []netip.Addr) error {
		if job.Output != "" {
			spare.Store(int64(len(workers) - 1))
		}
		if joined == nil {
			return nil
		}
		return joined(ips)
	}
	job.Listening = func(netip.AddrPort) error {
		working.Go(func() {
			err := c.Each(running, workers, func(ctx context.Context, w *Worker) error {
				err := c.work(ctx, w, restarts)
				_, stalled := errors.AsType[stalledError](err)
				if (stalled || call.IsLost(err)) && spare.Add(-1) >= 0 {
					return nil
				}
				return err
			})
			if err != nil {
				abort(err)
			}
		})
		return nil
	}
	trial, err := master.Run(running, job)
	// A worker that still runs after that time is ended by its agent's next call.
	defer time.AfterFunc(exitTimeout, func() { abort(nil) }).Stop()
	working.Wait()
	return trial, err
}

// HostNames returns the names that the user has given to the agents' hosts.
func (c *Cluster) HostNames() resultfile.HostNames {
	names := resultfile.HostNames{}
	for _, a := range c.Agents {
		names[a.IPs()[0].String()] = c.GivenName(a)
	}
	return names
}

// GivenName returns the name that the user has given to an agent's host, which is none for this host.
func (c *Cluster) GivenName(a *Agent) string { return strings.Join(c.names(a), "") }

// stalledError is the error of a worker that cannot do without a disk which has stalled.
type stalledError string

func (e stalledError) Error() string { return string(e) }

func (c *Cluster) work(ctx context.Context, w *Worker, restarts int) error {
	answer, err := call.Work.Call(ctx, w.Agent, call.WorkRequest{
		Address: w.address, Args: c.workerArgs(w), Token: c.Token, Restarts: restarts,
		// The agent waits longer than the master, since a worker that wakes in between still has its runs.
		Timeout: max(2*c.WorkerTimeout, minTimeout),
	})
	if err == nil && answer.Stalled != "" {
		return stalledError(answer.Stalled)
	}
	return err
}

func (c *Cluster) workerArgs(w *Worker) []string {
	return call.WorkerFlags{
		JoinTimeout: c.JoinTimeout, StallTimeout: c.StallTimeout, Memory: w.Budget.Memory, Threads: w.Budget.Threads,
		Tmp: w.Runs.Scratch, Inputs: w.Inputs, Outputs: w.Outputs,
	}.Args()
}

// Flags returns the arguments that give a flag each of the values.
func Flags(flag string, values []string) (args []string) {
	for _, value := range values {
		args = append(args, flag, value)
	}
	return args
}
