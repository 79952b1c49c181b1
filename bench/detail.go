package bench

import (
	"time"

	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Detail is what a trial ran with, where its time went, and what held it back.
type Detail struct {
	Workers, Threads, RecordSize int
	Memory                       int64
	Data, Transport, Compress    string

	Phases []Phase
	// Limits has those of each worker, if they were probed.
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
	// Bound is the least time that the hardware allows, and Share that over the trial's. Both need the probe.
	Bound time.Duration
	Share float64
	// InMemory says that memory stood in for the disks, as in a warm trial. Bound and Share then say nothing of them.
	InMemory bool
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
	s, found := t.Setup(), analysis.Judge(t)
	d := Detail{
		Workers: s.Workers, Threads: s.Threads, RecordSize: s.RecordSize, Memory: s.Memory,
		Data: s.Data, Transport: s.Transport, Compress: s.Compress, Limits: limitsOf(t.Workers),
		Verdict: Verdict{
			Bound: duration(found.Bound), Cause: string(found.Cause), Workers: found.Workers, Device: found.Device,
			Reason: found.Reason, Advice: found.Advice, InMemory: found.InMemory,
		},
	}
	if found.Bound > 0 {
		d.Verdict.Share = found.Bound / t.Seconds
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
		all = append(all, Limits{w.Name, w.Host.Name, l.DiskRead, l.DiskWrite, l.DiskMixed, l.CacheCopy, l.Memory,
			l.QUIC, l.TLS, l.TCP})
	}
	return all
}
