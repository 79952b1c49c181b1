package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// machine makes the decisions of one incarnation. It is a pure state machine: its shell reports events by calling
// methods, and carries out the orders that they add. It has no clock, socket or goroutine.
//
// The master's messages are followed in the order of their arrival. One that may wait for a disk becomes a step, and
// later messages wait until the shell reports that step as done. A step may never return, so an incarnation that
// quits does not wait for it.
//
// Once the incarnation has begun, it outlasts its connection, and its attempts go on while it has no master. Reports
// are dropped during that time, since the Ready on the next connection says what the incarnation holds.
type machine struct {
	welcome           *protocol.Welcome // the first one
	alone, supervised bool

	now      time.Duration // which the shell sets before each event
	phase    phase
	self     sched.WorkerID
	stage    *protocol.StageEntry
	attempts map[sched.AttemptID]*attemptState
	// accepted says that a master has accepted the result. While that is being put in place, the incarnation is
	// uninterruptible, and putOff keeps the cause of a signal.
	accepted, uninterruptible bool
	putOff                    error

	link link
	// inbox has the messages that wait for the step under way, if inStep is set.
	inbox  []message
	inStep bool
	// deferred has the reports that wait for the Ready. They may repeat what that says, but nothing is missed.
	deferred []protocol.Report
	// commits are those that wait to go with the next report.
	commits  []commitNews
	quitting *departure
	over     bool

	orders []order
}

// phase is how far an incarnation has come in its job.
type phase int

const (
	welcomed phase = iota
	planned
	begun
)

// link is the state of an incarnation's connection.
type link int

const (
	detached  link = iota
	attaching      // connected, but the Ready has not been sent
	attached
)

// message is an order from the master, or else the reason why the connection has ended.
type message struct {
	protocol.Order
	lost string
}

// departure is an incarnation's own reason to end. The other fields are those of protocol.Quit.
type departure struct {
	err          error
	fatal, again bool
	fault        resultfile.FaultKind
}

// connected reports that a master has welcomed the worker.
func (m *machine) connected() {
	m.link = attaching
	if m.quitting != nil {
		m.announceQuit()
		return
	}
	m.inStep = true
	m.order(order{kind: attach, holding: m.holding()})
}

// received reports a message from the master, or the end of the connection.
func (m *machine) received(msg message) {
	m.inbox = append(m.inbox, msg)
	if len(m.inbox) > protocol.MaxQueued {
		m.quit(departure{err: errors.New("it has fallen too far behind the master's orders")})
	}
	m.readInbox()
}

// stepDone reports the end of a step. The answer, unless it is empty, is for the master.
func (m *machine) stepDone(answer protocol.Report, err error) {
	m.inStep = false
	switch {
	case m.quitting != nil:
	case err != nil:
		m.quit(departure{err: err, fatal: true})
	case answer.Ready != nil:
		m.link = attached
		m.tell(answer)
		for _, report := range m.deferred {
			m.tell(report)
		}
		m.deferred = nil
	case answer != protocol.Report{}:
		m.tell(answer)
	}
	m.readInbox()
}

// heartbeatDue reports that an interval has passed. A worker with a place in the job sends a status as its heartbeat.
func (m *machine) heartbeatDue() {
	if m.link == attached && m.phase >= planned {
		m.tellCommits()
		m.order(order{kind: sendStatus})
	}
}

// interrupted reports a signal. That fails the job if the job needs this worker and nobody will start it again.
func (m *machine) interrupted(cause error) {
	if m.uninterruptible && !m.supervised {
		m.putOff = cause
		m.order(order{kind: note, text: protocol.FinishingNote})
		return
	}
	isNeeded := m.phase >= planned && m.welcome.Shared == nil && !m.welcome.Resumable && !m.supervised
	m.quit(departure{err: cause, fatal: isNeeded})
}

// leaveLastSteps lets a signal take effect again, because the end of the job is far off, and may never come.
func (m *machine) leaveLastSteps() {
	m.uninterruptible = false
	if m.putOff != nil {
		m.interrupted(m.putOff)
	}
}

// diskStalled reports a call that a disk does not answer. Such a call cannot be cancelled and may yet write to its
// buffer, so it ends the incarnation. If the disk is spare, the next incarnation begins at once without it.
func (m *machine) diskStalled(stall *StalledError, isSpare bool) {
	if isSpare {
		err := fmt.Errorf("%w; going on without it", stall.StallError)
		m.quit(departure{err: err, fault: resultfile.FaultStall, again: true})
	} else {
		m.quit(departure{err: stall, fault: resultfile.FaultStall, fatal: true})
	}
}

// diskDropped reports a disk that takes no more runs. Every run has stripes on every disk, so a disk that cannot even
// be read ends the incarnation.
func (m *machine) diskDropped(reason error, isUnreadable bool) {
	if isUnreadable {
		m.quit(departure{err: reason, fault: resultfile.FaultDisk, again: true})
		return
	}
	m.warn(reason)
	m.tell(protocol.Report{Dropped: &protocol.Dropped{Reason: reason.Error()}})
}

// quit ends the incarnation. The first reason stands. Without a connection, the next master is told.
func (m *machine) quit(why departure) {
	if m.quitting != nil || m.over {
		return
	}
	m.quitting = &why
	if m.link != detached {
		m.announceQuit()
		m.readInbox()
	}
}

// verdictOverdue reports that the master has not answered a Quit in time.
func (m *machine) verdictOverdue() {
	if !m.over {
		m.end(nil)
	}
}

// tell sends a report to the master, if there is one.
func (m *machine) tell(report protocol.Report) {
	switch m.link {
	case attaching:
		m.deferred = append(m.deferred, report)
	case attached:
		m.tellCommits()
		m.order(order{kind: send, report: report})
	}
}

func (m *machine) readInbox() {
	for len(m.inbox) > 0 && (!m.inStep || m.quitting != nil) {
		msg := m.inbox[0]
		m.inbox = m.inbox[1:]
		switch {
		case m.over:
		case msg.End != nil, msg.lost != "" && m.quitting != nil:
			m.end(msg.End)
		case msg.lost != "":
			m.loseMaster(msg.lost)
		case m.quitting == nil:
			m.follow(msg.Order)
		}
	}
}

func (m *machine) follow(o protocol.Order) {
	switch {
	case o.Plan != nil && m.phase == welcomed:
		if o.Plan.Self < 0 || o.Plan.Self >= job.MaxWorkers {
			m.quit(departure{err: fmt.Errorf("the master gave this worker the number %d", o.Plan.Self), fatal: true})
			return
		}
		m.self = o.Plan.Self
		m.phase = planned
		m.takeStep(order{kind: prepare, from: o})
	case o.Check != nil && m.phase >= planned:
		m.takeStep(order{kind: checkPeers, from: o})
	case o.Begin != nil && m.phase >= planned:
		m.takeStep(order{kind: begin, from: o, isFirst: m.phase == planned})
		m.phase = begun
	case o.Runs != nil && m.phase >= planned:
		m.takeStep(order{kind: locateRuns, from: o})
	case o.Stage != nil:
		m.enterStage(o.Stage)
		m.leaveLastSteps()
	case o.Start != nil:
		m.start(o.Start)
	case o.Inspect != nil && m.phase == begun:
		m.accepted = m.accepted || o.Inspect.Step > output.Check
		m.uninterruptible = m.accepted
		m.takeStep(order{kind: inspect, from: o})
	case o.Grant != nil:
		m.grant(o.Grant)
	case o.Cancel != 0:
		m.cancel(o.Cancel)
	}
}

// loseMaster keeps the incarnation for the next connection, unless it has nothing to keep.
func (m *machine) loseMaster(reason string) {
	m.link = detached
	m.commits = nil
	m.leaveLastSteps()
	m.order(order{kind: note, text: "lost the master (" + reason + "); trying to rejoin"})
	next := rejoin
	if m.phase < begun {
		next = reincarnate
	}
	m.order(order{kind: hangUp, outcome: outcome{next: next}})
}

func (m *machine) announceQuit() {
	why := m.quitting
	if why.again {
		m.warn(why.err)
	}
	m.cancelAll()
	m.tellCommits()
	quit := &protocol.Quit{Reason: why.err.Error(), Fatal: why.fatal, Fault: why.fault, Again: why.again}
	m.order(order{kind: send, report: protocol.Report{Quit: quit}})
	m.order(order{kind: awaitVerdict})
}

// end is the last decision of an incarnation. The verdict is nil if the master has not answered a Quit.
func (m *machine) end(verdict *protocol.End) {
	m.over = true
	result := outcome{next: leave, verdict: verdict}
	switch {
	case m.quitting == nil:
		m.cancelAll()
	case m.quitting.again && (verdict == nil || verdict.OnlyYou):
		result.next = reincarnate
	default:
		result.err = m.quitting.err
	}
	m.order(order{kind: hangUp, outcome: result})
}

// warn prints what the master is about to be told, unless the master prints it in this same process.
func (m *machine) warn(err error) {
	if !m.alone {
		m.order(order{kind: note, text: "warning: " + err.Error()})
	}
}

func (m *machine) takeStep(step order) {
	m.inStep = true
	m.order(step)
}

func (m *machine) order(o order) { m.orders = append(m.orders, o) }
