package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// interruptedPatience is how long an agent may be silent while an interrupted run waits for its end.
const interruptedPatience = 1200 * time.Millisecond

// errSilent is close's error if it did not wait for an agent that had fallen silent.
var errSilent = errors.New(
	"it does not answer; its files go soon after it finds the connection closed, or with the next run there")

// connection is the streams of a running agent.
type connection struct {
	stdin  io.Writer
	stdout io.Reader
	// stop is process.stop.
	stop func(grace time.Duration) error
}

// serveInProcess runs an agent on a goroutine.
func serveInProcess() connection {
	calls, stdin := io.Pipe()
	stdout, answers := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- errors.Join(serve(context.Background(), calls, answers, &Extension{}), answers.Close(), calls.Close())
	}()
	stop := sync.OnceValue(func() error { return errors.Join(stdin.Close(), <-done) })
	return connection{stdin, stdout, func(time.Duration) error { return stop() }}
}

// client is the launcher's end of an agent. It takes one call at a time.
type client struct {
	connection
	calls  int
	outbox chan message
	// written is closed once the goodbye has been.
	written chan struct{}
	tunnel  tunnel
	answers chan message // the latest only
	// alive ends, with a *LostError, when the agent does.
	alive context.Context
	// working ends with it, or when it says that it takes no more calls.
	working context.Context
	// interrupted shortens the patience with silence, and gaveUp says that it ran out.
	interrupted, gaveUp atomic.Bool
	stuck               atomic.Bool // see message
}

// newClient starts to listen to an agent, and passes every message to hear. An agent that is silent for longer than
// patience counts as lost. Each connection of its worker is carried to one that dial returns.
func newClient(conn connection, patience time.Duration, hear func(message), dial func() net.Conn) *client {
	alive, lose := context.WithCancelCause(context.Background())
	working, stopWork := context.WithCancelCause(alive)
	c := &client{
		connection: conn, answers: make(chan message, 1), alive: alive, working: working,
		outbox: make(chan message, outboxSize), written: make(chan struct{}),
	}
	c.tunnel.send = func(m message) { c.send(alive, m) }
	go c.writeMessages()
	messages := make(chan message)
	go func() {
		err := readMessages(alive, c.stdout, messages)
		if errors.Is(err, io.EOF) {
			err = c.stop(cleanUpGrace)
		}
		if err == nil {
			err = errors.New("it ended early")
		}
		lose(&LostError{err})
	}()
	go func() {
		// Beats are counted, and not timed, so that a launcher that was suspended blames nobody.
		beat := time.NewTicker(beatInterval)
		defer beat.Stop()
		// This may come before the end of alive has reached working, and must give the same cause.
		defer func() { stopWork(context.Cause(alive)) }()
		for silence := time.Duration(0); silence <= patience; {
			select {
			case m := <-messages:
				silence = 0
				hear(m)
				c.keepAnswer(m)
				if p := m.Piece; p != nil && p.Opens {
					c.tunnel.carry(alive, p.Link, dial(), false)
				} else if p != nil {
					c.tunnel.receive(*p)
				}
				if m.Stuck {
					c.stuck.Store(true)
					patience = 0
				}
				if m.Goodbye {
					stopWork(&LostError{errors.New(m.Error)})
				}
			case <-beat.C:
				silence += beatInterval
				if c.interrupted.Load() {
					patience = min(patience, interruptedPatience)
				}
			case <-alive.Done():
				return
			}
		}
		c.gaveUp.Store(true)
		lose(&LostError{fmt.Errorf("no word from it for %v", patience)})
		_ = c.stop(0) // close gets the same error
	}()
	return c
}

func (c *client) send(ctx context.Context, m message) {
	select {
	case c.outbox <- m:
	case <-c.alive.Done():
	case <-ctx.Done():
	}
}

func (c *client) writeMessages() {
	defer close(c.written)
	for encoder := json.NewEncoder(c.stdin); ; {
		select {
		case m := <-c.outbox:
			// A write fails only if the agent has ended, and its own words then say more.
			if _ = encoder.Encode(m); m.Goodbye {
				return
			}
		case <-c.alive.Done():
			return
		}
	}
}

func (c *client) keepAnswer(m message) {
	if m.ID == 0 {
		return
	}
	select {
	case <-c.answers: // to a call that was given up
	default:
	}
	c.answers <- m
}

func (c *client) call(ctx context.Context, method string, body []byte) ([]byte, error) {
	c.calls++
	if ctx.Err() == nil && c.working.Err() == nil {
		c.send(ctx, message{ID: c.calls, Method: method, Body: body})
	}
	for {
		select {
		case m := <-c.answers:
			if m.ID != c.calls {
				continue
			}
			if m.Error != "" {
				return nil, &ReportedError{m.Error}
			}
			return m.Body, nil
		case <-c.working.Done():
			return nil, context.Cause(c.working)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// close has the agent clean up and end, and waits for that; once ctx has ended, only for as long as
// it answers. If the agent was lost before, and so may have left its files, the error is a *LostError.
func (c *client) close(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { c.interrupted.Store(true) })()
	lost := context.Cause(c.alive)
	c.send(c.alive, message{Goodbye: true})
	select {
	case <-c.written:
	case <-c.alive.Done():
	}
	err := c.stop(cleanUpGrace)
	switch {
	case lost != nil:
		return lost
	case c.stuck.Load():
		return nil
	case err != nil && c.gaveUp.Load():
		return errSilent
	}
	return err
}
