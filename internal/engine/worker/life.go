package worker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle"
)

// life is a worker's part in a job for as long as it has its runs. Once it has begun, it outlasts its connection,
// and its tasks go on while it has no master. It leaves nothing to the next life but committed files.
type life struct {
	*Worker
	welcome *protocol.Welcome // its first
	ready   protocol.Ready    // what stays the same
	site    job.Site
	runner  job.Runner
	node    *netshuffle.Node
	self    sched.WorkerID

	planned, begun atomic.Bool
	// attached is the connection that reports go to, or nil. attaching holds them back while it is being changed.
	attached  atomic.Pointer[protocol.Conn]
	attaching sync.RWMutex

	// Only the goroutine that follows orders touches these.
	conn      *protocol.Conn
	stage     *protocol.StageEntry
	exchange  *exchange.Exchange
	peers     []protocol.Peer
	stopCheck context.CancelFunc

	working  context.Context
	stopWork context.CancelFunc
	tasks    sync.WaitGroup
	memory   *semaphore.Weighted

	// harmed ends, with a quitError, when a disk ends the life. stalled is closed if a call may never return.
	harmed       context.Context
	harm         context.CancelCauseFunc
	stalled      chan struct{}
	watch        disk.StallWatch
	stopWatching context.CancelFunc

	mu       sync.Mutex
	attempts map[sched.AttemptID]*attempt
	held     map[sched.AttemptID]*work
	// The watch on the disks tries these.
	writtenDirs, inputDirs []string
	accounts               accounts
}

// lostMasterError ends a connection, but not yet the worker.
type lostMasterError struct{ reason string }

func (e *lostMasterError) Error() string {
	return "lost the master (" + e.reason + "); trying to rejoin"
}

// quitError is a life's own reason to end. Its fields are those of protocol.Quit.
type quitError struct {
	error
	fatal, again bool
	fault        resultfile.FaultKind
}

func (e *quitError) Unwrap() error { return e.error }

func fatal(err error) error { return &quitError{error: err, fatal: true} }

func (w *Worker) newLife(welcome *protocol.Welcome) *life {
	l := &life{
		Worker: w, welcome: welcome, ready: protocol.Ready{Incarnation: job.LifeID(rand.Uint64())}, stopCheck: func() {},
		memory: semaphore.NewWeighted(sched.WholeMemory), stalled: make(chan struct{}), watch: w.stallWatch(),
		attempts: map[sched.AttemptID]*attempt{}, held: map[sched.AttemptID]*work{},
		accounts: accounts{born: time.Now(), kernel: meter.NewKernel(), counted: meter.Process()},
	}
	l.working, l.stopWork = context.WithCancel(context.Background())
	l.harmed, l.harm = context.WithCancelCause(context.Background())
	var watching context.Context
	watching, l.stopWatching = context.WithCancel(context.Background())
	go meter.WatchStops(watching, &l.accounts.stopped)
	go l.watchDisks(watching)
	return l
}

// serve follows a connection's orders until the job ends, the life must end, or the master is lost. Another
// goroutine carries them out, since a disk may hold that up for good.
func (l *life) serve(ctx context.Context, c *connection) (*protocol.End, error) {
	defer c.stopFollowing()
	followed := make(chan error, 1)
	l.tasks.Go(func() { followed <- l.followOrders(c) })
	select {
	case <-ctx.Done():
		isNeeded := l.planned.Load() && l.welcome.Shared == nil && !l.welcome.Resumable && !l.Supervised
		return nil, &quitError{error: parallel.Interrupted(ctx), fatal: isNeeded}
	case <-l.harmed.Done():
		return nil, l.trouble()
	case err := <-followed:
		if err != nil {
			return nil, err
		}
	}
	r := <-c.last
	if r.err != nil {
		return nil, &lostMasterError{c.Explain(r.err)}
	}
	return r.End, nil
}

// followOrders returns a quitError, or nil when there are no more.
func (l *life) followOrders(c *connection) error {
	l.conn = c.Conn
	if !l.begun.Load() {
		if err := l.open(); err != nil {
			return err
		}
	}
	if err := l.attach(c.Conn); err != nil {
		return fatal(err)
	}
	for c.following.Err() == nil {
		select {
		case o, more := <-c.orders:
			if !more {
				return nil
			}
			if err := l.follow(l.working, o); err != nil {
				return fatal(err)
			}
		case <-c.following.Done():
		}
	}
	return nil
}

func (l *life) follow(ctx context.Context, o protocol.Order) error {
	switch {
	case o.Plan != nil && !l.planned.Load():
		if o.Plan.Self < 0 || o.Plan.Self >= job.MaxWorkers {
			return fmt.Errorf("the master gave this worker the number %d", o.Plan.Self)
		}
		l.self = o.Plan.Self
		l.site.Outputs.Writer = int(l.self)
		if err := l.takeShare(o.Plan); err != nil {
			return err
		}
		l.planned.Store(true)
		l.mu.Lock()
		l.exchange = exchange.New(l.site.Store, l.network(), exchange.WorkerID(l.self))
		l.mu.Unlock()
		if err := l.prepare(o.Plan); err != nil {
			return err
		}
		return l.keepID()
	case o.Check != nil && l.planned.Load():
		l.stopCheck()
		ctx, l.stopCheck = context.WithCancel(ctx)
		addresses := l.learnPeers(o.Check.Peers)
		l.tasks.Go(func() { l.checkPeers(ctx, o.Check.Round, addresses) })
	case o.Begin != nil && l.planned.Load():
		return l.begin(o.Begin)
	case o.Runs != nil && l.planned.Load():
		l.learnPeers(o.Runs.Peers)
		l.exchange.SetHolders(holdersForExchange(o.Runs.Holders))
	case o.Stage != nil:
		l.stage = o.Stage
		l.enterStage(o.Stage)
		l.forgetResultsBefore(o.Stage.Index)
	case o.Start != nil:
		if !l.begun.Load() || l.stage == nil || o.Start.Index < 0 || o.Start.Slots < 1 {
			return errors.New("the master sent a task out of turn")
		}
		l.start(ctx, o.Start)
	case o.Inspect != nil && l.begun.Load():
		foreign, err := l.site.Outputs.Finish(o.Inspect.Finishing)
		answer := &protocol.Inspected{Version: o.Inspect.Version, Foreign: foreign}
		if err != nil {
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

// begin readies the output. In a job that can be resumed, the locks and the worker's id must outlast a power cut.
func (l *life) begin(b *protocol.Begin) error {
	isFirst := !l.begun.Swap(true)
	if isFirst {
		l.site.Outputs.Hidden = b.Hidden
	}
	if isFirst && l.welcome.Resumable {
		for _, c := range slices.Concat(l.dirs.outputs, l.dirs.tmp) {
			if !l.Disks.IsAbandoned(c.Paths[0]) {
				_ = c.Sync(l.site.FS) // a disk that fails shows that when it is used
			}
		}
	}
	if l.site.Shared {
		return nil
	}
	isOtherJobs := func(id idFile) bool { return id.job != l.welcome.Job }
	if err := l.removeIDs(isOtherJobs); err != nil {
		return err
	}
	return l.site.Outputs.Begin(b.Remove)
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
