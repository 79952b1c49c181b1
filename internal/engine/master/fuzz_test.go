package master

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/engine/protocol"
)

func framed(body string) protocol.Frame {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

// addBothForms adds a message as JSON, and as it is sent.
func addBothForms[M protocol.Report | protocol.Order](f *testing.F, text string) {
	var message M
	must(f, json.Unmarshal([]byte(text), &message))
	f.Add([]byte(framed(text)))
	f.Add([]byte(mustEncode(f, message)))
}

func FuzzDecode(f *testing.F) {
	reports, orders := converse(f, 2)
	for line := range strings.Lines(reports) {
		addBothForms[protocol.Report](f, line[1:])
	}
	for line := range strings.Lines(orders) {
		addBothForms[protocol.Order](f, line)
	}
	f.Add([]byte("\xff\xff\xff\xff{}"))
	f.Add([]byte("\x10\x00\x00\x00{}"))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		checkRoundTrip[protocol.Report](t, data)
		checkRoundTrip[protocol.Order](t, data)
	})
}

func checkRoundTrip[M protocol.Report | protocol.Order](t *testing.T, data []byte) {
	message, err := protocol.Decode[M](bytes.NewReader(data))
	if err != nil {
		return
	}
	once := mustEncode(t, message)
	message, err = protocol.Decode[M](bytes.NewReader(once))
	must(t, err)
	if twice := mustEncode(t, message); !bytes.Equal(once, twice) {
		t.Errorf("%q became %q", once, twice)
	}
}

// addVariants adds a script, and the script with each number in turn made absurd, and each line left out.
func addVariants(script string, add func(string)) {
	add(script)
	lines := slices.Collect(strings.Lines(script))
	seen := map[string]bool{}
	for i, line := range lines {
		add(strings.Join(slices.Delete(slices.Clone(lines), i, i+1), ""))
		for _, at := range numberField.FindAllStringSubmatchIndex(line, -1) {
			kind, _, _ := strings.Cut(line[1:], ":")
			if field := kind + line[at[0]:at[2]]; !seen[field] {
				seen[field] = true
				for _, absurd := range []string{"-1", "9223372036854775807"} {
					edited := line[:at[2]] + absurd + line[at[3]:]
					add(strings.Join(lines[:i], "") + edited + strings.Join(lines[i+1:], ""))
				}
			}
		}
	}
}

// FuzzMaster gives the master a report per line, after the number of its connection. It must not panic.
func FuzzMaster(f *testing.F) {
	for workers := range uint8(2) {
		reports, _ := converse(f, int(workers)+1)
		addVariants(reports, func(script string) { f.Add(workers, script) })
		// Worker 0 comes back on connection 2 in the middle of the job.
		lines := slices.Collect(strings.Lines(reports))
		again := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return line[0] != '0' })
		second := strings.ReplaceAll("\n"+strings.Join(again, ""), "\n0", "\n2")
		f.Add(workers, strings.Join(lines[:len(lines)/2], "")+second)
		f.Add(workers, strings.ReplaceAll(reports, `"Done":{`, `"Failed":{"Blame":3,"Input":99,`))
		f.Add(workers, strings.ReplaceAll(reports, `"Done":`, `"Committed":`))
	}
	f.Fuzz(func(t *testing.T, workers uint8, script string) {
		d := newHarness(t, Config{Planner: newSort(true), Workers: int(workers%2) + 1})
		for line := range strings.Lines(script) {
			if d.over {
				break
			}
			var r protocol.Report
			if json.Unmarshal([]byte(line[1:]), &r) == nil && r.Ready != nil && r.Ready.Check() == nil &&
				input.TotalSize(r.Ready.Files) > 1e11 {
				t.Skip("a fair job, but too large to plan often")
			}
			d.hear(int(line[0]%4), framed(line[1:]))
			d.pass(tickInterval)
			d.deliver(func(int, protocol.Frame) {})
		}
		if trial, err := d.conclude(); (err != nil) != (trial.Error != nil) {
			t.Errorf("the job ended with %v, and its trial with %v", err, trial.Error)
		}
	})
}

// FuzzWorker gives a worker that has -I and -O an order per line. It must not panic, and must not
// touch anything outside those.
func FuzzWorker(f *testing.F) {
	for workers := 1; workers <= 2; workers++ {
		_, orders := converse(f, workers)
		addVariants(orders, func(script string) { f.Add(script) })
		shared, err := json.Marshal(protocol.SharedStorage{
			Files:  []input.File{{Path: "outside/secret", Size: 100}},
			Output: []byte("outside"), Staging: []byte("outside"),
		})
		must(f, err)
		f.Add(strings.Replace(orders, `"Shared":null`, `"Shared":`+string(shared), 1))
		f.Add(strings.Replace(orders, `"Remove":null`, `"Remove":[{"Index":-1,"Dir":7}]`, 1))
		f.Add(strings.Replace(orders, `"End":{"Error":""`, `"End":{"Error":"no"`, 1))
	}
	f.Fuzz(func(t *testing.T, script string) {
		dir := t.TempDir()
		t.Chdir(dir)
		must(t, os.Mkdir("outside", 0o777))
		for _, name := range []string{"outside/secret", "outside/partition.000000", "partition.000000"} {
			must(t, os.WriteFile(name, make([]byte, 100), 0o666))
		}
		w := startWorker(t, dir)
		before := filesOutside(t, "out")
		w.follow(t, script)
		if after := filesOutside(t, "out"); !maps.Equal(before, after) {
			t.Errorf("files outside -O went from %v to %v", before, after)
		}
	})
}

// filesOutside describes all under the working directory but one subdirectory.
func filesOutside(t *testing.T, except string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if path == except {
			return fs.SkipDir
		} else if err != nil || path == "." {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files[path] = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
		}
		return err
	}))
	return files
}

// follow plays the master by a script, and gives each task a moment to finish before the next order.
func (w *testWorker) follow(t *testing.T, script string) {
	defer w.stop()
	var last protocol.Report
	address := ""
	for line := range strings.Lines(script) {
		var o protocol.Order
		if json.Unmarshal([]byte(line), &o) != nil {
			continue
		}
		keepToLoopback(&o, address)
		if w.conn.Write(mustEncode(t, o)) != nil {
			return
		}
		if o.Welcome != nil && address == "" || o.Start != nil || o.Inspect != nil ||
			o.Grant != nil && last.Done != nil {
			last = w.answer()
			if last.Ready != nil {
				address = last.Ready.Address
			}
		}
	}
}

// answer returns the next report that is not about a check, if one comes soon.
func (w *testWorker) answer() protocol.Report {
	for timeout := time.After(100 * time.Millisecond); ; {
		select {
		case r := <-w.reports:
			if r.Quit != nil {
				w.stop()
			}
			if r.Hello == nil && r.Checked == nil {
				return r
			}
		case <-timeout:
			return protocol.Report{}
		}
	}
}

// keepToLoopback makes the worker its own only peer, whatever addresses the fuzzer has made up.
func keepToLoopback(o *protocol.Order, own string) {
	var peers [][]protocol.Peer
	if o.Welcome != nil {
		o.Welcome.Networks = nil
	}
	if o.Check != nil {
		peers = append(peers, o.Check.Peers)
	}
	if o.Runs != nil {
		peers = append(peers, o.Runs.Peers)
	}
	for _, list := range peers {
		for i := range list {
			list[i].Address = own
		}
	}
}
