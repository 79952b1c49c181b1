package master

import (
	"bytes"
	"iter"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// newSort returns the real sort's planner.
func newSort(validate bool) job.Planner {
	return sortjob.NewPlanner(sortjob.Options{Layout: record.Gensort, Validate: validate})
}

type unobserved struct{}

func (unobserved) Phase(resultfile.PhaseName, int64) {}
func (unobserved) Progress(int64)                    {}
func (unobserved) Note(string)                       {}

// harness is the real master without its sockets and goroutines: a test hands it one message at a time.
type harness struct {
	*master
	tb    testing.TB
	lines []*session
}

func newHarness(tb testing.TB, config Config) *harness {
	config.Observer = unobserved{}
	d := &harness{master: newMaster(config, false), tb: tb}
	d.welcome.Loopback = true
	must(tb, d.prepare(tb.Context()))
	return d
}

// hear takes the bytes that arrive on a connection. Lines are numbered from 0, and open when first used.
func (d *harness) hear(line int, f protocol.Frame) {
	for line >= len(d.lines) {
		socket, _ := net.Pipe()
		d.lines = append(d.lines, newSession(protocol.NewConn(socket, 0), netip.IPv6Loopback()))
	}
	e := event{session: d.lines[line]}
	e.report, e.err = protocol.Decode[protocol.Report](bytes.NewReader(f))
	d.advance()
	d.handle(e)
	d.carryOut(d.tb.Context())
}

// pass lets time go by, and ticks.
func (d *harness) pass(elapsed time.Duration) {
	d.started = d.started.Add(-elapsed)
	d.advance()
	d.tick()
	d.carryOut(d.tb.Context())
}

// deliver empties the outboxes.
func (d *harness) deliver(to func(line int, f protocol.Frame)) {
	for line, s := range d.lines {
		for f := range posted(s) {
			to(line, f)
		}
	}
}

// posted yields a session's frames until its outbox is empty.
func posted(s *session) iter.Seq[protocol.Frame] {
	return func(yield func(protocol.Frame) bool) {
		for frames := s.outbox.Take(); len(frames) > 0; frames = s.outbox.Take() {
			for _, f := range frames {
				if !yield(f) {
					return
				}
			}
		}
	}
}

func (d *harness) conclude() (resultfile.Trial, error) {
	if d.over && d.err == nil {
		d.err = d.Planner.Conclude(d.ledger.Outcomes(), &d.ledger.Trial)
	}
	return d.ledger.Close(d.err), d.err
}

func mustEncode[M protocol.Report | protocol.Order](tb testing.TB, message M) protocol.Frame {
	tb.Helper()
	f, err := protocol.Encode(message)
	must(tb, err)
	return f
}

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}
