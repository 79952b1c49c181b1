package sortjob

import (
	"context"
	"io"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

// sink is an output that takes all the partitions of a job within one process.
type sink interface {
	// inOrder reports whether the sink can only be written from start to end.
	inOrder() bool
	// dir returns where the output takes disk space, if anywhere.
	dir() string
	// path returns where the output can be read back before the commit, if anywhere.
	path() string
	// space returns the disk space that it has or may take over, and the size of the earlier result that it replaces.
	space() (free, replaced int64)
	// open comes before each write and each proof, and after the check for space.
	open(size int64) error
	// write puts a partition at options.Offset. Another attempt may write it again.
	write(ctx context.Context, options disk.WriterOptions, records io.Reader, size int64) error
	sync() error
	// commit is the job's last step.
	commit(trial *resultfile.Trial) error
}

// streamBuffer is how much is handed to a pipe at a time, unless a record is larger.
const streamBuffer = 1 << 20

// streamSink is a pipe or a device. It takes a single partition.
type streamSink struct {
	out  io.Writer
	sent int64
	// failure is the error of out, which reaches the master only as text.
	failure error
}

func (*streamSink) inOrder() bool                  { return true }
func (*streamSink) dir() string                    { return "" }
func (*streamSink) path() string                   { return "" }
func (*streamSink) space() (_, _ int64)            { return 0, 0 }
func (*streamSink) open(int64) error               { return nil }
func (*streamSink) sync() error                    { return nil }
func (*streamSink) commit(*resultfile.Trial) error { return nil }

func (s *streamSink) write(ctx context.Context, options disk.WriterOptions, records io.Reader, size int64) error {
	// The buffer is on the heap, since a write that never returns keeps it.
	buffer := make([]byte, max(streamBuffer, options.Unit))
	for at := int64(0); ; {
		n, err := records.Read(buffer)
		if err == io.EOF {
			return checkSize(at, size)
		} else if err != nil {
			return err
		}
		if err := context.Cause(ctx); err != nil { // another life may be writing by now
			return err
		}
		// The sort is stable, so a later attempt starts with the very bytes that were sent.
		if fresh := buffer[min(s.sent-at, int64(n)):n]; len(fresh) > 0 {
			err := options.Meter.WriteWait.Time(1, func() error {
				_, err := parallel.UnlessCancelled(ctx, func() (int, error) { return s.out.Write(fresh) })
				return err
			})
			if err != nil {
				if ctx.Err() == nil {
					s.failure = err
				}
				return fatal(err)
			}
			s.sent += int64(len(fresh))
		}
		at += int64(n)
		options.Meter.Done.Add(int64(n))
	}
}
