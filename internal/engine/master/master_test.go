package master

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// replay gives a master the reports of a job on one worker, until edit says to stop.
func replay(t *testing.T, config Config, edit func(*protocol.Report) (goOn bool)) *harness {
	reports, _ := converse(t, 1)
	config.Planner, config.Workers = newSort(true), 1
	d := newHarness(t, config)
	for line := range strings.Lines(reports) {
		var r protocol.Report
		must(t, json.Unmarshal([]byte(line[1:]), &r))
		goOn := edit(&r)
		d.hear(0, mustEncode(t, r))
		if !goOn {
			break
		}
	}
	return d
}

// orders returns what the master has sent on a line.
func (d *harness) orders(line int) (orders []protocol.Order) {
	d.deliver(func(to int, f protocol.Frame) {
		o, err := protocol.Decode[protocol.Order](bytes.NewReader(f))
		must(d.tb, err)
		if to == line {
			orders = append(orders, o)
		}
	})
	return orders
}

func TestMasterComparesRecordsInAndOut(t *testing.T) {
	d := replay(t, Config{}, func(r *protocol.Report) bool {
		if r.Done != nil && r.Done.Attempt == 2 {
			r.Done.Outcome.Records--
		}
		return true
	})
	_, err := d.conclude()
	if err == nil || !strings.Contains(err.Error(), "merge phase gave 19 records, but the input has 20") {
		t.Errorf("the job ended with %v", err)
	}
}

func TestSchedulerGetsAllOfThePlan(t *testing.T) {
	got := schedulerStages(job.Plan{Stages: []job.Stage{
		{Keep: sched.OnDisk, Tasks: []job.TaskSpec{{Pin: 1, Bytes: 2, Rank: 3}}},
	}})
	want := []sched.TaskSet{{Keep: sched.OnDisk, Pins: []sched.WorkerID{1}, Sizes: []int64{2}, Ranks: []int{3}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// A size and a time say nothing of a file's content after a reboot, or after an operator has been at the disk.
func TestPartitionOfAnEarlierIncarnationMustBeProved(t *testing.T) {
	const digest = disk.Digest(77)
	for name, c := range map[string]struct {
		sameIncarnation bool
		digest          disk.Digest
		change          func(*output.Stamp)
		proved, remove  bool
	}{
		"the same incarnation": {sameIncarnation: true, digest: digest},
		"another incarnation":  {digest: digest, proved: true},
		"no digest":            {remove: true},
		"written to":           {digest: digest, change: func(s *output.Stamp) { s.ModTime++ }, remove: true},
		"copied": {
			digest: digest, change: func(s *output.Stamp) { s.ModTime++; s.Inode++ }, proved: true,
		},
		"somebody's own": {digest: digest, change: func(s *output.Stamp) { s.Size++; s.Inode++ }},
	} {
		var greeting, again protocol.Report
		d := replay(t, Config{}, func(r *protocol.Report) bool {
			switch {
			case r.Hello != nil:
				greeting = *r
			case r.Ready != nil:
				again = *r
			case r.Done != nil && r.Done.File != nil:
				r.Done.Outcome.Digest = c.digest
			case r.Committed != nil:
				again.Ready.Existing = []output.Stamp{r.Committed.Stamp}
			}
			return r.Committed == nil
		})
		ready := *again.Ready
		if !c.sameIncarnation {
			ready.Incarnation++
		}
		if c.change != nil {
			c.change(&ready.Existing[0])
		}
		d.hear(1, mustEncode(t, greeting))
		d.hear(1, mustEncode(t, protocol.Report{Ready: &ready}))
		orders := d.orders(1)
		begin := orders[slices.IndexFunc(orders, func(o protocol.Order) bool { return o.Begin != nil })].Begin
		proof := d.proofFor(0)
		if (len(begin.Remove) > 0) != c.remove || (proof != nil) != c.proved || c.proved && proof.Digest != digest ||
			(len(d.members[0].committed) > 0) != c.sameIncarnation {
			t.Errorf("%s: %v are removed, the proof is %+v, and %v count at once",
				name, begin.Remove, proof, d.members[0].committed)
		}
	}
}

func TestWorkerPastTheLimitsIsRefused(t *testing.T) {
	fair := mem.Budget{Memory: mem.MinBudget, Threads: 1}
	for _, r := range []protocol.Ready{
		{Budget: mem.Budget{Memory: mem.MinBudget - 1, Threads: 1}},
		{Budget: mem.Budget{Memory: mem.MinBudget, Threads: protocol.MaxThreads + 1}},
		{Budget: fair, Files: []input.File{{Size: -100}}},
		{Budget: fair, Files: []input.File{{Size: protocol.MaxInputBytes}, {Size: 100}}},
	} {
		d := newHarness(t, Config{Planner: newSort(false), Workers: 1})
		d.hear(0, mustEncode(t, protocol.Report{Hello: &protocol.Hello{}}))
		d.hear(0, mustEncode(t, protocol.Report{Ready: &r}))
		if orders := d.orders(0); d.over || len(orders) != 2 || orders[1].End == nil || !orders[1].End.OnlyYou {
			t.Errorf("%+v was not turned away from a job that goes on", r)
		}
	}
}

func TestWorkersThatWouldTakeAllCoresShareThoseOfTheirHost(t *testing.T) {
	workers := []struct {
		host     string
		allCores bool
		want     int
	}{{"a", true, 22}, {"a", true, 22}, {"a", true, 22}, {"a", false, 64}, {"b", true, 64}}
	h := newHarness(t, Config{Planner: newSort(false), Workers: len(workers)})
	for line, w := range workers {
		ready := &protocol.Ready{
			Address: fmt.Sprintf("[::1]:%d", 10_000+line), Budget: mem.Budget{Memory: 8e9, Threads: 64},
			AllCores: w.allCores, Host: resultfile.Host{Name: w.host},
		}
		h.hear(line, mustEncode(t, protocol.Report{Hello: &protocol.Hello{Dir: fmt.Append(nil, "/out", line)}}))
		h.hear(line, mustEncode(t, protocol.Report{Ready: ready}))
	}
	must(t, h.err)
	got := make([]int, len(workers))
	h.deliver(func(line int, f protocol.Frame) {
		o, err := protocol.Decode[protocol.Order](bytes.NewReader(f))
		must(t, err)
		if o.Plan != nil {
			got[line] = o.Plan.Threads
		}
	})
	for line, w := range workers {
		if got[line] != w.want {
			t.Errorf("worker %d gets %d threads, not %d", line, got[line], w.want)
		}
	}
}

func TestAWorkerComesBackWithNoMoreThreadsThanItsChunksWereCutFor(t *testing.T) {
	h := newHarness(t, Config{Planner: newSort(false), Workers: 1})
	for line, threads := range []int{2, 8} {
		ready := &protocol.Ready{
			Incarnation: task.IncarnationID(line), Address: "[::1]:1",
			Budget: mem.Budget{Memory: 8e9, Threads: threads},
		}
		h.hear(line, mustEncode(t, protocol.Report{Hello: &protocol.Hello{Dir: []byte("/out")}}))
		h.hear(line, mustEncode(t, protocol.Report{Ready: ready}))
		h.hear(line, mustEncode(t, protocol.Report{Checked: &protocol.Checked{Round: 1}}))
		if line == 0 {
			h.hear(line, nil)
		}
	}
	must(t, h.err)
	if w := h.members[0]; w.account.Incarnations != 2 || w.Budget.Threads != 2 {
		t.Errorf("incarnation %d has %d threads", w.account.Incarnations, w.Budget.Threads)
	}
}
