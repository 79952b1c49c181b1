package worker

import (
	"context"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/engine/protocol"
)

// verdictGrace is how long a worker that quits waits to hear what becomes of the job.
const verdictGrace = 500 * time.Millisecond

// connection is a life's line to one master.
type connection struct {
	*protocol.Conn
	// orders has all but the last, and is closed before that is put in last.
	orders chan protocol.Order
	last   chan received
	// following ends when nobody takes orders any more.
	following     context.Context
	stopFollowing context.CancelFunc
	close         func()
}

// received is an order or, with err, the end of the connection.
type received struct {
	protocol.Order
	err error
}

// connect starts to listen to a master, and to send it heartbeats. Reports wait for attach.
func (l *life) connect(conn *protocol.Conn, welcome *protocol.Welcome) *connection {
	conn.Timeout = welcome.Timeout
	c := &connection{Conn: conn, orders: make(chan protocol.Order), last: make(chan received, 1)}
	var talking sync.WaitGroup
	connected, hangUp := context.WithCancel(context.Background())
	c.following, c.stopFollowing = context.WithCancel(connected)
	c.close = func() {
		hangUp()
		conn.Close()
		talking.Wait()
		l.attached.CompareAndSwap(conn, nil)
	}
	talking.Go(c.receive)
	talking.Go(func() { l.beat(connected, conn, welcome.Heartbeat) })
	return c
}

func (c *connection) receive() {
	var r received
	for {
		if r.Order, r.err = protocol.Decode[protocol.Order](c); r.err != nil || r.End != nil {
			break
		}
		select {
		case c.orders <- r.Order:
		case <-c.following.Done():
		}
	}
	close(c.orders)
	c.last <- r
}

// quit tells the master why the life ends, and returns its answer, if one comes soon.
func (c *connection) quit(why *quitError) *protocol.End {
	send(c.Conn, protocol.Report{
		Quit: &protocol.Quit{Reason: why.Error(), Fatal: why.fatal, Fault: why.fault, Again: why.again},
	})
	select {
	case r := <-c.last:
		return r.End
	case <-time.After(verdictGrace):
		return nil
	}
}

// send writes a report. If the connection is broken, the reading of orders finds out.
func send(conn *protocol.Conn, r protocol.Report) {
	f, err := protocol.Encode(r)
	if err != nil {
		// The master would wait for this report for ever.
		quit := &protocol.Quit{Reason: err.Error(), Fatal: true}
		f, _ = protocol.Encode(protocol.Report{Quit: quit}) // text always encodes
	}
	_ = conn.Write(f)
}

// tell sends a report, if the life has a master. What goes unheard is made up for by the next attach.
func (l *life) tell(r protocol.Report) {
	l.attaching.RLock()
	defer l.attaching.RUnlock()
	if conn := l.attached.Load(); conn != nil {
		send(conn, r)
	}
}

// beat sends heartbeats, which are statuses once the worker has a place in the job.
func (l *life) beat(ctx context.Context, conn *protocol.Conn, interval time.Duration) {
	ticker := time.NewTicker(max(interval, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if l.planned.Load() && l.attached.Load() == conn {
				l.report(nil)
			} else {
				send(conn, protocol.Report{})
			}
		case <-ctx.Done():
			return
		}
	}
}
