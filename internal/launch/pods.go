package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/launch/kube"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// DefaultPods is how many a run has unless it says. Its rights need not reach far enough to count the nodes.
	DefaultPods = 2
	// An interrupted run waits only this long for its pods to go. The cluster removes them all the same.
	interruptedRemoval = 1500 * time.Millisecond
)

// pods is a run's Job in Kubernetes.
type pods struct {
	job      *kube.Job
	watchdog *watchdog
	stop     context.CancelFunc
	renewing sync.WaitGroup
}

// Manifests returns what a run on so many pods would create.
func (s *Site) Manifests(workers int) ([]byte, error) {
	job, err := s.newJob(workers, nil)
	if err != nil {
		return nil, err
	}
	return job.Manifest, nil
}

func (s *Site) newJob(workers int, note func(string)) (*kube.Job, error) {
	return kube.NewJob(*s.Kube, kube.Run{
		Pods: cmp.Or(workers, DefaultPods), Hold: podArguments, Note: note,
		Patience: cmp.Or(s.JoinTimeout, protocol.DefaultJoinTimeout),
	})
}

// startPods returns once every pod runs. Each is a host, and so are those that take its place.
func (c *Cluster) startPods(ctx context.Context, in *installer, workers int) ([]*Host, error) {
	job, err := c.newJob(workers, c.Note)
	if err != nil {
		return nil, err
	}
	if err := job.FindCluster(ctx); err != nil {
		return nil, err
	}
	w, err := startWatchdog(`exec "$@"`, job.RemoveCommand(), nil)
	if err != nil {
		return nil, err
	}
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.pods = &pods{job: job, watchdog: w, stop: stop}
	if err := job.Create(ctx); err != nil {
		return nil, err
	}
	c.pods.renewing.Go(func() { job.KeepAlive(renewing) })
	running, err := job.AwaitAll(ctx)
	if err != nil {
		return nil, err
	}
	onNode := map[string]int{}
	for _, pod := range running {
		onNode[pod.Node]++
	}
	if len(onNode) < len(running) {
		c.Note(fmt.Sprintf("warning: %d pods run on %s, so some share disks, cores and a link",
			len(running), english.Plural(len(onNode), "node", "")))
	}
	hosts := make([]*Host, len(running))
	for i, pod := range running {
		hosts[i] = podHost(job, in, pod)
		hosts[i].grant = podGrant(pod, onNode[pod.Node])
		hosts[i].SharesNode = onNode[pod.Node] > 1
	}
	return hosts, nil
}

// podGrant leaves a limit on memory out, since the agent finds that in its cgroup.
func podGrant(pod kube.Pod, onItsNode int) grant {
	g := grant{cores: pod.Cores}
	if pod.Cores == 0 {
		g.coreSharers = onItsNode
	}
	if !pod.LimitsMemory {
		g.memorySharers = onItsNode
	}
	return g
}

// podSlot is a pod, and then each that takes its place.
type podSlot struct {
	job       *kube.Job
	installer *installer
	latest    atomic.Pointer[kube.Pod]
	// used says that the pod may have ended since it was seen to run.
	used atomic.Bool
}

func podHost(job *kube.Job, in *installer, first kube.Pod) *Host {
	s := &podSlot{job: job, installer: in}
	s.latest.Store(&first)
	return &Host{
		Name: fmt.Sprintf("%s/%s-%d", first.Node, job.Name, first.Index), mayReturn: true, start: s.start,
		whyEnded: func(ctx context.Context) string { return job.WhyEnded(ctx, *s.latest.Load()) },
	}
}

func (s *podSlot) start(ctx context.Context, args ...string) (_ *process, err error) {
	pod := *s.latest.Load()
	if s.used.Swap(true) {
		pod, err = s.job.AwaitSuccessor(ctx, pod)
		s.latest.Store(&pod)
	}
	switch _, hopeless := errors.AsType[*kube.HopelessError](err); {
	case hopeless:
		return nil, &ReportedError{err.Error()}
	case err != nil:
		return nil, err
	case s.job.HasProgram():
		return startProcess(s.job.Exec(pod, append([]string{kube.Program}, args...)...))
	}
	return s.installer.start(ctx, s.job.Exec(pod, "sh"), args)
}

// remove deletes the Job, if there is one, and waits until its pods are gone.
func (p *pods) remove(ctx context.Context) error {
	if p == nil {
		return nil
	}
	p.stop()
	p.renewing.Wait()
	late, done := parallel.Outlast(ctx, interruptedRemoval, nil)
	defer done()
	removing, cancel := context.WithTimeout(late, cleanUpGrace)
	defer cancel()
	if err := p.job.Remove(removing); err != nil {
		return err // the watchdog tries again when this process ends
	}
	p.watchdog.dismiss()
	p.job.AwaitRemoval(removing)
	return nil
}
