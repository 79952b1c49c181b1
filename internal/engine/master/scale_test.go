package master

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/sampler"
)

const (
	gigabyte = 1_000_000_000
	// pretendRate is the bytes a second at which a pretend worker sorts, and then merges.
	pretendRate = gigabyte / 2
)

// pretendJob is a sort on the real master, with workers that answer its messages but have no records.
// They send no heartbeats, whose cost goes with the job's duration rather than with its size.
type pretendJob struct {
	*harness
	shape struct {
		Records           int64
		Samples, Thinning int
		Runs, Partitions  int
		Window            int
	}
	now     time.Duration
	due     map[time.Duration][]pretendTask // by tick
	traffic int64
}

type pretendTask struct {
	line int
	*protocol.Start
}

func runPretendJob(tb testing.TB, workers int, each mem.Budget, bytesEach int64) *pretendJob {
	j := startPretendJob(tb, Config{Workers: workers}, each, bytesEach)
	j.runUntil(func() bool { return j.over })
	_, err := j.conclude()
	must(tb, err)
	return j
}

func pretendHello(line int) protocol.Report {
	return protocol.Report{Hello: &protocol.Hello{Dir: fmt.Appendf(nil, "/data/out%05d", line)}}
}

func startPretendJob(tb testing.TB, config Config, each mem.Budget, bytesEach int64) *pretendJob {
	config.Planner = newSort(false)
	j := &pretendJob{harness: newHarness(tb, config), due: map[time.Duration][]pretendTask{}}
	for line := range config.Workers {
		r := &protocol.Ready{Address: fmt.Sprintf("[::1]:%d", 10_000+line), Budget: each}
		for i := range 100 {
			r.Files = append(r.Files, input.File{Path: fmt.Sprintf("/data/in/part-%06d", i), Size: bytesEach / 100})
		}
		j.say(line, pretendHello(line))
		j.say(line, protocol.Report{Ready: r})
	}
	must(tb, j.err)
	must(tb, json.Unmarshal(j.plan.Body, &j.shape))
	return j
}

func (j *pretendJob) runUntil(done func() bool) {
	for ; !done(); j.now += tickInterval {
		j.deliver(j.answer)
		for _, task := range j.due[j.now] {
			j.finishTask(task)
		}
		if len(j.due[j.now]) > 0 {
			must(j.tb, j.Journal.Sync())
		}
		delete(j.due, j.now)
		j.pass(tickInterval)
	}
}

func (j *pretendJob) say(line int, r protocol.Report) {
	f := mustEncode(j.tb, r)
	j.traffic += int64(len(f))
	j.hear(line, f)
}

// stageStart returns the length and the form of the frame that announces the current stage.
func (j *pretendJob) stageStart() []byte { return j.stageNews[:min(5, len(j.stageNews))] }

func (j *pretendJob) answer(line int, f protocol.Frame) {
	j.traffic += int64(len(f))
	if bytes.Equal(f[:5], j.stageStart()) || bytes.HasPrefix(f[4:], []byte(`{"Runs"`)) {
		return // decoding it is the work of hundreds of hosts, and none of the master's
	}
	o, err := protocol.Decode[protocol.Order](bytes.NewReader(f))
	must(j.tb, err)
	switch {
	case o.Check != nil:
		j.say(line, protocol.Report{Checked: &protocol.Checked{Round: o.Check.Round}})
	case o.Inspect != nil:
		j.say(line, protocol.Report{Inspected: &protocol.Inspected{Version: o.Inspect.Version}})
	case o.Grant != nil:
		commit := &protocol.Committed{Attempt: o.Grant.Attempt}
		if file := j.grants.Of(j.ledger.Running(o.Grant.Attempt)).File(); file != nil {
			commit.Stamp = *file
		}
		j.say(line, protocol.Report{Committed: commit})
	case o.Start != nil:
		seconds := float64(j.plan.Stages[j.stage].Tasks[o.Start.Index].Bytes) * float64(o.Start.Slots) / pretendRate
		end := j.now + time.Duration(seconds*(0.9+0.2*rand.Float64())*float64(time.Second)).Truncate(tickInterval)
		j.due[end] = append(j.due[end], pretendTask{line, o.Start})
	}
}

func (j *pretendJob) finishTask(task pretendTask) {
	var in struct{ Count, Position int64 }
	must(j.tb, json.Unmarshal(task.Payload, &in))
	outcome := job.Outcome{Records: in.Count}
	switch j.plan.Stages[j.stage].Phase {
	case resultfile.Sample:
		samples := sampler.Points{KeySize: record.Gensort.KeySize}
		key := make([]byte, samples.KeySize)
		draw := sampler.Options{Records: j.shape.Records, Samples: j.shape.Samples / j.shape.Thinning}
		first := sampler.Position(in.Position)
		for position := range sampler.Positions(draw, first, first+sampler.Position(in.Count)) {
			binary.BigEndian.PutUint64(key, rand.Uint64())
			samples.Add(key, position)
		}
		outcome.Data = samples.Packed
	case resultfile.Merge:
		outcome.Records = (j.shape.Records + int64(task.Index)) / int64(j.shape.Partitions)
	}
	outcome.Bytes = outcome.Records * int64(record.Gensort.Size)
	done := &protocol.Done{Attempt: task.Attempt, Outcome: outcome}
	if j.Journal != nil {
		fillAsAWorkerDoes(done, j.plan.Stages[j.stage].Keep, task.Index)
	}
	j.say(task.line, protocol.Report{Done: done})
}

// workerMemory returns what the plan asks of a worker: its chunks with their entries, two windows, or
// two blocks of every run for each of its merges, beside what it keeps for the program and the network.
func (j *pretendJob) workerMemory() int64 {
	const entrySize = 16
	w, size, most := j.members[0], int64(record.Gensort.Size), int64(0)
	for i, stage := range j.plan.Stages {
		var perTask int64
		switch stage.Phase {
		case resultfile.Sort:
			perTask = stage.Tasks[0].Bytes / size * (size + entrySize)
		case resultfile.Merge:
			perTask = runstore.MergeMemory(j.shape.Runs, runstore.FormatFor(int(size)))
			if j.shape.Window > 0 {
				perTask = 2 * stage.Tasks[0].Bytes * int64(j.shape.Window) / int64(w.slots[i])
			}
		}
		most = max(most, perTask*int64(w.slots[i]))
	}
	return most + w.Budget.Memory - w.Budget.Work()
}

// BenchmarkMasterAtScale sorts a pretend 100 TB on 512 workers. CPU time and peak memory are the whole
// process's, so they include the pretend workers; run it on its own.
func BenchmarkMasterAtScale(b *testing.B) {
	const workers = 512
	each := mem.Budget{Memory: 64 * gigabyte, Threads: 64, Networked: true}
	before := meter.Process()
	var j *pretendJob
	for b.Loop() {
		j = runPretendJob(b, workers, each, 100_000*gigabyte/workers)
	}
	after := meter.Process()
	b.ReportMetric((after.CPUSeconds-before.CPUSeconds)/float64(b.N), "master-cpu-s")
	b.ReportMetric(float64(after.PeakRSS)/1e6, "master-peak-MB")
	b.ReportMetric(float64(j.traffic)/1e6, "master-traffic-MB")
	b.ReportMetric(float64(j.workerMemory())/gigabyte, "worker-plan-GB")
	b.ReportMetric(float64(j.shape.Runs), "runs")
	b.ReportMetric(float64(j.shape.Partitions), "partitions")
	if after.PeakRSS > 2*gigabyte || j.workerMemory() > each.Memory {
		b.Errorf("the master took %d bytes, and the plan asks %d of each worker", after.PeakRSS, j.workerMemory())
	}
}

// All that the master keeps has come or gone in a message, so this bounds its memory too.
func TestTrafficDoesNotGrowWithRunsTimesPartitions(t *testing.T) {
	each := mem.Budget{Memory: 4 * gigabyte, Threads: 8, Networked: true}
	few, many := runPretendJob(t, 8, each, 20*gigabyte), runPretendJob(t, 8, each, 100*gigabyte)
	if many.shape.Runs < 4*few.shape.Runs || many.shape.Partitions < 4*few.shape.Partitions ||
		many.workerMemory() > each.Memory {
		t.Fatalf("plans %+v and %+v, with %d bytes a worker", few.shape, many.shape, many.workerMemory())
	}
	perTask := func(j *pretendJob) float64 { return float64(j.traffic) / float64(j.shape.Runs+j.shape.Partitions) }
	if perTask(many) > 1.2*perTask(few) {
		t.Errorf("a task costs %.0f bytes in %+v, and %.0f in %+v", perTask(few), few.shape, perTask(many), many.shape)
	}
}
