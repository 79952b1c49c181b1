package sortjob

import (
	"context"
	"sync"
)

// passes keeps tasks of different steps apart, since each step is planned with all the memory. Two steps
// meet only when a lost run is sorted again while merges go on.
type passes struct {
	mu      sync.Mutex
	current step
	running int
	// idle is closed when the last of the running tasks leaves.
	idle chan struct{}
}

// enter waits until only tasks of the same step run. The caller then calls leave. It reports whether the task before
// was of another step.
func (p *passes) enter(ctx context.Context, s step) (changed bool, err error) {
	for {
		p.mu.Lock()
		if p.running == 0 {
			changed = p.current != s
			p.current = s
			p.idle = make(chan struct{})
		}
		entered := p.current == s
		idle := p.idle
		if entered {
			p.running++
		}
		p.mu.Unlock()
		if entered {
			return changed, nil
		}
		select {
		case <-idle:
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
	}
}

func (p *passes) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	if p.running == 0 {
		close(p.idle)
	}
}
