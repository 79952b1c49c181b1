package bench

import (
	"context"
	"io"
	"time"

	"github.com/dsort/dsort/internal/measure/acceptance"
	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Result is what a benchmark measured.
type Result struct {
	// Trials has the trials that succeeded, in the order in which they ran.
	Trials []Trial
	// Details has more on each of Trials, in the same order.
	Details []Detail
	// Limits has each worker's limits, from the first trial or probe that has any.
	Limits []Limits
	// Passed says that the hardware was probed, and that no fault was found. Findings lists the faults.
	Passed   bool
	Findings []Finding
	// Kept says, for people, where Options.Keep has left the data and how to sort it again.
	Kept string

	file resultfile.File
}

// Trial is one sort, whose output was valid.
type Trial struct {
	Records, Bytes int64
	// Time leaves out generating and validating.
	Time time.Duration
	// Checksum is that of the records, as valsort prints it.
	Checksum string
}

// Finding is a fault of the cluster. Kind is as in the result file, such as "slow-disk", and Reason is for people.
type Finding struct {
	Kind           string
	Hosts          []string
	Device, Reason string
}

// result returns the benchmark's trials, with the judgement of all that it has measured.
func (b *benchmark) result(ctx context.Context) Result {
	file := resultfile.New(b.trials...)
	file.Unfinished = ctx.Err() != nil
	s := b.survey
	if s.IsAcceptance || s.After != nil || s.Absent != nil || s.Warnings != nil && file.FirstProbe() != nil {
		file.Survey = &s
	}
	file.Acceptance = acceptance.Judge(file.OfDsort(), nil)
	return resultOf(file)
}

func resultOf(file resultfile.File) Result {
	r := Result{file: file}
	if a := file.Acceptance; a != nil {
		r.Passed = a.Passed
		for _, f := range a.Findings {
			r.Findings = append(r.Findings, Finding{string(f.Kind), f.Hosts, f.Device, f.Reason})
		}
	}
	for _, t := range file.Trials {
		if r.Limits == nil {
			r.Limits = limitsOf(t.Workers)
		}
		if t.Failure() == "" && t.Settings.IsSort() {
			r.Trials = append(r.Trials, Trial{t.Records, t.Bytes, duration(t.Seconds), t.Checksum})
			r.Details = append(r.Details, detailOf(&t))
		}
	}
	return r
}

// ReadResult reads a result file, as WriteJSON or the --json flag of any release has written it.
func ReadResult(r io.Reader) (Result, error) {
	file, err := resultfile.Decode("the result", r)
	return resultOf(migrate.Upgrade(file)), err
}

// WriteTable writes the phase table and the bottleneck, for people.
func (r Result) WriteTable(w io.Writer) error { return report.Table(w, r.file) }

// WriteJSON writes the result file, which has every figure. "dsort report" and "dsort compare" read it.
func (r Result) WriteJSON(w io.Writer) error { return resultfile.Write(w, r.file) }

// Detail is what a trial ran with, where its time went, and what held it back.
type Detail struct {
	Workers, Threads, RecordSize int
	Memory                       int64
	Data, Transport, Compress    string
	// Sorter is the name of the program that sorted, which is "dsort" unless Options.Sorter gave another.
	Sorter string

	Phases []Phase
	// Limits has each worker's limits, if they were probed.
	Limits  []Limits
	Verdict Verdict
}

// Phase is one of generate, sample, sort, shuffle, merge, sync and validate. Phases may overlap.
type Phase struct {
	Name string
	// Start counts from the start of the trial's clock. CPU is summed over all workers.
	Start, Time, CPU time.Duration
	Bytes            int64
}

// Limits is what a worker was probed to do, in bytes per second, while all the others were too. Zero is unknown.
type Limits struct {
	Worker, Host                   string
	DiskRead, DiskWrite, DiskMixed float64
	CacheCopy, MemoryCopy          float64
	QUIC, TLS, TCP                 float64
}

// Verdict says how close a trial came to its hardware's limit, and what held it back.
type Verdict struct {
	// Bound is the least time that the hardware allows, and Share is Bound divided by the trial's time. Both need
	// the probe.
	Bound time.Duration
	Share float64
	// InMemory says that memory stood in for the disks, as in a warm trial. Bound and Share then say nothing of them.
	InMemory bool
	// LimitUnknown says that the probe fell short of the limit that sets Bound. The true share may be lower than Share.
	LimitUnknown bool
	// Cause is as in the result file, such as "disk" or "link". Workers, which are indexes, and Device name the
	// culprit if there is one.
	Cause   string
	Workers []int
	Device  string
	// Reason and Advice are for people. Advice is empty if nothing would help much.
	Reason, Advice string
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func detailOf(t *resultfile.Trial) Detail {
	s, found := t.Setup(), t.Judged()
	d := Detail{
		Workers: s.Workers, Threads: s.Threads, RecordSize: s.RecordSize, Memory: s.Memory,
		Data: s.Data, Transport: s.Transport, Compress: s.Compress, Sorter: s.SorterName(), Limits: limitsOf(t.Workers),
		Verdict: Verdict{
			Bound: duration(t.BoundSeconds), Cause: string(found.Cause), Workers: found.Workers, Device: found.Device,
			Reason: found.Reason, Advice: found.Advice, InMemory: found.InMemory, LimitUnknown: found.LimitUnknown,
		},
	}
	if t.BoundSeconds > 0 {
		d.Verdict.Share = t.BoundSeconds / t.Seconds
	}
	for _, p := range t.Phases {
		d.Phases = append(d.Phases,
			Phase{string(p.Name), duration(p.Start), duration(p.Seconds), duration(p.CPUSeconds), p.Bytes})
	}
	return d
}

func limitsOf(workers []resultfile.Worker) (all []Limits) {
	for _, w := range workers {
		l := w.Limits
		if l == nil {
			return nil
		}
		all = append(all, Limits{w.Name, w.Host.Label(), l.DiskRead, l.DiskWrite, l.DiskMixed, l.CacheCopy, l.Memory,
			l.QUIC, l.TLS, l.TCP})
	}
	return all
}
