package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/launch"
)

// hurriedPatience is how long an agent may be silent while an interrupted run waits for its end.
const hurriedPatience = 1200 * time.Millisecond

// Events hears from an agent between answers, on a goroutine of the client's.
type Events struct {
	Note      func(text string)
	Generated func(bytes int64)
}

// Client is the launcher's end of an agent. It takes one call at a time.
type Client struct {
	requests *json.Encoder
	calls    int
	answers  chan message // the latest only
	stop     func() error
	// alive ends, with the reason, when the agent does.
	alive context.Context
	// hurried shortens the patience with silence, and hungUp says that it ran out.
	hurried, hungUp atomic.Bool
}

// LostError says that an agent has ended, or fallen silent, and will answer no more.
type LostError struct{ Err error }

func (e *LostError) Error() string { return "lost the agent: " + e.Err.Error() }
func (e *LostError) Unwrap() error { return e.Err }

// Start starts an agent on a host. One that is silent for longer than patience counts as lost.
// Neither its error nor the client's name the host.
func Start(ctx context.Context, host *launch.Host, patience time.Duration, events Events) (*Client, error) {
	process, err := host.Start(ctx, launch.Command{Args: []string{CommandName}})
	if err != nil {
		return nil, withoutHost(err)
	}
	return connect(process.Stdin, process.Stdout, func() error { return withoutHost(process.Stop()) }, process.HangUp, patience, events), nil
}

func withoutHost(err error) error {
	failure, ok := errors.AsType[*launch.Error](err)
	switch {
	case !ok:
		return err
	case failure.Words == "":
		return failure.Err
	}
	return fmt.Errorf("%s (%w)", failure.Words, failure.Err)
}

// connect returns the client of an agent that is running. stop, which may be called many times,
// ends the agent's input, waits for it, and returns its error. hangUp is launch.Process's.
func connect(stdin io.Writer, stdout io.Reader, stop func() error, hangUp func() bool, patience time.Duration, events Events) *Client {
	alive, lose := context.WithCancelCause(context.Background())
	c := &Client{requests: json.NewEncoder(stdin), answers: make(chan message, 1), stop: stop, alive: alive}
	messages := make(chan message)
	go func() {
		err := readLines(alive, stdout, messages)
		if errors.Is(err, io.EOF) {
			err = cmp.Or(stop(), errors.New("it ended early"))
		}
		lose(&LostError{err})
	}()
	go func() {
		// Beats are counted, and not timed, so that a launcher that was suspended blames nobody.
		beat := time.NewTicker(beatInterval)
		defer beat.Stop()
		for silence := time.Duration(0); alive.Err() == nil; {
			select {
			case m := <-messages:
				silence = 0
				c.hear(m, events)
			case <-beat.C:
				if silence += beatInterval; silence > patience {
					lose(&LostError{fmt.Errorf("no word from it for %v", patience)})
					hangUp()
				} else if silence > hurriedPatience && c.hurried.Load() && !c.hungUp.Swap(true) {
					c.hungUp.Store(hangUp())
				}
			case <-alive.Done():
			}
		}
	}()
	return c
}

func (c *Client) hear(m message, events Events) {
	if m.Generated > 0 {
		events.Generated(m.Generated)
	}
	if m.Note != "" {
		events.Note(m.Note)
	}
	if m.ID == 0 {
		return
	}
	select {
	case <-c.answers: // to a call that was given up
	default:
	}
	c.answers <- m
}

// Call returns a request's answer. If ctx ends first, the agent works on until the next call.
func (c *Client) Call(ctx context.Context, request Request) (Answer, error) {
	if err := cmp.Or(context.Cause(ctx), context.Cause(c.alive)); err != nil {
		return Answer{}, err
	}
	c.calls++
	// A write fails only if the agent has ended, and its own words then say more.
	_ = c.requests.Encode(call{c.calls, request})
	for {
		select {
		case m := <-c.answers:
			if m.ID != c.calls {
				continue
			}
			if m.Error != "" {
				return Answer{}, errors.New(m.Error)
			}
			return m.Answer, nil
		case <-c.alive.Done():
			return Answer{}, context.Cause(c.alive)
		case <-ctx.Done():
			return Answer{}, context.Cause(ctx)
		}
	}
}

// errHungUp is Close's error if it did not wait for a host that had fallen silent.
var errHungUp = errors.New("it does not answer; its files go once it finds the connection closed, or with the next run there")

// Close has the agent clean up and end, and waits for that; once ctx has ended, only for as long as
// the host answers. If the agent was lost before, and so may have left its files, the error is a LostError.
func (c *Client) Close(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { c.hurried.Store(true) })()
	lost, err := context.Cause(c.alive), c.stop()
	if err != nil && c.hungUp.Load() {
		return errHungUp
	}
	return cmp.Or(lost, err)
}
