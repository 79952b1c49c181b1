// Package kube is the launcher for Kubernetes. It drives the system's kubectl, so that the user's contexts and login
// plugins apply.
//
// A cluster is one Job of idle pods, in which agents are started. The Job's deadline is a lease that this process
// renews, and a Job that has ended is deleted with all that it owns. So nothing stays behind a process that vanishes.
package kube

import (
	"context"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/launch/relay"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// DefaultPods is a fixed number, so that a user needs no right to count the nodes.
	DefaultPods = 2
	// An interrupted command waits only this long for its pods to go. Kubernetes removes them all the same.
	interruptedRemoval = 1500 * time.Millisecond
	// slowRemoval is longer than most pods take to end.
	slowRemoval = 15 * time.Second
)

// Launcher starts each worker in a pod of its own.
type Launcher struct {
	Options
	// These are set once the Job may exist.
	job          *job
	watchdog     *process.Watchdog
	stopRenewing context.CancelFunc
	renewing     sync.WaitGroup
}

// Open returns once every pod runs. A machine is a pod, and then each pod that takes its place.
func (l *Launcher) Open(ctx context.Context, request launcher.Request) ([]*launcher.Machine, error) {
	j := newJob(l.Options, request)
	manifest, err := j.render(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := j.architectures(); err != nil {
		return nil, fmt.Errorf("a pod cannot run this program: %w", err)
	}
	if err := j.findCluster(ctx); err != nil {
		return nil, err
	}
	if l.watchdog, err = process.StartWatchdog(`exec "$@"`, j.commandLine(j.deleteArgs()...)); err != nil {
		return nil, err
	}
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	l.job = j
	l.stopRenewing = stop
	if err := j.create(ctx, manifest); err != nil {
		return nil, err
	}
	l.renewing.Go(func() { j.renewLease(renewing) })
	starts, err := j.awaitAll(ctx)
	if err != nil {
		return nil, err
	}
	return j.machines(starts), nil
}

func (j *job) machines(starts []start) []*launcher.Machine {
	running := 0
	onNode := map[string]int{}
	for _, s := range starts {
		if s.runs {
			running++
			onNode[s.Node]++
		}
	}
	if len(onNode) < running {
		j.Note(fmt.Sprintf("warning: %d pods run on %s, so some share disks, cores and a link",
			running, english.Plural(len(onNode), "node", "")))
	}
	machines := make([]*launcher.Machine, len(starts))
	var shared *relay.Relay
	for i, s := range starts {
		if len(starts) > maxDirectPods && i%podsPerRelay == 0 {
			shared = relay.New(j.SilenceTimeout)
		}
		machines[i] = j.machine(s.pod, onNode[s.Node], shared)
		if !s.runs {
			machines[i].Start = func(context.Context, ...string) (*process.Process, error) { return nil, s.failure }
		}
	}
	return machines
}

func (j *job) machine(first pod, onItsNode int, shared *relay.Relay) *launcher.Machine {
	s := &slot{job: j, relay: shared}
	s.latest.Store(&first)
	// The grant leaves a limit on memory out, since the agent finds that in its cgroup.
	grant := launcher.Grant{Cores: first.Cores}
	if first.Cores == 0 {
		grant.CoreSharers = onItsNode
	}
	if !first.LimitsMemory {
		grant.MemorySharers = onItsNode
		grant.Memory = first.MemoryRequest
	}
	return &launcher.Machine{
		Name: path.Join(first.Node, fmt.Sprint(j.name, "-", first.Index)), Start: s.start, Grant: grant,
		WhyEnded:  func(ctx context.Context) string { return j.whyEnded(ctx, *s.latest.Load()) },
		MayReturn: true, MayPass: mayPass, SharesNode: onItsNode > 1, Quotas: sharedBy(onItsNode, first.Quotas),
		TempDirs: j.options.scratch(), AccessAdvice: j.options.accessAdvice(),
	}
}

// Close deletes the Job, and waits until its pods are gone.
func (l *Launcher) Close(ctx context.Context) error {
	j := l.job
	if j == nil {
		return nil
	}
	l.stopRenewing()
	l.renewing.Wait()
	if !j.mayExist {
		l.watchdog.Dismiss()
		return nil
	}
	ctx, done := parallel.Outlast(ctx, interruptedRemoval, nil)
	defer done()
	ctx, cancel := context.WithTimeout(ctx, process.CleanUpGrace)
	defer cancel()
	if _, err := j.kubectl(ctx, nil, j.deleteArgs()...); err != nil {
		// The watchdog tries again when this process ends.
		return fmt.Errorf("cannot delete the Job %s, which goes by itself within %v: %w", j.name, j.lease(), err)
	}
	l.watchdog.Dismiss()
	// The Job is gone only after its pods.
	for begun := time.Now(); j.checkExists(ctx) == nil && parallel.Pause(ctx, quickPoll); {
		if time.Since(begun) > slowRemoval {
			j.noteOnce(fmt.Sprintf("waiting for the pods to end, for up to %v in all", process.CleanUpGrace))
		}
	}
	return nil
}
