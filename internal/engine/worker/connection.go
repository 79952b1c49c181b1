package worker

import (
	"context"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/parallel"
)

// connection is an incarnation's line to one master.
type connection struct {
	*protocol.Conn
	outbox           *protocol.Outbox
	stopWriting      context.CancelFunc
	reading, writing sync.WaitGroup
}

// serve follows a master until the machine hangs up. The connection stays open for the last reports.
func (in *incarnation) serve(ctx context.Context, conn *protocol.Conn, welcome *protocol.Welcome) outcome {
	conn.Timeout = welcome.Timeout
	c := &connection{Conn: conn, outbox: protocol.NewOutbox()}
	in.handle(func(m *machine) {
		in.conn = c
		m.connected()
	})
	var open context.Context
	open, c.stopWriting = context.WithCancel(context.Background())
	c.reading.Go(func() { in.readOrders(c) })
	c.writing.Go(func() { in.writeReports(open, c, max(welcome.Heartbeat, time.Millisecond)) })
	select {
	case result := <-in.outcomes:
		return result
	case <-ctx.Done():
		in.handle(func(m *machine) { m.interrupted(parallel.Interrupted(ctx)) })
		return <-in.outcomes
	}
}

func (in *incarnation) readOrders(c *connection) {
	for {
		o, err := protocol.Decode[protocol.Order](c)
		if err != nil {
			c.Close() // so that no write waits for a silent master
			in.handle(func(m *machine) { m.received(message{lost: c.Explain(err)}) })
			return
		}
		if o != (protocol.Order{}) {
			in.handle(func(m *machine) { m.received(message{Order: o}) })
		}
		if o.End != nil {
			return
		}
	}
}

// writeReports empties the outbox before it returns, unless the connection is broken. The reader finds that out too.
func (in *incarnation) writeReports(ctx context.Context, c *connection, interval time.Duration) {
	_ = c.outbox.Send(ctx, c.Conn, interval, func() { in.handle((*machine).heartbeatDue) })
}

// post queues a report. A master that has fallen this far behind counts as lost.
func (c *connection) post(r protocol.Report) {
	f, err := protocol.Encode(r)
	if err != nil { // the master would wait for this report for ever
		f, err = protocol.Encode(protocol.Report{Quit: &protocol.Quit{Reason: err.Error(), Fatal: true}})
	}
	if err != nil || !c.outbox.Post(f) {
		c.Close()
	}
}

// flushAndClose sends the reports that are still queued, and then closes the connection.
func (c *connection) flushAndClose() {
	c.stopWriting()
	c.writing.Wait()
	c.Close()
	c.reading.Wait()
}
