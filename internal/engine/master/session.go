package master

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// maxRefusalNotes keeps a port scan from flooding the terminal.
	maxRefusalNotes = 10
	// beatsPerTimeout is the fewest heartbeats that either end sends within the worker timeout. The master sends no
	// more, since its heartbeats carry nothing and each wakes a worker.
	beatsPerTimeout = 10
)

// session is the master's end of one connection of a worker.
type session struct {
	conn   *protocol.Conn
	ip     netip.Addr
	outbox *protocol.Outbox

	// The rest belongs to the master's loop.
	id     sched.SessionID
	hello  *protocol.Hello
	ready  *protocol.Ready
	quit   *protocol.Quit
	member *member
	stage  int // that its worker is in
}

func newSession(c *protocol.Conn, ip netip.Addr) *session {
	return &session{conn: c, ip: ip, outbox: protocol.NewOutbox(), stage: protocol.NoStage}
}

// event is a session's next message or, with err, its end.
type event struct {
	session *session
	report  protocol.Report
	err     error
}

func (s *session) identity() sched.Identity {
	return sched.Identity{IP: s.ip, Dir: string(s.hello.Dir)}
}

// sharesHostWith compares the hosts' names too, since hosts behind one gateway have one address. Both workers must
// be ready.
func (s *session) sharesHostWith(other *session) bool {
	return s.ip == other.ip && s.ready.Host.Name == other.ready.Host.Name
}

func (s *session) comesAgain() bool { return s.quit != nil && s.quit.Again }

// label returns what messages call the worker.
func (s *session) label() string {
	if s.ready == nil {
		return s.name()
	}
	return resultfile.Worker{Name: s.name(), Host: s.ready.Host}.Label()
}

// name returns what the journal and the result file call the worker.
func (s *session) name() string {
	hasDir := s.hello != nil && len(s.hello.Dir) > 0
	switch {
	case hasDir && s.ip.IsValid():
		return net.JoinHostPort(s.ip.String(), string(s.hello.Dir))
	case hasDir:
		return "local:" + string(s.hello.Dir)
	case s.ready != nil && s.ready.Address != "":
		first, _, _ := strings.Cut(s.ready.Address, ",")
		return first
	case s.ip.IsValid():
		return s.ip.String()
	}
	return "local"
}

// post queues a frame. A worker that has fallen this far behind is dropped.
func (s *session) post(f protocol.Frame) {
	if !s.outbox.Post(f) {
		s.conn.Close()
	}
}

// serve feeds the master's loop with a connection's messages until either ends.
func (m *master) serve(ctx context.Context, socket net.Conn, ip netip.Addr) {
	s := newSession(protocol.NewConn(socket, m.welcome.Timeout), ip)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, s.conn.Close)
	m.background.Go(func() { s.writeLoop(ctx, max(m.WorkerTimeout/beatsPerTimeout, time.Millisecond)) })
	for e := (event{session: s}); e.err == nil; {
		e.report, e.err = protocol.Decode[protocol.Report](s.conn)
		select {
		case m.events <- e:
		case <-ctx.Done():
			return
		}
	}
}

// writeLoop sends heartbeats itself, so that they go on while the master's loop is busy.
func (s *session) writeLoop(ctx context.Context, interval time.Duration) {
	// If a write fails, the reader finds out too, after whatever the worker managed to say last.
	_ = s.outbox.Send(ctx, s.conn, interval, func() {})
}

// accept serves every client that shows the token, until the listener is closed.
func (m *master) accept(ctx context.Context, listener net.Listener) {
	var notes atomic.Int64
	serve := func(conn *tls.Conn) { m.serve(ctx, conn, protocol.IPOf(conn.RemoteAddr())) }
	auth.Accept(ctx, listener, m.Token.ServerTLS(protocol.Name), serve, func(err error) {
		if ctx.Err() == nil && notes.Add(1) <= maxRefusalNotes {
			m.notef("%v", err)
		}
	})
}

// faultKind returns what has ended the session.
func (s *session) faultKind() resultfile.FaultKind {
	if s.quit != nil && (s.quit.Fault == resultfile.FaultStall || s.quit.Fault == resultfile.FaultDisk) {
		return s.quit.Fault
	}
	return resultfile.FaultWorker
}
