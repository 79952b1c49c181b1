package gensort

import (
	"context"
	"errors"
	"io"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/optionname"
)

const (
	// readSize stays in the second-level cache between the kernel's copy and the checks.
	readSize = 256 << 10
	// bufferMemory bounds the buffers of all threads together.
	bufferMemory = 40 << 20
	// Cold reads have no read-ahead, so they and their memory are coldFactor times as large.
	coldFactor = 4
)

// ValidateOptions says how to validate records.
type ValidateOptions struct {
	Format  Format
	Threads int // at most this many check records; 0 means every usable core

	// Raw takes the data as records even if it looks like text of another width or like a known format, such as CSV or
	// gzip. Such data is otherwise refused, since it is scrambled if it has been sorted as records.
	Raw bool
	// Unfinished lets ValidateFiles read partitions, named one by one, of a job that has not finished.
	Unfinished bool
	// Cold makes [ValidateFiles] read the disks, and not the page cache. That takes far less CPU time for files that
	// are not in the cache.
	Cold bool

	// EachFile, if set, is given the summary of each file of [ValidateFiles] that is not empty, in the files' order.
	EachFile func(path string, summary Summary)

	// Progress, if set, is called with the size of each checked piece, by one goroutine at a time.
	Progress func(bytes int64)
}

var optionNames = optionname.Map{
	"--record-size": "RecordSize", "--raw": "Raw", "--force": "", "--memory": "", "--stall-timeout": "",
}

// extent is a range of records, and what is known of them.
type extent struct {
	file         input.File
	offset, size int64
	endsStretch  bool
	buffer       []byte
	summary      Summary
}

// validation holds the settings for validating files or a stream.
type validation struct {
	ValidateOptions
	order
	bufferSize int
	// memory bounds the buffers of all threads together.
	memory int
	// pages has the aligned buffers of cold reads.
	pages *arena
}

func newValidation(opts ValidateOptions) (validation, error) {
	order, err := opts.Format.order()
	if err != nil {
		return validation{}, err
	}
	opts.Progress = oneAtATime(opts.Progress)
	v := validation{ValidateOptions: opts, order: order, memory: bufferMemory}
	size := readSize
	if opts.Cold {
		size *= coldFactor
		v.memory *= coldFactor
	}
	v.bufferSize = max(1, size/order.Size) * order.Size
	return v, nil
}

func (v validation) records() input.Records { return input.Records{Layout: v.Layout, Raw: v.Raw} }

// pagesSize is the size of a buffer that has room for all the pages that a read touches.
func (v validation) pagesSize() int { return disk.AlignUp(v.bufferSize) + disk.Align }

// pipelinesThatFit returns how many pipelines, each with the given number of workers, fit in the memory.
func (v validation) pipelinesThatFit(workers int) int {
	return v.memory / (blocksInFlight(workers) * (v.pagesSize() + 2*v.Size))
}

// workersThatFit lowers the workers of each of several pipelines until their buffers have room.
func (v validation) workersThatFit(workers, pipelines int) int {
	for workers > 1 && v.pipelinesThatFit(workers) < pipelines {
		workers--
	}
	return workers
}

// reset readies e for further records.
func (v validation) reset(e *extent) {
	switch {
	case e.buffer != nil:
	case v.pages != nil:
		e.buffer = v.pages.take(v.pagesSize())
	default:
		e.buffer = make([]byte, v.bufferSize)
	}
	e.size = 0
	e.summary.reset(v.Format)
}

// Validate reads records from r to its end and summarises them. Records that are out of order are not an error: see
// [Summary.Sorted]. Cancelling ctx does not interrupt a Read that is blocked.
func Validate(ctx context.Context, r io.Reader, opts ValidateOptions) (Summary, error) {
	v, err := newValidation(opts)
	if err != nil {
		return Summary{}, err
	}
	var head []byte
	var size int64
	ended := false
	read := func(e *extent) (bool, error) {
		v.reset(e)
		// io.ReadFull would confuse the end of the data with a reader's own io.ErrUnexpectedEOF.
		for !ended && e.size < int64(len(e.buffer)) {
			n, err := r.Read(e.buffer[e.size:])
			e.size += int64(n)
			ended = errors.Is(err, io.EOF)
			if err != nil && !ended {
				return false, err
			}
		}
		if size == 0 {
			head = append(head, e.buffer[:min(e.size, input.HeadSize)]...)
		}
		size += e.size
		if ended {
			return e.size > 0, optionNames.Apply(v.records().Check("the input", size, head))
		}
		return true, nil
	}
	total := Summary{Format: v.Format}
	err = pipeline[extent]{
		start: read,
		work:  func(e *extent) error { return e.summary.Add(e.buffer[:e.size]) },
		finish: func(e *extent) error {
			v.Progress(e.size)
			return total.Append(e.summary)
		},
	}.run(ctx, v.workersThatFit(usableThreads(v.Threads), 1))
	if err != nil {
		return Summary{}, err
	}
	return total, nil
}
