package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// exitPatience is how long workers have to exit after their job.
const exitPatience = 2 * time.Second

// Share is one worker's place among several.
type Share struct{ Index, Of int }

// Worker is an agent's part in a job.
type Worker struct {
	*Agent
	InJob, OnHost Share
	Budget        mem.Budget
	// Node, unless nil, is the NUMA node that it and its agent keep to.
	Node *Node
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
		workers[i] = &Worker{Agent: a, OnHost: Share{Of: onHost}, Budget: budget}
	}
	slices.SortStableFunc(workers, func(a, b *Worker) int {
		return cmp.Or(a.identity.Compare(b.identity), slices.Compare(a.Data.Scratch, b.Data.Scratch))
	})
	placed := map[*Host]int{}
	for i, w := range workers {
		w.InJob, w.OnHost.Index = Share{Index: i, Of: n}, placed[w.Host]
		placed[w.Host]++
		if c.ByNode {
			w.takeNode(c.Threads == 0)
		}
	}
	return workers
}

// Share returns how many of a job's workers run on the host of an agent, and what each of them may use.
func (c *Cluster) Share(agent, workers int) (onHost int, each mem.Budget) {
	a, hosts := c.Agents[agent], len(c.Machines)
	onHost = (workers + hosts - 1 - agent%hosts) / hosts
	memory, cores := a.Host.of(a.Offer)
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
			err := w.moveAgent(ctx)
			if err == nil {
				err = do(ctx, w)
			}
			if err != nil {
				return &HostError{Hosts: c.names(w.Agent), Err: err}
			}
			return nil
		})
	}
	return group.Wait()
}

// Run is the master of one job, on worker processes that are started for it alone. Each may die, and be started
// again, so many times.
func (c *Cluster) Run(
	ctx context.Context, job master.Config, workers []*Worker, restarts int,
) (resultfile.Trial, error) {
	job.Workers, job.Token, job.Networks, job.OwnsWorkers = len(workers), c.Token, c.Networks, true
	job.JoinTimeout, job.WorkerTimeout, job.StallTimeout = c.JoinTimeout, c.WorkerTimeout, c.StallTimeout
	listener := newTunnelListener(loopback)
	defer listener.close()
	if !c.IsLocal() {
		listener.address = netip.IPv4Unspecified()
	}
	job.Listener = listener
	c.listener.Store(listener)
	if !c.IsLocal() && job.Output != "" {
		job.Storage = &remoteShared{cluster: c}
	}
	running, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var working sync.WaitGroup
	var left atomic.Int64 // workers that a job on shared storage can still do without, once all have joined
	joined := job.Joined
	job.Joined = func(ips []netip.Addr) error {
		if job.Output != "" {
			left.Store(int64(len(workers) - 1))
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
				if (stalled || isLost(err)) && left.Add(-1) >= 0 {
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
	// A worker that outstays this is ended by its agent's next call.
	defer time.AfterFunc(exitPatience, func() { abort(nil) }).Stop()
	working.Wait()
	return trial, err
}

// stalledError is the error of a worker that cannot do without a disk which has stalled.
type stalledError string

func (e stalledError) Error() string { return string(e) }

func (c *Cluster) work(ctx context.Context, w *Worker, restarts int) error {
	// A worker that wakes soon after the master has given it up still has its runs.
	silence := max(2*c.WorkerTimeout, leastSilence)
	answer, err := workMethod.Call(ctx, w.Agent, workRequest{w.address, c.workerArgs(w), c.Token, restarts, silence})
	if err == nil && answer.Stalled != "" {
		return stalledError(answer.Stalled)
	}
	return err
}

func (c *Cluster) workerArgs(w *Worker) []string {
	args := []string{
		fmt.Sprint("--join-timeout=", c.JoinTimeout), fmt.Sprint("--stall-timeout=", c.StallTimeout),
		fmt.Sprintf("--memory=%dB", w.Budget.Memory), fmt.Sprint("--threads=", w.Budget.Threads),
	}
	return slices.Concat(args, Flags("--tmp", w.Runs.Scratch), Flags("-I", w.Inputs), Flags("-O", w.Outputs))
}

// Flags returns the arguments that give a flag each of the values.
func Flags(flag string, values []string) (args []string) {
	for _, value := range values {
		args = append(args, flag, value)
	}
	return args
}
