package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/peers"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/meter"
)

const (
	// verdictGrace is how long an incarnation that quits waits to hear what becomes of the job.
	verdictGrace = 500 * time.Millisecond
	// stallGrace is how long an incarnation with a stalled call waits for its other tasks.
	stallGrace = time.Second
)

// incarnation is a worker's part in a job for as long as it keeps its runs. It leaves nothing to the next incarnation
// but committed files. This type is the shell that does the I/O, and its machine makes the decisions.
type incarnation struct {
	*Worker
	welcome *protocol.Welcome // the first one

	// Steps set these. They run one at a time, and the first has ended before any attempt starts.
	kind      job.Type
	ready     protocol.Ready // the part that is the same on every connection
	site      job.Site
	runner    job.Runner
	self      sched.WorkerID
	roster    []protocol.Peer
	stopCheck context.CancelFunc

	// working ends when the incarnation does. tasks has the goroutines of steps and attempts.
	working  context.Context
	stopWork context.CancelFunc
	tasks    sync.WaitGroup
	memory   *semaphore.Weighted
	outcomes chan outcome

	// mu guards the rest. It is never held while waiting for a disk or the network. Steps take it only to write.
	mu        sync.Mutex
	machine   machine
	conn      *connection
	node      peers.Node // nil without peers
	transport protocol.Transport
	choice    openChoice
	exchange  *exchange.Exchange
	running   map[sched.AttemptID]*attempt
	accounts  accounts
	watch     diskWatch
}

func (w *Worker) newIncarnation(welcome *protocol.Welcome) *incarnation {
	in := &incarnation{
		Worker: w, welcome: welcome, ready: protocol.Ready{Incarnation: task.IncarnationID(rand.Uint64())},
		stopCheck: func() {}, memory: semaphore.NewWeighted(sched.WholeMemory), outcomes: make(chan outcome, 1),
		machine: machine{
			welcome: welcome, alone: w.alone, supervised: w.Supervised, attempts: map[sched.AttemptID]*attemptState{},
		},
		transport: welcome.Transport,
		running:   map[sched.AttemptID]*attempt{},
		accounts:  accounts{born: time.Now(), kernel: meter.NewKernel(), counted: meter.Process()},
	}
	in.working, in.stopWork = context.WithCancel(context.Background())
	var err error
	if w.problem != nil {
		in.machine.quit(departure{err: w.problem, fatal: true})
	} else if in.kind, err = w.findKind(welcome); err != nil {
		in.machine.quit(departure{err: err})
	}
	in.startWatching()
	return in
}

// handle reports an event to the machine, and carries out the orders that follow from it.
func (in *incarnation) handle(event func(*machine)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	m := &in.machine
	m.now = time.Since(in.accounts.born)
	event(m)
	for i := 0; i < len(m.orders); i++ { // an order may add more
		in.carryOut(m.orders[i])
	}
	m.orders = nil
}

// carryOut never waits. Whatever may have to is given a goroutine.
func (in *incarnation) carryOut(o order) {
	switch o.kind {
	case attach:
		in.addStatuses(o.holding)
		fallthrough
	case prepare, checkPeers, begin, locateRuns, inspect:
		in.tasks.Go(func() {
			answer, err := in.takeStep(o)
			in.handle(func(m *machine) { m.stepDone(answer, err) })
		})
	case enterStage:
		in.enterStage(o.stage)
	case start:
		in.start(o.from.Start, o.stage)
	case commit:
		in.running[o.from.Grant.Attempt].granted <- o.from.Grant
	case stop:
		in.running[o.attempt].cancel()
	case dropRuns:
		in.tasks.Go(func() { in.warnOf(in.site.Store.Drop(runstore.AttemptID(o.attempt))) })
	case send:
		in.conn.post(o.report)
	case sendStatus:
		in.conn.post(protocol.Report{Status: in.status()})
	case note:
		in.Note(o.text)
	case awaitVerdict:
		time.AfterFunc(verdictGrace, func() { in.handle((*machine).verdictOverdue) })
	case hangUp:
		in.outcomes <- o.outcome
	}
}

func (in *incarnation) hasBegun() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.machine.phase == begun
}

// end stops the tasks and frees what they used. What a stalled call may still touch stays until that call returns.
func (in *incarnation) end() error {
	in.stopWork()
	defer in.watch.stop()
	closed := make(chan error, 1)
	go func() { closed <- in.close() }()
	select {
	case err := <-closed:
		return err
	case <-in.watch.stalled:
	}
	in.mu.Lock()
	if node := in.node; node != nil {
		go func() { _ = node.Close() }() // close returns this error, if it ever gets that far
	}
	in.mu.Unlock()
	select {
	case err := <-closed:
		return err
	case <-time.After(stallGrace):
	}
	for _, dir := range in.dirs.ForRuns() {
		in.warnOf(in.Disks.Guard(in.watch.timeout, "clean up", dir, func() error { return runstore.Clear(dir) }))
	}
	return nil
}

// close waits for the tasks, which have been told to stop, and frees what they used.
func (in *incarnation) close() (err error) {
	in.tasks.Wait()
	in.handle(func(*machine) { in.enterStage(nil) })
	if in.exchange != nil {
		err = in.exchange.Close()
	}
	if in.node != nil {
		err = errors.Join(err, in.node.Close(), in.choice.freePort())
	}
	if in.runner != nil {
		err = errors.Join(err, in.runner.Close())
		in.warnOf(in.site.Store.Close())
	}
	return err
}
