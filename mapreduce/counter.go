package mapreduce

import (
	"bufio"

	"github.com/dsort/dsort/internal/jobs/mrjob"
)

// Counter is one attempt's part of a named total. Each task counts once, however often it runs. The totals are in
// the job's report and result file, and are given to Finish of its [Job].
//
// A job has at most 100 counters, and a name is 1 to 64 bytes of printable UTF-8; anything else fails the job.
// Like emit, counters may not be used from two goroutines at once, or after the function has returned.
type Counter struct{ count *int64 }

// Add adds n, which may be negative.
func (c Counter) Add(n int64) { *c.count += n }

// Counter returns the counter with that name. A tight loop saves a look-up by getting it beforehand.
func (in *Input) Counter(name string) Counter { return Counter{in.split.Counters.Named(name)} }

// Output is an output file, as ReduceTo of a [Job] writes it.
type Output struct {
	*bufio.Writer
	counters *mrjob.Counters
}

// Counter returns the counter with that name, which Map may add to as well.
func (out *Output) Counter(name string) Counter { return Counter{out.counters.Named(name)} }
