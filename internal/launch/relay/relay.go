// Package relay starts many programs over one connection. A relay is this program on another machine, where it starts
// the programs and carries their stdin and stdout. That spares logins, job steps and exec streams, which are scarce.
//
// Each program takes two streams of the connection. The first carries its Command, then perhaps an order to stop it,
// and in the other direction a report of its start and a report of its end. The second is its stdin and stdout.
package relay

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/dsort/dsort/internal/heartbeat"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/parallel"
)

// endGrace is how long a relay may take to end after its last program. On a busy host, srun or kubectl takes seconds,
// and a relay whose connection is cut sooner outlasts the command.
const endGrace = 10 * time.Second

// Command is a program for a relay to start.
type Command struct {
	// Program is empty for the relay's own executable.
	Program string
	Args    []string
	// Env is nil for the relay's own environment.
	Env []string
	// Via, unless nil, has the relay pass the command on.
	Via *Listener
}

// report tells how a program's start, or the program, has ended. Failure is empty for success.
type report struct{ Failure, Stderr string }

// Opener starts a relay, and returns the connection to it.
type Opener func(context.Context) (link.Process, error)

// On opens a relay with a machine's Start.
func On(start launcher.StartFunc) Opener {
	return func(ctx context.Context) (link.Process, error) {
		p, err := start(ctx, launcher.AgentArgument, launcher.RelayArgument)
		if err != nil {
			return nil, err
		}
		// If this process is killed, the relay passes the goodbye on to its programs.
		if err := p.WriteIfKilled(link.Goodbye); err != nil {
			return nil, errors.Join(err, p.Stop(process.KillGrace))
		}
		return p, nil
	}
}

// Relay is the launcher's end. The relay runs only while one of its programs does, and one that is lost takes them all
// with it. The next Start then opens another.
type Relay struct {
	timeout time.Duration
	// turn guards current, and lets a caller give up while another one opens the relay.
	turn    chan struct{}
	current *connection
}

// New returns a relay that counts as lost once it has been silent for the timeout.
func New(timeout time.Duration) *Relay { return &Relay{timeout: timeout, turn: make(chan struct{}, 1)} }

// connection is one run of a relay.
type connection struct {
	relay   link.Process
	session *yamux.Session
	// alive ends with the reason for the relay's end.
	alive context.Context

	mu       sync.Mutex
	programs int
	closed   bool
}

// Start starts a program. It calls open if no relay runs.
func (r *Relay) Start(ctx context.Context, open Opener, command Command) (*process.Process, error) {
	c, control, data, err := r.streams(ctx, open)
	if err != nil {
		return nil, err
	}
	orders, reports := gob.NewEncoder(control), gob.NewDecoder(control)
	stop := func() { _ = orders.Encode(true) } // a relay that is lost has closed the program's stdin
	_, err = parallel.UnlessCancelled(ctx, func() (struct{}, error) {
		_ = orders.Encode(command) // the report tells of a relay that is lost
		return struct{}{}, c.await(reports)
	})
	release := func(grace time.Duration) {
		_ = errors.Join(control.Close(), data.Close()) // the program's report is all that counts
		c.release(grace)
	}
	if err != nil {
		release(0)
		return nil, err
	}
	killed, kill := context.WithCancelCause(context.Background())
	signal := func(s syscall.Signal) {
		switch s {
		case syscall.SIGTERM:
			go stop()
		case syscall.SIGKILL:
			kill(&process.ExitError{Err: errors.New("its relay has not reported its end")})
		}
	}
	p, err := process.Remote(signal, func(stdin io.Reader, stdout io.WriteCloser) error {
		go func() {
			_, _ = io.Copy(data, stdin) // a program that has ended needs no more input
			_ = data.Close()
		}()
		_, err := parallel.UnlessCancelled(killed, func() (struct{}, error) {
			_, _ = io.Copy(stdout, data) // the report says why the output has ended
			_ = stdout.Close()
			return struct{}{}, c.await(reports)
		})
		if killed.Err() != nil {
			release(0)
		} else {
			release(endGrace)
		}
		return err
	})
	if err != nil {
		release(0)
	}
	return p, err
}

// streams returns the two streams of a new program.
func (r *Relay) streams(ctx context.Context, open Opener) (_ *connection, control, data net.Conn, err error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, nil, nil, context.Cause(ctx)
	}
	if r.current == nil || !r.current.hold() {
		relay, err := open(ctx)
		if err != nil {
			return nil, nil, nil, err
		}
		r.current = connect(relay, r.timeout)
	}
	c := r.current
	if control, err = c.session.Open(); err == nil {
		data, err = c.session.Open()
	}
	if err != nil {
		r.current = nil
		c.release(0)
		return nil, nil, nil, c.loss(err)
	}
	return c, control, data, nil
}

// connect returns a connection that is held once.
func connect(relay link.Process, timeout time.Duration) *connection {
	in := heartbeat.Reader{Source: relay, Timeout: func() time.Duration { return timeout }}
	session, connected := link.Multiplex(yamux.Client, in, relay)
	alive, lose := context.WithCancelCause(context.Background())
	context.AfterFunc(connected, func() {
		cause := context.Cause(connected)
		if errors.Is(cause, os.ErrDeadlineExceeded) {
			cause = fmt.Errorf("no word from it for %v", timeout)
			_ = relay.Stop(0) // its error would only tell of this signal
		} else if cause = relay.Stop(process.KillGrace); cause == nil {
			cause = errors.New("it ended early")
		}
		lose(&process.ExitError{Err: fmt.Errorf("its relay: %w", cause)})
	})
	return &connection{relay: relay, session: session, alive: alive, programs: 1}
}

// hold counts another program, unless the connection is of no more use.
func (c *connection) hold() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.session.IsClosed() {
		return false
	}
	c.programs++
	return true
}

// release ends the relay after its last program.
func (c *connection) release(grace time.Duration) {
	c.mu.Lock()
	c.programs--
	c.closed = c.programs == 0
	last := c.closed
	c.mu.Unlock()
	if last {
		_ = c.relay.Stop(grace) // each program has had its own report
	}
}

// await returns the failure in a program's next report.
func (c *connection) await(reports *gob.Decoder) error {
	var next report
	if err := reports.Decode(&next); err != nil {
		return c.loss(err)
	}
	if next.Failure == "" {
		return nil
	}
	return &process.ExitError{Err: errors.New(next.Failure), Stderr: next.Stderr}
}

// loss prefers the reason for the relay's end to the error of a stream.
func (c *connection) loss(err error) error {
	if c.session.IsClosed() {
		<-c.alive.Done()
		return context.Cause(c.alive)
	}
	return &process.ExitError{Err: err}
}
