package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/runstore"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/netshuffle"
)

// verdictGrace is how long a worker that quits waits to hear what becomes of the job.
const verdictGrace = 500 * time.Millisecond

// life is a worker's part in a job for as long as one connection lasts. It leaves nothing to the
// next life but committed files.
type life struct {
	*Worker
	conn    *protocol.Conn
	welcome *protocol.Welcome
	site    job.Site
	runner  job.Runner
	node    *netshuffle.Node
	self    sched.WorkerID
	planned atomic.Bool

	// Only the goroutine that follows orders touches these.
	begun     bool
	stage     *protocol.Stage
	exchange  *runstore.Exchange
	peers     []protocol.Peer
	stopCheck context.CancelFunc

	tasks  sync.WaitGroup
	memory *semaphore.Weighted

	mu       sync.Mutex
	attempts map[sched.AttemptID]*attempt
	accounts accounts
}

// lostMasterError ends a life, but not yet the worker.
type lostMasterError struct{ reason string }

func (e *lostMasterError) Error() string {
	return "lost the master (" + e.reason + "); trying to rejoin"
}

// quitError is a worker's own reason to leave.
type quitError struct {
	error
	fatal bool
}

func (e *quitError) Unwrap() error { return e.error }

// live serves one connection. Unless it returns a lostMasterError, it releases the worker's directories.
func (w *Worker) live(ctx context.Context, c *protocol.Conn, first protocol.Order) error {
	defer c.Close()
	if first.Welcome == nil {
		return w.giveUp(errors.New("the job is already over"))
	}
	c.Timeout = first.Welcome.Timeout
	l := &life{
		Worker: w, conn: c, welcome: first.Welcome, stopCheck: func() {},
		memory: semaphore.NewWeighted(sched.WholeMemory), attempts: map[sched.AttemptID]*attempt{},
		accounts: accounts{born: time.Now(), kernel: meter.NewKernel(), counted: meter.Process()},
	}
	var talking sync.WaitGroup
	connected, hangUp := context.WithCancel(context.Background())
	defer func() {
		hangUp()
		c.Close()
		talking.Wait()
	}()
	orders := make(chan received)
	talking.Go(func() { receive(connected, c, orders) })
	talking.Go(func() { l.beat(connected) })
	talking.Go(func() { meter.WatchStops(connected, &l.accounts.stopped) })

	working, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	verdict, err := l.followOrders(ctx, working, orders)
	stopWork()
	if quitting, ok := errors.AsType[*quitError](err); ok {
		l.tell(protocol.Report{Quit: &protocol.Quit{Reason: err.Error(), Fatal: quitting.fatal}})
		verdict = awaitVerdict(orders)
	}
	closeErr := l.close()
	if _, lost := errors.AsType[*lostMasterError](err); lost {
		l.warnOf(closeErr)
		return err
	}
	err = errors.Join(l.leave(verdict, err), closeErr)
	l.sayGoodbye()
	return err
}

// received is the next order or, with err, the end of the connection.
type received struct {
	protocol.Order
	err error
}

func receive(ctx context.Context, c *protocol.Conn, orders chan<- received) {
	for r := (received{}); r.err == nil; {
		r.Order, r.err = protocol.Decode[protocol.Order](c)
		select {
		case orders <- r:
		case <-ctx.Done():
			return
		}
	}
}

// tell sends a report. If the connection is broken, the reading of orders finds out and ends the life.
func (l *life) tell(r protocol.Report) {
	f, err := protocol.Encode(r)
	if err != nil {
		// The master would wait for this report for ever.
		quit := &protocol.Quit{Reason: err.Error(), Fatal: true}
		f, _ = protocol.Encode(protocol.Report{Quit: quit}) // text always encodes
	}
	_ = l.conn.Write(f)
}

// followOrders follows orders until the job ends, the worker must quit, or the master is lost.
func (l *life) followOrders(ctx, working context.Context, orders <-chan received) (*protocol.End, error) {
	if err := l.open(); err != nil {
		return nil, err
	}
	for {
		select {
		case <-ctx.Done():
			return nil, &quitError{protocol.Interrupted(ctx), l.planned.Load() && !l.site.Shared}
		case r := <-orders:
			if r.err != nil {
				return nil, &lostMasterError{l.conn.Explain(r.err)}
			}
			if r.End != nil {
				return r.End, nil
			}
			if err := l.follow(working, r.Order); err != nil {
				return nil, &quitError{err, true}
			}
		}
	}
}

func (l *life) follow(ctx context.Context, o protocol.Order) error {
	switch {
	case o.Plan != nil && !l.planned.Load():
		if o.Plan.Self < 0 || o.Plan.Self >= job.MaxWorkers {
			return fmt.Errorf("the master gave this worker the number %d", o.Plan.Self)
		}
		l.self = o.Plan.Self
		l.planned.Store(true)
		l.mu.Lock()
		l.exchange = runstore.NewExchange(l.site.Store, l.node, l.self)
		l.mu.Unlock()
		return l.prepare(o.Plan)
	case o.Check != nil && l.planned.Load():
		l.stopCheck()
		ctx, l.stopCheck = context.WithCancel(ctx)
		addresses := l.learnPeers(o.Check.Peers)
		l.tasks.Go(func() { l.checkPeers(ctx, o.Check.Round, addresses) })
	case o.Begin != nil && l.planned.Load():
		l.begun = true
		if !l.site.Shared {
			return l.site.Outputs.Remove(o.Begin.Remove)
		}
	case o.Runs != nil && l.planned.Load():
		l.learnPeers(o.Runs.Peers)
		l.exchange.SetHolders(o.Runs.Holders)
	case o.Stage != nil:
		l.stage = o.Stage
		l.enterStage(o.Stage)
	case o.Start != nil:
		if !l.begun || l.stage == nil || o.Start.Index < 0 || o.Start.Slots < 1 {
			return errors.New("the master sent a task out of turn")
		}
		l.start(ctx, o.Start)
	case o.Inspect != nil && l.begun:
		answer := &protocol.Inspected{Version: o.Inspect.Version}
		if err := l.site.Outputs.CheckWhole(o.Inspect.Files, o.Inspect.Count); err != nil {
			answer.Error = err.Error()
		}
		l.tell(protocol.Report{Inspected: answer})
	case o.Grant != nil:
		l.grant(o.Grant)
	case o.Cancel != 0:
		l.cancel(o.Cancel)
	}
	return nil
}

func awaitVerdict(orders <-chan received) *protocol.End {
	for timeout := time.After(verdictGrace); ; {
		select {
		case r := <-orders:
			if r.err != nil || r.End != nil {
				return r.End
			}
		case <-timeout:
			return nil
		}
	}
}

// close waits for the tasks, which have been told to stop, and frees what they used.
func (l *life) close() (err error) {
	l.tasks.Wait()
	l.enterStage(nil)
	if l.exchange != nil {
		err = l.exchange.Close()
	}
	if l.node != nil {
		err = errors.Join(err, l.node.Close())
	}
	if l.runner != nil {
		err = errors.Join(err, l.runner.Close())
		l.warnOf(l.site.Store.Close())
	}
	return err
}

// leave cleans up. Committed files go only on the master's word that the job has failed: without
// it they may be part of a result that it has called good.
func (l *life) leave(verdict *protocol.End, err error) error {
	jobOver := verdict != nil && !verdict.OnlyYou
	switch {
	case jobOver && verdict.Error == "":
		return l.release(true)
	case err != nil:
	case jobOver:
		err = fmt.Errorf("the job failed: %s", verdict.Error)
	default:
		err = fmt.Errorf("the master refused this worker: %s", verdict.Error)
	}
	if jobOver && l.begun && !l.site.Shared {
		err = errors.Join(err, l.site.Outputs.Remove(verdict.Remove))
	}
	return errors.Join(err, l.release(false))
}
