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
	// eagerTime is for how long the pauses stay short after a master that may come back at once has gone.
	eagerTime = 2 * time.Second
	// rejoinFactor times the worker timeout is how long a worker looks for a master that keeps no journal.
	rejoinFactor = 2
)

// CutOffError ends a worker that has lost its master and cannot find it again.
type CutOffError struct {
	master string
	err    error
	// waited is how long, if another master could still resume the job.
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

// patience returns for how long the worker looks for its master, and for how long at most in one try.
func (w *Worker) patience() (all, each time.Duration) {
	all, each = cmp.Or(w.JoinTimeout, protocol.DefaultJoinTimeout), protocol.GreetingTimeout
	switch {
	case w.problem != nil:
		return 0, each
	case w.latest == nil:
		return all, each
	case w.latest.Resumable: // a try that a stopped master never answers must not outlast its successor's wait
		return all, min(each, w.latest.Timeout)
	}
	return min(all, rejoinFactor*w.latest.Timeout), each
}

// connect dials the master until it answers or patience runs out, and returns its first order.
func (w *Worker) connect(ctx context.Context, dial Dialer) (*protocol.Conn, protocol.Order, error) {
	patience, each := w.patience()
	start, rejoining := time.Now(), w.latest != nil
	resumable := rejoining && w.latest.Resumable
	for pause, told := redialInterval, rejoining && !resumable; ; {
		c, first, err := w.greet(ctx, dial, max(min(patience-time.Since(start), each), time.Second))
		err = auth.Explain(err)
		switch late := time.Since(start) > patience; {
		case err == nil:
			return c, first, nil
		case ctx.Err() != nil:
			return nil, first, parallel.Interrupted(ctx)
		case errors.Is(err, auth.ErrWrongToken) || errors.Is(err, auth.ErrWrongProtocol):
			return nil, first, fmt.Errorf("master %s: %w", w.Master, err)
		case resumable && (late || errors.Is(err, net.ErrClosed)):
			return nil, first, &CutOffError{w.Master, err, patience}
		case errors.Is(err, net.ErrClosed), rejoining && !resumable && (late || errors.Is(err, syscall.ECONNREFUSED)):
			return nil, first, &CutOffError{master: w.Master, err: err}
		case late:
			return nil, first, fmt.Errorf("no master at %s within %v: %w; check the address, or raise --join-timeout",
				w.Master, patience, err)
		case !told:
			told = true
			w.notef("waiting up to %v for the master: %v", patience, err)
		}
		parallel.Pause(ctx, pause)
		if !resumable || time.Since(start) > eagerTime {
			pause = min(2*pause, maxRedialPause)
		}
	}
}

var errSuperseded = errors.New("the master that answers has been followed by another")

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
	if len(w.dirs.outputs) > 0 {
		h.Dir = []byte(w.dirs.outputs[0].Paths[0])
	} else if len(w.Outputs) > 0 {
		path, _ := location.Resolve(w.Outputs[0]) // only to be recognised while reporting a problem
		h.Dir = []byte(path)
	}
	if w.latest != nil {
		h.Job, h.Epoch = w.latest.Job, w.latest.Epoch
	}
	return h
}
