// Package sink is a single output that all the tasks of a job write. It is a file, an object or a stream.
//
// A sink decides where each task's bytes go. Giving them their name is left to an output.Draft, as for any output.
package sink

import (
	"context"
	"errors"
	"io"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/parallel"
)

// Sink takes all the partitions of a job that runs within one process.
type Sink interface {
	Describe() Description
	// Open comes before each write and each proof, and after the check for space.
	Open(size int64) error
	// Write puts a partition of the expected size at options.Offset. Another attempt may write the partition again.
	Write(ctx context.Context, options disk.WriterOptions, records io.Reader, size int64) (written int64, err error)
	// Finish comes after the last write. It is the slow half of Commit.
	Finish() error
	// Commit gives the output its name.
	Commit() error
	// Discard must come in the end. It removes the output, unless that is committed or another process may resume it.
	Discard() error
}

// Description is what a job must know of its sink.
type Description struct {
	// InOrder says that the sink can only be written from start to end, and so takes a single partition.
	InOrder bool
	// ToStore says that the sink is an object, whose parts take memory.
	ToStore bool
	// SlowFinish says that Finish waits for a device, and so deserves a task of its own.
	SlowFinish bool
	// Dir is where the output takes disk space, and Path is where it can be read back before the commit. Either is
	// empty if there is no such place.
	Dir, Path string
	// Held is the disk space that the sink has or may take over. Replaced is the size of the earlier result.
	Held, Replaced int64
}

// BrokenError says that a sink is of no more use, so that another attempt at the write cannot help.
type BrokenError struct{ Err error }

func (e *BrokenError) Error() string { return e.Err.Error() }
func (e *BrokenError) Unwrap() error { return e.Err }

// Copy writes records to an output through a writer of its own.
func Copy(ctx context.Context, to disk.Output, options disk.WriterOptions, records io.Reader) (int64, error) {
	w, err := to.NewWriter(ctx, options)
	if err != nil {
		return 0, err
	}
	written, err := w.ReadFrom(records)
	if err == nil {
		err = w.Flush()
	}
	return written, errors.Join(err, w.Close())
}

// streamBuffer is how much is handed to a pipe at a time, unless a record is larger.
const streamBuffer = 1 << 20

// Stream is a sink that is a pipe or a device.
type Stream struct {
	Out io.Writer
	// Failure is the error of Out. The job's own error has only its text.
	Failure error
	sent    int64
}

func (*Stream) Describe() Description { return Description{InOrder: true} }
func (*Stream) Open(int64) error      { return nil }
func (*Stream) Finish() error         { return nil }
func (*Stream) Commit() error         { return nil }
func (*Stream) Discard() error        { return nil }

func (s *Stream) Write(ctx context.Context, options disk.WriterOptions, records io.Reader, _ int64) (int64, error) {
	// The buffer is on the heap, since a write that never returns keeps it.
	buffer := make([]byte, max(streamBuffer, options.Unit))
	for at := int64(0); ; {
		n, err := records.Read(buffer)
		if err == io.EOF {
			return at, nil
		} else if err != nil {
			return at, err
		}
		if err := context.Cause(ctx); err != nil { // another incarnation of the worker may be writing by now
			return at, err
		}
		// The sort is stable, so a later attempt starts with the very bytes that an earlier one has sent.
		if fresh := buffer[min(s.sent-at, int64(n)):n]; len(fresh) > 0 {
			err := options.Meter.WriteWait.Time(1, func() error {
				_, err := parallel.UnlessCancelled(ctx, func() (int, error) { return s.Out.Write(fresh) })
				return err
			})
			if err != nil {
				if ctx.Err() == nil {
					s.Failure = err
				}
				return at, &BrokenError{err}
			}
			s.sent += int64(len(fresh))
		}
		at += int64(n)
		options.Meter.Done.Add(int64(n))
	}
}
