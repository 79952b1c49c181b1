// Package call carries calls from a cluster to its agents.
//
// All that passes between the two goes over the agent's stdin and stdout, in three layers:
//
//	net/rpc      the calls, in gob, which keeps every byte of a path
//	yamux        one stream for the calls, one for package loan, and one for each connection of a worker to its master
//	JSON lines   the bytes of yamux, heartbeats and News; see package link
//
// Both ends are the same build, so the protocol has no version. An agent works on one call at a time, and a new call
// cancels the one before.
package call

import (
	"context"
	"errors"
	"net/rpc"

	"github.com/dsort/dsort/internal/launch/launcher"
)

// Method names something that an agent can be asked to do, with the types of the request and the answer.
type Method[Request, Answer any] string

// None is an empty request or answer.
type None struct{}

// Caller is an agent that takes calls.
type Caller interface {
	// WithClient passes the agent's client to try. If the agent is lost, it may start another and call try again.
	WithClient(ctx context.Context, try func(*Client) error) error
}

// Envelope holds a request or an answer, because net/rpc takes only exported types.
type Envelope[T any] struct {
	// Number orders the requests, each of which net/rpc serves on a goroutine of its own.
	Number uint64
	Value  T
}

// Call returns an agent's answer, or a *ReportedError or *LostError. If ctx ends first, the agent works on until
// the next call.
func (m Method[Request, Answer]) Call(ctx context.Context, agent Caller, request Request) (answer Answer, err error) {
	err = agent.WithClient(ctx, func(c *Client) error {
		c.calls++
		question := Envelope[Request]{c.calls, request}
		var reply Envelope[Answer]
		if err := c.await(ctx, func() error { return c.rpc.Call(string(m)+".Do", question, &reply) }); err != nil {
			return err
		}
		answer = reply.Value
		return nil
	})
	return answer, err
}

// Do is Call for a caller that needs no answer.
func (m Method[Request, Answer]) Do(ctx context.Context, agent Caller, request Request) error {
	_, err := m.Call(ctx, agent, request)
	return err
}

// Handler is the agent's side of a Method.
type Handler struct {
	register func(*rpc.Server, turn) error
}

// turn does the work of the call with the given number, once the call before it has ended.
type turn func(number uint64, work func(context.Context) error) error

// Handler returns the handler that answers the method with do.
func (m Method[Request, Answer]) Handler(do func(context.Context, Request) (Answer, error)) Handler {
	return Handler{func(server *rpc.Server, inTurn turn) error {
		return server.RegisterName(string(m), service[Request, Answer]{do, inTurn})
	}}
}

// service has the shape that net/rpc asks of a receiver.
type service[Request, Answer any] struct {
	do     func(context.Context, Request) (Answer, error)
	inTurn turn
}

func (s service[Request, Answer]) Do(question Envelope[Request], reply *Envelope[Answer]) error {
	return s.inTurn(question.Number, func(ctx context.Context) (err error) {
		reply.Value, err = s.do(ctx, question.Value)
		return err
	})
}

// IsReported tells an agent's own refusal from its loss, and from an interruption.
func IsReported(err error) bool {
	_, reported := errors.AsType[*launcher.ReportedError](err)
	return reported
}

// LostError says that an agent has ended, or fallen silent, and will answer no more.
type LostError struct{ Err error }

func (e *LostError) Error() string { return "lost the agent: " + e.Err.Error() }
func (e *LostError) Unwrap() error { return e.Err }

// IsLost reports whether err is a *LostError.
func IsLost(err error) bool {
	_, lost := errors.AsType[*LostError](err)
	return lost
}
