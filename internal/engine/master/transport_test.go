package master

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// speaksTLS reports whether a TLS server answers at an address, if only to turn the client away.
func speaksTLS(address string) bool {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	conn, err := tls.DialWithDialer(dialer, "tcp", address, &tls.Config{ServerName: "a"})
	if err == nil {
		return conn.Close() == nil
	}
	return !errors.Is(err, io.EOF) && strings.Contains(err.Error(), "tls:")
}

// Two real workers are made to look like servers with two cores each.
func TestWorkersTakeTheTransportThatTheMasterChooses(t *testing.T) {
	for speed, want := range map[int64]string{1e9: "quic", 100e9: "tls"} {
		d := newHarness(t, Config{Planner: newSort(true), Workers: 2, NoSync: true, WorkerTimeout: time.Minute})
		workers := []*testWorker{startWorker(t, t.TempDir()), startWorker(t, t.TempDir())}
		var addresses [2]string
		for !d.over {
			var r protocol.Report
			var line int
			var connected bool
			select {
			case r, connected = <-workers[0].reports:
			case r, connected = <-workers[1].reports:
				line = 1
			case <-time.After(time.Minute):
			}
			if !connected {
				t.Fatal("the job is stuck")
			}
			if r.Ready != nil {
				addresses[line] = r.Ready.Address
				r.Ready.Host = resultfile.Host{Name: fmt.Sprint("node", line), Processors: 2, PhysicalSpeed: speed}
			}
			if r.Checked != nil && speaksTLS(addresses[line]) != (want == "tls") {
				t.Errorf("worker %d does not listen on %s", line, want)
			}
			d.hear(line, mustEncode(t, r))
			d.deliver(func(line int, f protocol.Frame) { must(t, workers[line].conn.Write(f)) })
		}
		trial, err := d.conclude()
		must(t, err)
		if trial.Settings.Transport != want || !strings.Contains(trial.TransportReason, "2 cores") {
			t.Errorf("%d bit/s: got %s, since %s", speed, trial.Settings.Transport, trial.TransportReason)
		}

		const late = 2
		d.hear(late, mustEncode(t, protocol.Report{Hello: &protocol.Hello{}}))
		var told protocol.Transport
		for f := range posted(d.lines[late]) {
			if o, _ := protocol.Decode[protocol.Order](bytes.NewReader(f)); o.Welcome != nil {
				told = o.Welcome.Transport
			}
		}
		if string(told) != want {
			t.Errorf("%d bit/s: a late worker is told %q", speed, told)
		}
	}
}
