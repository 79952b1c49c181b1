package master

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/peers/shufflenet"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/test/testkeys"
)

// testWorker is one incarnation of a real worker, seen from the master's end of its connection.
type testWorker struct {
	conn    *protocol.Conn
	reports chan protocol.Report // without the heartbeats
	stop    func()
}

// startWorker starts a worker on in/ and out/ under dir, and fails the test if it opens any other file.
func startWorker(tb testing.TB, dir string) *testWorker {
	dir, err := filepath.EvalSymlinks(dir)
	must(tb, err)
	in, out := filepath.Join(dir, "in"), filepath.Join(dir, "out")
	must(tb, os.Mkdir(in, 0o777))
	must(tb, os.WriteFile(filepath.Join(in, "data"), testkeys.Records(testkeys.Uniform, record.Gensort, 20, 1), 0o666))
	w, err := worker.New(worker.Config{
		Kinds: []job.Type{newSort(false).Kind()}, Inputs: []string{in}, Outputs: []string{out},
		Memory: mem.MinBudget, Threads: 1, Token: "the token of a test", Listen: "127.0.0.1:0",
		Note: func(string) {}, PeerNetwork: shufflenet.Listen,
		Fault: func(op, path string) error {
			isIn := func(dir string) bool { return strings.HasPrefix(filepath.Clean(path)+"/", dir+"/") }
			if isIn(out) || isIn(in) && op != "create" && op != "rename" {
				return nil
			}
			tb.Errorf("the worker tried to %s %s", op, path)
			return errors.New("out of bounds")
		},
	}, false)
	must(tb, err)

	mastersEnd, workersEnd := connectedPair(tb)
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	tw := &testWorker{conn: protocol.NewConn(mastersEnd, 0), reports: make(chan protocol.Report)}
	tw.stop = sync.OnceFunc(func() {
		tw.conn.Close()
		cancel()
		running.Wait()
		if left, _ := filepath.Glob(filepath.Join(out, ".dsort-????????-*")); len(left) > 0 {
			tb.Errorf("the worker left %v", left)
		}
	})
	tb.Cleanup(tw.stop)
	dialOnce := func(context.Context, time.Duration) (conn net.Conn, err error) {
		conn, workersEnd = workersEnd, nil
		if conn == nil {
			return nil, net.ErrClosed
		}
		return conn, nil
	}
	running.Go(func() { _ = w.Serve(context.Background(), dialOnce) }) // the master's end sees how it went
	running.Go(func() {
		defer close(tw.reports)
		for {
			r, err := protocol.Decode[protocol.Report](tw.conn)
			if err != nil {
				return
			}
			if r.Status == nil {
				select {
				case tw.reports <- r:
				case <-ctx.Done():
				}
			}
		}
	})
	return tw
}

func connectedPair(tb testing.TB) (accepted, dialled net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	dialled, err = net.Dial("tcp", listener.Addr().String())
	must(tb, err)
	accepted, err = listener.Accept()
	must(tb, errors.Join(err, listener.Close()))
	return accepted, dialled
}

// converse runs a small job on one or two workers, and returns what was said, a message per line:
// all reports, each after its worker's number, and the orders to worker 0.
func converse(tb testing.TB, workers int) (reports, orders string) {
	d := newHarness(tb, Config{
		Planner: newSort(true), Workers: workers, Transport: "tcp", NoSync: true, WorkerTimeout: time.Minute,
	})
	var heard [2]chan protocol.Report
	var all []*testWorker
	for i := range workers {
		all = append(all, startWorker(tb, tb.TempDir()))
		heard[i] = all[i].reports
		defer all[i].stop()
	}
	for !d.over {
		var r protocol.Report
		var line int
		var connected bool
		select {
		case r, connected = <-heard[0]:
		case r, connected = <-heard[1]:
			line = 1
		case <-time.After(time.Minute):
		}
		if !connected {
			tb.Fatalf("the job is stuck after\n%s", reports)
		}
		f := mustEncode(tb, r)
		text, err := json.Marshal(r) // which a script can edit, unlike a packed message
		must(tb, err)
		reports += fmt.Sprintf("%d%s\n", line, text)
		d.hear(line, f)
		if d.over {
			d.send(protocol.Order{End: &protocol.End{}}, d.present()...)
		}
		d.deliver(func(line int, f protocol.Frame) {
			must(tb, all[line].conn.Write(f))
			if line == 0 {
				o, err := protocol.Decode[protocol.Order](bytes.NewReader(f))
				must(tb, err)
				text, err := json.Marshal(o)
				must(tb, err)
				orders += fmt.Sprintf("%s\n", text)
			}
		})
	}
	_, err := d.conclude()
	must(tb, err)
	return reports, orders
}

// numberField matches a JSON field with a whole number, which is its group.
var numberField = regexp.MustCompile(`"\w+":(\d+)[,}]`)
