package call

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"net/rpc"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/yamux"
)

// errCanceled answers a call that the agent did not finish, because of a later call or of its own end.
const errCanceled rpc.ServerError = "the call was canceled"

// ErrGoodbye is why a connection has ended if the cluster said goodbye.
var ErrGoodbye = errors.New("the cluster has ended")

// Server is the agent's end of its connection.
type Server struct {
	link *link
	rpc  *rpc.Server

	mu     sync.Mutex
	latest uint64
	// cancel cancels the latest call, and waits for its end.
	cancel func()
}

func NewServer() *Server {
	return &Server{link: newLink(yamux.Server), rpc: rpc.NewServer(), cancel: func() {}}
}

// Handle registers handlers. Each of their calls runs inside guard, which may change its error.
func (s *Server) Handle(guard func(work func() error) error, handlers ...Handler) (err error) {
	for _, h := range handlers {
		err = errors.Join(err, h.register(s.rpc, func(number uint64, work func(context.Context) error) error {
			ctx, done := s.takeTurn(number)
			defer done()
			if ctx.Err() == nil {
				if err := guard(func() error { return work(ctx) }); ctx.Err() == nil {
					return err
				}
			}
			return errCanceled
		}))
	}
	return err
}

// takeTurn ends the call before the given one. If a later call has come first, the context has ended already.
func (s *Server) takeTurn(number uint64) (_ context.Context, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	if number <= s.latest {
		cancel()
		return ctx, cancel
	}
	s.cancel()
	ended := make(chan struct{})
	s.latest = number
	s.cancel = func() {
		cancel()
		<-ended
	}
	return ctx, func() { close(ended) }
}

// StopCalls cancels the current call, waits for its end, and refuses all later calls.
func (s *Server) StopCalls() {
	_, done := s.takeTurn(math.MaxUint64)
	done()
}

// Start serves the calls that arrive on in. Until ctx ends it writes heartbeats to out, each with the progress that
// it takes from the counter. The context that it returns ends with the connection, and has ErrGoodbye, io.EOF or a
// failure as its cause.
func (s *Server) Start(ctx context.Context, in io.Reader, out io.Writer, progress *atomic.Int64) context.Context {
	connected, disconnect := context.WithCancelCause(ctx)
	// Nobody waits for these goroutines, because a pipe that blocks must not hold up the agent's clean-up.
	go func() {
		err := s.link.readLines(in, func(news News) bool {
			if news.Goodbye {
				disconnect(ErrGoodbye)
			}
			return true
		})
		if err == nil {
			err = io.EOF
		}
		disconnect(err)
	}()
	go func() {
		encoder := json.NewEncoder(out)
		s.link.writeLines(ctx, func(next line) error {
			next.Progress = progress.Swap(0)
			return encoder.Encode(next)
		})
		disconnect(io.EOF) // a cluster that no longer listens has left
	}()
	go func() {
		if calls, err := s.link.session.Accept(); err == nil {
			s.rpc.ServeConn(calls)
		}
	}()
	return connected
}

// Tell sends news to the cluster, unless ctx ends first.
func (s *Server) Tell(ctx context.Context, news News) { s.link.send(ctx, line{News: news}) }

// Carry joins a worker's connection to one that the cluster dials, until either of them ends or ctx does.
func (s *Server) Carry(ctx context.Context, conn net.Conn) {
	hangUp := func() { _ = conn.Close() } // the worker finds out either way
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	if s.link.session.NumStreams() > maxStreams {
		return
	}
	if stream, err := s.link.session.Open(); err == nil {
		splice(stream, conn)
	}
}
