package master

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// fillAsAWorkerDoes gives a report the numbers that take room in a journal.
func fillAsAWorkerDoes(d *protocol.Done, keep sched.Keep, index int) {
	size, seconds := d.Outcome.Bytes, func() float64 { return 30 * rand.Float64() }
	d.Work = resultfile.Work{
		Bytes: size, ReadBytes: size, WriteBytes: size, CPUSeconds: seconds(), TaskSeconds: seconds(),
		ReadWait: seconds(), WriteWait: seconds(), NetworkWait: seconds(),
	}
	if keep == sched.OnDisk {
		d.NetworkBytes, d.SinceFirstFetch, d.SinceFetch, d.SinceSync = size, seconds(), seconds(), seconds()
		d.File = &output.Stamp{
			Index: index, Dir: index % 8, Size: size, ModTime: rand.Int64(), Inode: rand.Uint64N(1 << 32), Mode: 0o644,
		}
	}
}

func openJournal(tb testing.TB, dir string) *journal.Journal {
	j, err := journal.Open(tb.Context(), journal.Options{Dir: dir, Timeout: time.Minute, StallTimeout: time.Minute})
	must(tb, err)
	return j
}

// running returns the attempts under way that the first master has started.
func (d *harness) running() (attempts []*ledger.Attempt) {
	tasks := 0
	for _, stage := range d.plan.Stages {
		tasks += len(stage.Tasks)
	}
	for id := range sched.AttemptID(tasks + 1) {
		if a := d.ledger.Running(id); a != nil {
			attempts = append(attempts, a)
		}
	}
	return attempts
}

// returns is what each worker says to the next master: it has its files, its runs, and its merges under way.
func (j *pretendJob) returns() (readies []protocol.Frame) {
	holdings := make([]protocol.Holding, len(j.members))
	held := j.running()
	for index := range j.plan.Stages[1].Tasks {
		held = append(held, j.ledger.Winner(sched.TaskID{Stage: 1, Index: index}))
	}
	for _, a := range held {
		attempt := protocol.Held{Attempt: a.ID, Task: a.Task}
		if a.Outcome.Records > 0 {
			attempt.Done = &protocol.Done{Attempt: a.ID, Outcome: a.Outcome}
		}
		if g := j.grants.Of(a); g != nil {
			attempt.Done.File = g.File()
		}
		holdings[a.Worker].Attempts = append(holdings[a.Worker].Attempts, attempt)
	}
	for i, w := range j.members {
		r := *w.session.ready
		r.Holding, r.Existing = &holdings[i], slices.Collect(maps.Values(w.committed))
		r.Holding.Self, r.Holding.Stage = w.ID, j.stage
		readies = append(readies, mustEncode(j.tb, protocol.Report{Ready: &r}))
	}
	return readies
}

// endedJob is a pretend job whose master has ended with nine tenths of the partitions committed.
type endedJob struct {
	dir     string
	readies []protocol.Frame
	// running is how many attempts there were, and committed how many bytes.
	running   int
	committed int64
}

func endPretendJob(tb testing.TB, workers int, each mem.Budget, bytesEach int64) endedJob {
	dir := tb.TempDir()
	j := startPretendJob(tb, Config{Workers: workers, Journal: openJournal(tb, dir)}, each, bytesEach)
	j.runUntil(func() bool { return j.grants.Outputs() > j.shape.Partitions*9/10 })
	must(tb, j.Journal.Close())
	return endedJob{dir, j.returns(), len(j.running()), j.scheduler.Progress(j.stage)}
}

// resume returns once the next master has taken up all the workers' work.
func (e endedJob) resume(tb testing.TB) *harness {
	h := newHarness(tb, Config{Planner: newSort(false), Workers: len(e.readies), Journal: openJournal(tb, e.dir)})
	// As in the real master, each connection has a goroutine that decodes its messages.
	for line, ready := range e.readies {
		h.hear(line, mustEncode(tb, pretendHello(line)))
		heard := event{session: h.lines[line]}
		go func() {
			heard.report, heard.err = protocol.Decode[protocol.Report](bytes.NewReader(ready))
			h.events <- heard
		}()
	}
	for range e.readies {
		h.handle(<-h.events)
		h.carryOut(tb.Context())
	}
	must(tb, errors.Join(h.err, h.Journal.Close()))
	if h.isResuming() || h.ledger.Trial.Retries > 0 || len(h.running()) != e.running ||
		h.scheduler.Progress(h.stage) != e.committed {
		tb.Errorf("the master has %d attempts and %d bytes, after %d retries; the last had %d and %d",
			len(h.running()), h.scheduler.Progress(h.stage), h.ledger.Trial.Retries, e.running, e.committed)
	}
	return h
}

func TestNextMasterSendsNoTaskAndNoSplittersAgain(t *testing.T) {
	h := endPretendJob(t, 8, mem.Budget{Memory: 4 * gigabyte, Threads: 8, Networked: true}, 20*gigabyte).resume(t)
	for _, o := range h.orders(0) {
		if o.Start != nil || o.Stage != nil || o.Plan != nil || o.Cancel != 0 {
			t.Errorf("a worker is sent %s", mustEncode(t, o)[4:])
		}
	}
}

// BenchmarkResumeAtScale times a master that follows another late in a pretend 100 TB on 512 workers: from opening
// the journal until it has heard every worker.
func BenchmarkResumeAtScale(b *testing.B) {
	const workers = 512
	each := mem.Budget{Memory: 64 * gigabyte, Threads: 64, Networked: true}
	ended := endPretendJob(b, workers, each, 100_000*gigabyte/workers)
	info, err := os.Stat(filepath.Join(ended.dir, "journal.1"))
	must(b, err)
	runtime.GC()
	for b.Loop() {
		ended.resume(b)
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "resume-s")
	b.ReportMetric(float64(info.Size())/1e6, "journal-MB")
}
