package kube

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/dsort/dsort/internal/launch/install"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/launch/relay"
)

const (
	// maxDirectPods is how many pods get an exec stream each. A stream takes a kubectl of some 20 MB on this host, and
	// a copy of the program through the API server.
	maxDirectPods = 8
	// podsPerRelay is how many pods of a larger Job share one stream, and are all cut off if that is.
	podsPerRelay = 64
	// maxJoining leaves the installer a turn for the relay that the joining pods wait for.
	maxJoining = install.MaxConnecting - 1
)

// slot is one index of the Job.
type slot struct {
	*job
	// relay, unless nil, leads to the pod from another pod, or from itself.
	relay  *relay.Relay
	latest atomic.Pointer[pod]
	// used says that the pod may have ended since it was seen to run.
	used atomic.Bool
}

func (s *slot) start(ctx context.Context, args ...string) (_ *process.Process, err error) {
	p := *s.latest.Load()
	if s.used.Swap(true) {
		if p, err = s.awaitSuccessor(ctx, p); err != nil {
			return nil, err
		}
		s.latest.Store(&p)
	}
	direct := s.byExec(p)
	if s.relay == nil || !p.IP.IsValid() {
		return direct(ctx, args...)
	}
	if s.joining.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer s.joining.Release(1)
	listener, err := relay.StartListener(ctx, direct, p.IP, s.Request)
	if err != nil {
		return nil, err
	}
	s.copies.add(listener.Copy)
	running, err := s.relay.Start(ctx, relay.On(direct), relay.Command{Args: args, Via: listener})
	if err == nil || ctx.Err() != nil {
		return running, err
	}
	// Whether the fault is this pod's or the relay's, the later checks can tell only if the pod has an agent.
	s.Note(fmt.Sprintf("warning: pod %s gets an exec stream of its own, since no relay reaches it: %s",
		p.Name, process.OneLine(err.Error())))
	return direct(ctx, args...)
}

// byExec starts the program in a pod with a kubectl of its own.
func (j *job) byExec(p pod) launcher.StartFunc {
	return func(ctx context.Context, args ...string) (*process.Process, error) {
		if j.options.hasProgram() {
			return process.Start(j.exec(p, append([]string{programPath}, args...)...))
		}
		start := func() (*process.Process, error) { return process.Start(j.exec(p, "sh")) }
		return j.Installer.StartIn(ctx, install.Shell{Start: start, Copy: j.copies.pick()}, args...)
	}
}

// copies has the URLs at which pods offer the program to each other. It keeps the latest, whose pods most likely run.
type copies struct {
	mu   sync.Mutex
	urls []string
}

func (c *copies) add(url string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.urls = append(c.urls[max(len(c.urls)-maxJoining, 0):], url)
}

// pick returns any of the URLs, or nothing before the first.
func (c *copies) pick() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.urls) == 0 {
		return ""
	}
	return c.urls[rand.IntN(len(c.urls))]
}
