package worker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	redialInterval = 50 * time.Millisecond
	maxRedialPause = 500 * time.Millisecond
	// eagerTime is how long the pauses stay short after the loss of a master that may be started again at once.
	eagerTime = 2 * time.Second
	// rejoinFactor times the worker timeout is how long a worker looks for a master that keeps no journal.
	rejoinFactor = 2
)

// CutOffError ends a worker that has lost its master and cannot find it again.
type CutOffError struct {
	master string
	err    error
	// waited is how long the worker has waited. It is set only if another master could still resume the job.
	waited time.Duration
}

func (e *CutOffError) Error() string {
	if e.waited > 0 {
		return fmt.Sprintf("the master at %s did not come back within %v: %v; "+
			"start it and this worker again to resume the job", e.master, e.waited, e.err)
	}
	return fmt.Sprintf("the master at %s is gone, and the job with it: %v", e.master, e.err)
}

func (e *CutOffError) Unwrap() error { return e.err }

// Dialer opens a connection to the master. It returns net.ErrClosed if there will never be one again.
type Dialer func(ctx context.Context, timeout time.Duration) (net.Conn, error)

func (w *Worker) dialMaster(ctx context.Context, timeout time.Duration) (net.Conn, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: timeout}, Config: w.Token.ClientTLS(protocol.Name)}
	return dialer.DialContext(ctx, "tcp", w.Master)
}

// dialTimeouts returns for how long the worker looks for its master, and for how long at most in one try.
func (w *Worker) dialTimeouts() (total, each time.Duration) {
	total = cmp.Or(w.JoinTimeout, protocol.DefaultJoinTimeout)
	each = protocol.GreetingTimeout
	switch {
	case w.problem != nil:
		return 0, each
	case w.latest == nil:
		return total, each
	case w.latest.Resumable: // a try at a stopped master must end while its successor still waits for this worker
		return total, min(each, w.latest.Timeout)
	}
	return min(total, rejoinFactor*w.latest.Timeout), each
}

// connect dials the master until it answers or the time is up, and returns its first order.
func (w *Worker) connect(ctx context.Context, dial Dialer) (*protocol.Conn, protocol.Order, error) {
	total, each := w.dialTimeouts()
	start := time.Now()
	resumable := w.latest != nil && w.latest.Resumable
	// A master that keeps no journal takes its job with it, so the worker does not wait for another.
	isOnlyMaster := w.latest != nil && !resumable
	hasNoted := isOnlyMaster
	for pause := redialInterval; ; {
		c, first, err := w.greet(ctx, dial, max(min(total-time.Since(start), each), time.Second))
		err = auth.Explain(err)
		switch late := time.Since(start) > total; {
		case err == nil:
			return c, first, nil
		case ctx.Err() != nil:
			return nil, first, parallel.Interrupted(ctx)
		case errors.Is(err, auth.ErrWrongToken) || errors.Is(err, auth.ErrWrongProtocol):
			return nil, first, fmt.Errorf("master %s: %w", w.Master, err)
		case resumable && (late || errors.Is(err, net.ErrClosed)):
			return nil, first, &CutOffError{w.Master, err, total}
		case errors.Is(err, net.ErrClosed), isOnlyMaster && (late || errors.Is(err, syscall.ECONNREFUSED)):
			return nil, first, &CutOffError{master: w.Master, err: err}
		case late:
			return nil, first, fmt.Errorf("no master at %s within %v: %w; check the address, or raise --join-timeout",
				w.Master, total, err)
		case !hasNoted:
			hasNoted = true
			w.notef("waiting up to %v for the master: %v", total, err)
		}
		parallel.Pause(ctx, pause)
		if !resumable || time.Since(start) > eagerTime {
			pause = min(2*pause, maxRedialPause)
		}
	}
}

var errSuperseded = errors.New("the master that answers has been replaced by a newer one")

// greet says hello, and returns the welcome or the end that answers it.
func (w *Worker) greet(
	ctx context.Context, dial Dialer, timeout time.Duration,
) (c *protocol.Conn, first protocol.Order, err error) {
	socket, err := dial(ctx, timeout)
	if err != nil {
		return nil, first, err
	}
	if w.alone {
		timeout = 0
	}
	c = protocol.NewConn(socket, timeout)
	defer context.AfterFunc(ctx, c.Close)()
	h := w.hello()
	err = c.Send(protocol.Report{Hello: &h})
	for err == nil && first.Welcome == nil && first.End == nil {
		first, err = protocol.Decode[protocol.Order](c)
	}
	if err == nil && first.Welcome != nil && first.Welcome.Job == h.Job && first.Welcome.Epoch < h.Epoch {
		err = errSuperseded
	}
	if err != nil {
		c.Close()
	}
	return c, first, err
}

func (w *Worker) hello() (h protocol.Hello) {
	if outputs := w.dirs.Outputs(); len(outputs) > 0 {
		h.Dir = []byte(outputs[0])
	} else if len(w.Outputs) > 0 {
		path, _ := location.Resolve(w.Outputs[0]) // only to be recognised while reporting a problem
		h.Dir = []byte(path)
	}
	if w.latest != nil {
		h.Job = w.latest.Job
		h.Epoch = w.latest.Epoch
	}
	return h
}
