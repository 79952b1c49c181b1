package worker

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// TestStories runs the stories in testdata; -rewrite regenerates their expected orders.
//
//	new [shared] [resumable] [supervised] [alone] [working]   one that is working has begun, in stage 1 of 3
//	connect
//	lose                      the connection ends
//	master                    a message on each line: see story.message
//	step [fails]              the step under way ends
//	compute ATTEMPT...        these have their results
//	end ATTEMPT done|committed|proved|failed
//	heartbeat
//	signal
//	stall [spare]
//	drop [unreadable]
//	overdue                   the wait for a verdict ends
//	wait DURATION
func TestStories(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, new(story).command)
	})
}

// story plays the shell of a machine.
type story struct {
	machine
	step order // the latest
}

// These are the names in stories, by the values of their constants.
var (
	keepNames   = []string{"at-master", "with-worker", "on-disk"}
	stepNames   = []string{"check", "mark", "clear", "move", "unmark"}
	sequelNames = []string{"rejoin", "reincarnate", "leave"}
	orderNames  = []string{
		"attach", "prepare", "check peers", "begin", "locate runs", "inspect", "enter stage", "start", "commit", "stop",
		"drop runs of", "send", "send status", "note:", "await verdict", "hang up and",
	}
)

func (s *story) command(t *testing.T, d *datadriven.TestData) string {
	var args []string
	for _, arg := range d.CmdArgs {
		args = append(args, arg.Key)
	}
	switch d.Cmd {
	case "new":
		s.reset(t, d)
	case "connect":
		s.connected()
	case "lose":
		s.received(message{lost: "its connection closed"})
	case "master":
		for line := range strings.Lines(d.Input) {
			s.received(s.message(t, line))
		}
	case "step":
		s.endStep(d.HasArg("fails"))
	case "compute":
		for _, arg := range args {
			s.computed(&protocol.Done{Attempt: sched.AttemptID(number(t, arg))})
		}
	case "end":
		id := sched.AttemptID(number(t, args[0]))
		reports := []protocol.Report{
			{Done: &protocol.Done{Attempt: id}}, {Committed: &protocol.Committed{Attempt: id}}, {Proved: id},
			{Failed: &protocol.Failed{Attempt: id}},
		}
		s.attemptEnded(id, reports[indexOf(t, args[1], []string{"done", "committed", "proved", "failed"})])
	case "heartbeat":
		s.heartbeatDue()
	case "signal":
		s.interrupted(errors.New("stopped"))
	case "stall":
		stall := &disk.StallError{Dir: "/disk", Op: "write", Path: "/disk/file", Timeout: time.Minute}
		s.diskStalled(&StalledError{stall}, d.HasArg("spare"))
	case "drop":
		s.diskDropped(errors.New("/disk takes no more runs"), d.HasArg("unreadable"))
	case "overdue":
		s.verdictOverdue()
	case "wait":
		duration, err := time.ParseDuration(args[0])
		if err != nil {
			t.Fatal(err)
		}
		s.now += duration
	default:
		d.Fatalf(t, "unknown command %s", d.Cmd)
	}
	return s.takeOrders()
}

func (s *story) reset(t *testing.T, d *datadriven.TestData) {
	s.machine = machine{
		welcome: &protocol.Welcome{Resumable: d.HasArg("resumable")}, alone: d.HasArg("alone"),
		supervised: d.HasArg("supervised"), attempts: map[sched.AttemptID]*attemptState{},
	}
	if d.HasArg("shared") {
		s.welcome.Shared = &protocol.SharedStorage{}
	}
	if !d.HasArg("working") {
		return
	}
	s.connected()
	for _, line := range []string{"plan 2", "begin", "stage 1 with-worker"} {
		s.received(s.message(t, line))
	}
	for s.takeOrders(); s.inStep; s.takeOrders() {
		s.endStep(false)
	}
}

func (s *story) endStep(fails bool) {
	switch {
	case fails:
		s.stepDone(protocol.Report{}, errors.New("the step failed"))
	case s.step.kind == attach:
		s.stepDone(protocol.Report{Ready: &protocol.Ready{}}, nil)
	case s.step.kind == inspect:
		s.stepDone(protocol.Report{Inspected: &protocol.Inspected{}}, nil)
	default:
		s.stepDone(protocol.Report{}, nil)
	}
}

// message parses one of:
//
//	plan WORKER | check | begin | runs | stage INDEX KEEP | start ATTEMPT INDEX | grant ATTEMPT | cancel ATTEMPT |
//	inspect STEP | end success|failure|only-you
func (*story) message(t *testing.T, line string) (msg message) {
	switch words := strings.Fields(line); words[0] {
	case "plan":
		msg.Plan = &protocol.Assignment{Self: sched.WorkerID(number(t, words[1]))}
	case "check":
		msg.Check = &protocol.Check{}
	case "begin":
		msg.Begin = &protocol.Begin{}
	case "runs":
		msg.Runs = &protocol.Runs{}
	case "stage":
		msg.Stage = &protocol.StageEntry{Index: number(t, words[1]), Keep: sched.Keep(indexOf(t, words[2], keepNames))}
	case "start":
		msg.Start = &protocol.Start{Attempt: sched.AttemptID(number(t, words[1])), Index: number(t, words[2]), Slots: 1}
	case "grant":
		msg.Grant = &protocol.Grant{Attempt: sched.AttemptID(number(t, words[1]))}
	case "cancel":
		msg.Cancel = sched.AttemptID(number(t, words[1]))
	case "inspect":
		msg.Inspect = &protocol.Inspect{Finishing: output.Finishing{Step: output.Step(indexOf(t, words[1], stepNames))}}
	case "end":
		msg.End = &protocol.End{Error: words[1], OnlyYou: words[1] == "only-you"}
	default:
		t.Fatalf("unknown message %q", line)
	}
	return msg
}

func (s *story) takeOrders() string {
	var said strings.Builder
	for _, o := range s.orders {
		if o.kind <= inspect {
			s.step = o
		}
		fmt.Fprintln(&said, strings.TrimSpace(orderNames[o.kind]+" "+describe(o)))
	}
	s.orders = nil
	return said.String()
}

func describe(o order) string {
	switch o.kind {
	case attach:
		return describeHolding(o.holding)
	case begin:
		if !o.isFirst {
			return "again"
		}
	case inspect:
		return stepNames[o.from.Inspect.Step]
	case enterStage:
		return strconv.Itoa(o.stage.Index)
	case start:
		return fmt.Sprintf("#%d in stage %d", o.from.Start.Attempt, o.stage.Index)
	case commit:
		return fmt.Sprintf("#%d", o.from.Grant.Attempt)
	case stop, dropRuns:
		return fmt.Sprintf("#%d", o.attempt)
	case send:
		return describeReport(o.report)
	case hangUp:
		text := sequelNames[o.outcome.next]
		if o.outcome.verdict != nil {
			text += "; verdict: " + o.outcome.verdict.Error
		}
		if _, stalled := errors.AsType[*StalledError](o.outcome.err); stalled {
			text += "; stalled"
		} else if o.outcome.err != nil {
			text += "; error: " + o.outcome.err.Error()
		}
		return text
	}
	return o.text
}

func describeHolding(h *protocol.Holding) string {
	if h == nil {
		return ""
	}
	text := fmt.Sprintf("as worker %d in stage %d", h.Self, h.Stage)
	for _, held := range h.Attempts {
		text += fmt.Sprintf("\n  #%d at task %v, started %g s ago", held.Attempt, held.Task, held.SinceStart)
		if held.Done != nil {
			text += fmt.Sprintf(", done %g s ago", held.SinceDone)
		}
	}
	return text
}

func describeReport(r protocol.Report) string {
	switch {
	case r.Ready != nil:
		return "ready"
	case r.Done != nil:
		return fmt.Sprintf("done #%d", r.Done.Attempt)
	case r.Committed != nil && r.Committed.SinceCommit > 0:
		return fmt.Sprintf("committed #%d, %g s ago", r.Committed.Attempt, r.Committed.SinceCommit)
	case r.Committed != nil:
		return fmt.Sprintf("committed #%d", r.Committed.Attempt)
	case r.Proved != 0:
		return fmt.Sprintf("proved #%d", r.Proved)
	case r.Failed != nil:
		return fmt.Sprintf("failed #%d", r.Failed.Attempt)
	case r.Inspected != nil:
		return "inspected"
	case r.Dropped != nil:
		return "dropped: " + r.Dropped.Reason
	case r.Quit != nil:
		q := r.Quit
		return fmt.Sprintf("quit (fatal=%t again=%t fault=%q): %s", q.Fatal, q.Again, q.Fault, q.Reason)
	}
	return fmt.Sprint(r)
}

func TestMessagesThatWaitForAStepAreBounded(t *testing.T) {
	s := story{machine: machine{welcome: &protocol.Welcome{}}}
	s.connected()
	for range protocol.MaxQueued {
		s.received(s.message(t, "runs"))
	}
	if said := s.takeOrders(); said != "attach\n" {
		t.Fatalf("with a full inbox, the orders are %q", said)
	}
	s.received(s.message(t, "runs"))
	if said := s.takeOrders(); !strings.HasPrefix(said, "send quit (fatal=false") || len(s.inbox) > 0 {
		t.Errorf("the orders are %q, and %d messages still wait", said, len(s.inbox))
	}
}

func number(t *testing.T, word string) int {
	t.Helper()
	n, err := strconv.Atoi(word)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func indexOf(t *testing.T, word string, names []string) int {
	t.Helper()
	i := slices.Index(names, word)
	if i < 0 {
		t.Fatalf("%q is none of %q", word, names)
	}
	return i
}
