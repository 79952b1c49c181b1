package cluster

import (
	"bytes"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/resultfile"
)

// NewSort returns the real sort's planner.
var NewSort func(validate bool) job.Planner

type silence struct{}

func (silence) Phase(resultfile.PhaseName, int64) {}
func (silence) Progress(int64)                    {}
func (silence) Note(string)                       {}

// desk is the real master without its sockets and goroutines: a test hands it one message at a time.
type desk struct {
	*master
	tb    testing.TB
	lines []*session
}

func newDesk(tb testing.TB, config MasterConfig) *desk {
	config.Observer = silence{}
	d := &desk{master: newMaster(config, false), tb: tb}
	d.welcome.Loopback = true
	must(tb, d.prepare())
	return d
}

// hear takes the bytes that arrive on a connection. Lines are numbered from 0, and open when first used.
func (d *desk) hear(line int, f frame) {
	for line >= len(d.lines) {
		socket, _ := net.Pipe()
		d.lines = append(d.lines, newSession(newConn(socket, 0), netip.IPv6Loopback()))
	}
	e := event{session: d.lines[line]}
	e.report, e.err = decode[report](bytes.NewReader(f))
	d.advance()
	d.handle(e)
	d.carryOut(d.tb.Context())
}

// pass lets time go by, and ticks.
func (d *desk) pass(elapsed time.Duration) {
	d.since = d.since.Add(-elapsed)
	d.advance()
	d.tick()
	d.carryOut(d.tb.Context())
}

// deliver empties the outboxes.
func (d *desk) deliver(to func(line int, f frame)) {
	for line, s := range d.lines {
		for len(s.outbox) > 0 {
			to(line, <-s.outbox)
		}
	}
}

func (d *desk) conclude() (resultfile.Trial, error) {
	if d.over && d.err == nil {
		d.err = d.Planner.Conclude(d.ledger.outcomes(), &d.ledger.trial)
	}
	return d.ledger.close(d.members, d.err), d.err
}

func mustEncode[M report | order](tb testing.TB, message M) frame {
	tb.Helper()
	f, err := encode(message)
	must(tb, err)
	return f
}

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}
