package worker

import (
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// order is something that a machine asks of its shell.
type order struct {
	kind    orderKind
	from    protocol.Order // the master's message, if the order carries one out
	report  protocol.Report
	holding *protocol.Holding
	stage   *protocol.StageEntry
	attempt sched.AttemptID
	isFirst bool
	text    string
	outcome outcome
}

type orderKind int

const (
	// The first six are steps, which the shell answers with stepDone.
	attach     orderKind = iota // make a Ready with the holding; without one, open the site first
	prepare                     // take the plan
	checkPeers                  // learn the peers' addresses, and start to try them
	begin                       // ready the output
	locateRuns                  // learn where the runs are
	inspect                     // take one of the steps that end the job

	enterStage   // close the accounts of the stage before
	start        // run an attempt; answer with computed, if it gets that far, and then with attemptEnded
	commit       // let an attempt commit its file
	stop         // cancel a running attempt
	dropRuns     // free the runs of an attempt that has ended
	send         // send the report
	sendStatus   // measure, and send a status
	note         // print the text
	awaitVerdict // call verdictOverdue after a short while
	hangUp       // stop serving this connection, and act on the outcome
)

// outcome is how a connection has ended.
type outcome struct {
	next    sequel
	verdict *protocol.End // nil if the master gave none
	err     error         // why the incarnation has quit, if it has
}

// sequel is what a worker does after a connection.
type sequel int

const (
	rejoin      sequel = iota // connect again, as the same incarnation
	reincarnate               // connect again, as a new incarnation
	leave
)
