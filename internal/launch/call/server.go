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

	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/loan"
)

// errCanceled answers a call that the agent did not finish, because of a later call or of its own end.
const errCanceled rpc.ServerError = "the call was canceled"

// maxStreams is far above the one connection that a worker has, and the few that are closing.
const maxStreams = 16

// Server is the agent's end of its connection.
type Server struct {
	link *link.Link
	rpc  *rpc.Server

	mu     sync.Mutex
	latest uint64
	// cancel cancels the latest call, and waits for its end.
	cancel func()
}

func NewServer() *Server {
	return &Server{link: link.New(yamux.Server), rpc: rpc.NewServer(), cancel: func() {}}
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
	connected, disconnect := s.link.Follow(ctx, in)
	// Nobody waits for these goroutines, because a pipe that blocks must not hold up the agent's clean-up.
	go func() {
		encoder := json.NewEncoder(out)
		s.link.WriteLines(ctx, func(next link.Line) error {
			next.Progress = progress.Swap(0)
			return encoder.Encode(next)
		})
		disconnect(io.EOF) // a cluster that no longer listens has left
	}()
	go func() {
		calls, err := s.link.Session.Accept()
		if err != nil {
			return
		}
		if loans, err := s.link.Session.Accept(); err == nil {
			objects.BorrowFrom(loan.Outlasting(loan.LenderAt(func() io.ReadWriteCloser { return loans })))
			s.rpc.ServeConn(calls)
		}
	}()
	return connected
}

// Tell sends news to the cluster, unless ctx ends first.
func (s *Server) Tell(ctx context.Context, news link.News) { s.link.Send(ctx, link.Line{News: news}) }

// Carry joins a worker's connection to one that the cluster dials, until either of them ends or ctx does.
func (s *Server) Carry(ctx context.Context, conn net.Conn) {
	hangUp := func() { _ = conn.Close() } // the worker finds out either way
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	if s.link.Session.NumStreams() > maxStreams {
		return
	}
	if stream, err := s.link.Session.Open(); err == nil {
		splice(stream, conn)
	}
}

// splice copies between a stream and a connection, until both directions have ended.
func splice(stream, conn net.Conn) {
	// No error here needs reporting: the worker and its master each find their connection closed.
	go func() {
		_, _ = io.Copy(stream, conn)
		_ = stream.Close()
	}()
	_, _ = io.Copy(conn, stream)
	// If a write has failed, conn may still have its last bytes to be read. It stays open until the stream ends.
	_, _ = io.Copy(io.Discard, stream)
	_ = conn.Close()
}
