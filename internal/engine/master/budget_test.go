package master

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// offer is what a worker says of its memory. Without a directory, the worker is one for shared storage.
type offer struct {
	host, dir string
	memory    int64
	isDefault bool
}

// arrive connects a worker on the next line.
func (d *harness) arrive(o offer) {
	line := len(d.lines)
	d.hear(line, mustEncode(d.tb, protocol.Report{Hello: &protocol.Hello{Dir: []byte(o.dir)}}))
	d.hear(line, mustEncode(d.tb, protocol.Report{Ready: &protocol.Ready{
		Incarnation: task.IncarnationID(line), Address: fmt.Sprintf("[::1]:%d", 10_000+line),
		Host:   resultfile.Host{Name: o.host},
		Budget: mem.Budget{Memory: o.memory, Threads: 1}, DefaultMemory: o.isDefault,
	}}))
}

// startWith begins a job on these workers.
func startWith(t *testing.T, config Config, offers ...offer) *harness {
	config.Planner = newSort(false)
	config.Workers = len(offers)
	h := newHarness(t, config)
	for _, o := range offers {
		h.arrive(o)
	}
	for line := range offers {
		h.hear(line, mustEncode(t, protocol.Report{Checked: &protocol.Checked{Round: 1}}))
	}
	return h
}

// expectMemory checks the plans that have been sent since the last call, in the order of their lines.
func (d *harness) expectMemory(want ...int64) {
	d.tb.Helper()
	must(d.tb, d.err)
	var got []int64
	d.deliver(func(_ int, f protocol.Frame) {
		o, err := protocol.Decode[protocol.Order](bytes.NewReader(f))
		must(d.tb, err)
		if o.Plan != nil {
			got = append(got, o.Plan.Memory)
		}
	})
	if !slices.Equal(got, want) {
		d.tb.Errorf("the workers get %d bytes, not %d", got, want)
	}
}

func TestWorkersOnOneHostDivideItsDefaultMemory(t *testing.T) {
	h := startWith(t, Config{},
		offer{"a", "/0", 6e9, true}, offer{"a", "/1", 6e9, true}, offer{"a", "/2", 6e9, true},
		offer{"a", "/3", 5e9, false},
		offer{"b", "/4", 6e9, true},
		offer{"small", "/5", 100e6, true}, offer{"small", "/6", 100e6, true})
	h.expectMemory(2e9, 2e9, 2e9, 5e9, 6e9, mem.MinBudget, mem.MinBudget)
}

func TestWorkersThatRejoinGetTheirShareOfMemoryAgain(t *testing.T) {
	h := startWith(t, Config{},
		offer{"a", "/0", 6e9, true}, offer{"a", "/1", 6e9, true}, offer{"a", "/2", mem.MinBudget, false})
	h.expectMemory(3e9, 3e9, mem.MinBudget)
	for line := range 3 {
		h.hear(line, nil)
	}
	h.arrive(offer{"a", "/0", 6e9, true})
	h.arrive(offer{"a", "/1", 7e9, false})
	h.arrive(offer{"a", "/2", 6e9, true})
	h.expectMemory(3e9, 7e9, 2e9)
}

func sharedConfig(t *testing.T) Config {
	input := filepath.Join(t.TempDir(), "input")
	must(t, os.WriteFile(input, make([]byte, 1000), 0o600))
	return Config{Inputs: []string{input}, Output: t.TempDir()}
}

func TestWorkersThatJoinLateNeverFillTheirHost(t *testing.T) {
	worker := offer{host: "a", memory: 8e9, isDefault: true}
	h := startWith(t, sharedConfig(t), worker)
	for range 4 {
		h.arrive(worker)
	}
	h.expectMemory(8e9, 4e9, 2e9, 1e9, 500e6)
}

func TestWorkersThatReplaceLostOnesGetTheSameMemory(t *testing.T) {
	worker := offer{host: "a", memory: 8e9, isDefault: true}
	h := startWith(t, sharedConfig(t), slices.Repeat([]offer{worker}, 4)...)
	h.expectMemory(2e9, 2e9, 2e9, 2e9)
	for line := range 4 {
		h.hear(line, nil)
	}
	for range 4 {
		h.arrive(worker)
	}
	h.expectMemory(2e9, 2e9, 2e9, 2e9)
}
