package call

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/heartbeat"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/loan"
	"github.com/dsort/dsort/internal/launch/process"
)

// InterruptedTimeout is how long an agent may be silent while an interrupted command waits for its end.
const InterruptedTimeout = 1200 * time.Millisecond

// ErrSilent is the error of Close if it did not wait for an agent that had fallen silent.
var ErrSilent = errors.New(
	"it does not answer; its files go soon after it finds the connection closed, or with the next job there")

// Client is the cluster's end of an agent. It takes one call at a time.
type Client struct {
	agent link.Process
	link  *link.Link
	rpc   *rpc.Client
	calls uint64
	// alive ends, with a *LostError, when the agent does. working also ends when the agent takes no more calls.
	alive, working context.Context
	// written is closed once the goodbye has been written, or the agent has ended.
	written chan struct{}

	timeout             time.Duration
	interrupted, gaveUp atomic.Bool
	stuck               atomic.Bool // see News
	lends               atomic.Bool
}

// NewClient starts to listen to an agent, and passes its news to hear. An agent that is silent for longer than the
// timeout counts as lost. Each connection of the agent's worker is carried to one that dial returns.
func NewClient(agent link.Process, timeout time.Duration, hear func(link.News), dial func() net.Conn) *Client {
	alive, lose := context.WithCancelCause(context.Background())
	working, stopWork := context.WithCancelCause(alive)
	c := &Client{
		agent: agent, link: link.New(yamux.Client), alive: alive, working: working, timeout: timeout,
		written: make(chan struct{}),
	}
	calls, _ := c.link.Session.Open() // nothing can have ended the session yet
	c.rpc = rpc.NewClient(calls)
	loans, _ := c.link.Session.Open()
	go loan.Serve(loans, c.lend)
	go c.write()
	go func() {
		for {
			stream, err := c.link.Session.Accept()
			if err != nil {
				return
			}
			go splice(stream, dial())
		}
	}()
	go func() {
		lose(&LostError{c.read(hear, stopWork)})
		_ = agent.Stop(0) // Close gets the same error
	}()
	return c
}

// AllowLoans lets the agent and its worker borrow this process's credentials for a store.
func (c *Client) AllowLoans() { c.lends.Store(true) }

func (c *Client) lend(ctx context.Context) (objects.Loan, error) {
	if !c.lends.Load() {
		return objects.NoLoan(ctx)
	}
	return objects.Lend(ctx)
}

// read listens to the agent, and returns why it is lost.
func (c *Client) read(hear func(link.News), stopWork context.CancelCauseFunc) error {
	err := c.link.ReadLines(heartbeat.Reader{Source: c.agent, Timeout: c.currentTimeout}, func(news link.News) bool {
		hear(news)
		if news.Leaving != "" {
			stopWork(&LostError{errors.New(news.Leaving)})
		}
		c.stuck.Store(news.Stuck)
		return !news.Stuck
	})
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.gaveUp.Store(true)
		return fmt.Errorf("no word from it for %v", c.currentTimeout())
	case err != nil:
		return err
	case !c.stuck.Load():
		if err := c.agent.Stop(process.CleanUpGrace); err != nil {
			return err
		}
	}
	return errors.New("it ended early")
}

func (c *Client) write() {
	defer close(c.written)
	encoder := json.NewEncoder(c.agent)
	c.link.WriteLines(c.alive, func(next link.Line) error {
		_ = encoder.Encode(next) // this fails only if the agent has ended, which read reports better
		if next.Goodbye {
			return io.EOF
		}
		return nil
	})
}

func (c *Client) currentTimeout() time.Duration {
	if c.interrupted.Load() {
		return min(c.timeout, InterruptedTimeout)
	}
	return c.timeout
}

// Interrupt shortens the timeout to InterruptedTimeout.
func (c *Client) Interrupt() { c.interrupted.Store(true) }

// WithClient makes a Client a Caller that never starts its agent again.
func (c *Client) WithClient(_ context.Context, try func(*Client) error) error { return try(c) }

// await makes a call, which net/rpc cannot cancel, and abandons it if ctx ends or the agent is lost.
func (c *Client) await(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	if ctx.Err() == nil && c.working.Err() == nil {
		go func() { done <- call() }()
	}
	for {
		select {
		case err := <-done:
			reported, isReported := errors.AsType[rpc.ServerError](err)
			if isReported && reported != errCanceled {
				return &launcher.ReportedError{Message: string(reported)}
			}
			if err == nil || !isReported && !c.link.Session.IsClosed() {
				return err
			}
			// The agent is ending, and c.working will soon say why.
		case <-c.working.Done():
			return context.Cause(c.working)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Abandon ends the connection without a goodbye, so that the agent leaves its files to a successor.
func (c *Client) Abandon() { _ = c.agent.Stop(0) }

// Close has the agent clean up and end, and waits for that; once ctx has ended, only for as long as the agent sends
// heartbeats. If the agent was lost before, and so may have left its files, the error is a *LostError.
func (c *Client) Close(ctx context.Context) error {
	defer context.AfterFunc(ctx, c.Interrupt)()
	lost := context.Cause(c.alive)
	c.link.Send(c.alive, link.Line{News: link.News{Goodbye: true}})
	select {
	case <-c.written:
	case <-c.alive.Done():
	}
	err := c.agent.Stop(process.CleanUpGrace)
	switch {
	case lost != nil:
		return lost
	case c.stuck.Load():
		return nil
	case err != nil && c.gaveUp.Load():
		return ErrSilent
	}
	return err
}
