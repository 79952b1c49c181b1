package gensort

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dsort/dsort/internal/storage"
)

const (
	// readSize stays in the second-level cache between the kernel's copy and the checks.
	readSize = 256 << 10
	// readsPerExtent make a thread's reads sequential, and handing over its result rare.
	readsPerExtent = 32
	// validateMemory bounds the buffers of all threads together.
	validateMemory = 48 << 20
)

// ValidateOptions says how to validate records.
type ValidateOptions struct {
	Format  Format
	Threads int // at most this many check records; 0 means every usable core

	// Progress, if set, is told of each further amount checked, by one goroutine at a time.
	Progress func(bytes int64)
}

// extent is a stretch of records, and what is known of them.
type extent struct {
	file         storage.Input
	offset, size int64
	buffer       []byte
	summary      Summary
}

// validation holds what files and streams share.
type validation struct {
	ValidateOptions
	order
	bufferSize int
}

func newValidation(opts ValidateOptions) (validation, error) {
	order, err := opts.Format.order()
	if err != nil {
		return validation{}, err
	}
	return validation{opts, order, max(1, readSize/order.Size) * order.Size}, nil
}

func (v validation) run(ctx context.Context, start func(*extent) (bool, error), work func(*extent) error) (Summary, error) {
	threads := usableThreads(v.Threads)
	for blocksInFlight(threads)*(v.bufferSize+2*v.Size) > validateMemory {
		threads--
	}
	total := Summary{Format: v.Format}
	err := pipeline[extent]{
		start: func(e *extent) (bool, error) {
			if e.buffer == nil {
				e.buffer = make([]byte, v.bufferSize)
			}
			e.summary.reset(v.Format)
			return start(e)
		},
		work: work,
		finish: func(e *extent) error {
			if v.Progress != nil {
				v.Progress(e.size)
			}
			return total.Append(e.summary)
		},
	}.run(ctx, threads)
	if err != nil {
		return Summary{}, err
	}
	return total, nil
}

// Validate reads records from r to its end and summarises them. Disorder is no error: see
// [Summary.Sorted]. Cancelling ctx does not interrupt a Read that is blocked.
func Validate(ctx context.Context, r io.Reader, opts ValidateOptions) (Summary, error) {
	v, err := newValidation(opts)
	if err != nil {
		return Summary{}, err
	}
	var head []byte
	var total int64
	ended := false
	read := func(e *extent) (bool, error) {
		e.size = 0
		// io.ReadFull would not tell the end from a reader's own io.ErrUnexpectedEOF.
		for !ended && e.size < int64(len(e.buffer)) {
			n, err := r.Read(e.buffer[e.size:])
			e.size += int64(n)
			if ended = errors.Is(err, io.EOF); err != nil && !ended {
				return false, err
			}
		}
		if total == 0 {
			head = append(head, e.buffer[:min(e.size, storage.HeadSize)]...)
		}
		total += e.size
		if ended {
			return e.size > 0, storage.CheckRecords("the input", total, head, v.Layout)
		}
		return true, nil
	}
	return v.run(ctx, read, func(e *extent) error { return e.summary.Add(e.buffer[:e.size]) })
}

// ValidateFiles summarises the records of several files as one sequence, in the order given.
// A directory stands for its regular files, recursively and in byte order of their paths, less names
// that start with "." or "_". Disorder is no error: see [Summary.Sorted]. A file that is not whole
// records, is reached twice or changes meanwhile is one. Memory use does not grow with the files' sizes.
func ValidateFiles(ctx context.Context, paths []string, opts ValidateOptions) (Summary, error) {
	v, err := newValidation(opts)
	if err != nil {
		return Summary{}, err
	}
	listing, err := storage.ListInputs(paths)
	if err != nil {
		return Summary{}, err
	}
	if err := storage.CheckRecordFiles(listing.Files, v.Layout); err != nil {
		return Summary{}, err
	}
	files, offset := listing.Files, int64(0)
	next := func(e *extent) (bool, error) {
		for len(files) > 0 && offset == files[0].Size {
			files, offset = files[1:], 0
		}
		if len(files) == 0 {
			return false, nil
		}
		e.file, e.offset, e.size = files[0], offset, min(files[0].Size-offset, readsPerExtent*int64(v.bufferSize))
		offset += e.size
		return true, nil
	}
	summary, err := v.run(ctx, next, (*extent).readFile)
	if err != nil {
		return Summary{}, err
	}
	for _, file := range listing.Files {
		if err := checkUnchanged(file); err != nil {
			return Summary{}, err
		}
	}
	return summary, nil
}

func (e *extent) readFile() (err error) {
	f, err := os.Open(e.file.Path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	for done := int64(0); done < e.size; {
		block := e.buffer[:min(int64(len(e.buffer)), e.size-done)]
		if _, err := f.ReadAt(block, e.offset+done); errors.Is(err, io.EOF) {
			return changed(e.file)
		} else if err != nil {
			return err
		}
		if err := e.summary.Add(block); err != nil {
			return err
		}
		done += int64(len(block))
	}
	return checkUnchanged(e.file)
}

func checkUnchanged(file storage.Input) error {
	info, err := os.Stat(file.Path)
	if err != nil {
		return err
	}
	if info.Size() != file.Size || info.ModTime().UnixNano() != file.ModTime {
		return changed(file)
	}
	return nil
}

func changed(file storage.Input) error {
	return fmt.Errorf("%s changed while it was being read; validate it again when nothing writes to it", file.Path)
}
