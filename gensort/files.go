package gensort

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/mem"
)

const (
	// waitingMemory bounds the summaries of devices that are ahead of the others.
	waitingMemory = 8 << 20
	// summaryOverhead is about the size of a Summary, less its two records.
	summaryOverhead = 160
)

// readPattern is how one device is read.
type readPattern struct {
	// minReaders is how many reads the device has in flight, however few the cores.
	minReaders int
	// readsPerExtent is how many consecutive reads one reader makes before it hands over a summary.
	readsPerExtent int64
}

var (
	diskPattern = readPattern{minReaders: 4, readsPerExtent: 32}
	// Cold reads stay close together, which spares a disk the seeks and keeps all readers busy to the end.
	coldPattern = readPattern{minReaders: 8, readsPerExtent: 4}
	// An object store needs more of both, since each request has a long latency.
	storePattern = readPattern{minReaders: 32, readsPerExtent: 128}
)

func (v validation) patternFor(file input.File) readPattern {
	switch {
	case file.IsObject():
		return storePattern
	case v.Cold:
		return coldPattern
	}
	return diskPattern
}

// arena hands out pieces of memory that is on huge pages, which a direct read pins at less cost than small ones.
type arena struct {
	memory []byte
	used   atomic.Int64
}

func (a *arena) take(size int) []byte {
	end := int(a.used.Add(int64(size)))
	return a.memory[end-size : end]
}

// ValidateFiles summarises the records of several files as one sequence, in the order given.
// A directory stands for its regular files, recursively and in byte order of their paths, less dot files
// and Hadoop's and Spark's markers. Files on different devices are read at the same time. Memory use does not grow
// with the files' sizes.
//
// Records that are out of order are not an error: see [Summary.Sorted]. It is an error if a file does not hold whole
// records, is reached twice, changes meanwhile or is the output of an unfinished job.
func ValidateFiles(ctx context.Context, paths []string, opts ValidateOptions) (_ Summary, err error) {
	v, err := newValidation(opts)
	if err != nil {
		return Summary{}, err
	}
	list := input.List
	if opts.Unfinished {
		list = input.ListUnfinished
	}
	listing, err := list(disk.FS{}.Until(ctx), paths)
	if err != nil {
		return Summary{}, optionNames.Apply(err)
	}
	if v.Cold {
		v.pages = &arena{}
		if v.pages.memory, err = mem.Alloc(v.memory); err != nil {
			return Summary{}, err
		}
		defer func() { err = errors.Join(err, mem.Free(v.pages.memory)) }()
	}
	summary, err := v.files(ctx, listing.Files)
	return summary, optionNames.Apply(err)
}

// A stretch is files that follow each other in the sequence and lie on one device.
type stretch []input.File

// deviceQueue is a device's stretches in order, and the summaries of those that have been read.
type deviceQueue struct {
	stretches []stretch
	done      chan stretchSummary
}

// stretchSummary is the summary of a stretch, and the path of its last file.
type stretchSummary struct {
	Summary
	path string
}

// queueByDevice returns a queue for each device, and the queue of each stretch in the sequence's order.
// If there are more devices than most, they share queues. With apart, each file is a stretch of its own.
func queueByDevice(files []input.File, most int, apart bool) (queues, turns []*deviceQueue) {
	indexOf := map[disk.Device]int{}
	for _, file := range files {
		if file.Size == 0 {
			continue
		}
		if _, known := indexOf[file.Device]; !known {
			indexOf[file.Device] = len(indexOf) % most
		}
		if indexOf[file.Device] == len(queues) {
			queues = append(queues, &deviceQueue{})
		}
		queue := queues[indexOf[file.Device]]
		if apart || len(turns) == 0 || turns[len(turns)-1] != queue {
			turns = append(turns, queue)
			queue.stretches = append(queue.stretches, nil)
		}
		last := &queue.stretches[len(queue.stretches)-1]
		*last = append(*last, file)
	}
	return queues, turns
}

// files reads every device at its own pace, and joins the summaries of the stretches in the sequence's order.
func (v validation) files(ctx context.Context, files []input.File) (Summary, error) {
	// A wrong size shows without a read. The other checks wait until the file is read.
	broken := slices.IndexFunc(files, func(f input.File) bool { return f.Size%int64(v.Size) != 0 })
	if broken >= 0 {
		return Summary{}, input.CheckRecordFiles(disk.FS{}.Until(ctx), files[broken:], v.records())
	}
	queues, turns := queueByDevice(files, v.pipelinesThatFit(1), v.EachFile != nil)
	threads := usableThreads(v.Threads)
	checking := make(chan struct{}, threads)
	group, ctx := errgroup.WithContext(ctx)
	for _, queue := range queues {
		room := waitingMemory / len(queues) / (summaryOverhead + 2*v.Size)
		queue.done = make(chan stretchSummary, min(room, len(queue.stretches)))
		// Any one device may be the last to have work, so each can keep every thread busy.
		readers := max(threads, v.patternFor(queue.stretches[0][0]).minReaders)
		readers = v.workersThatFit(readers, len(queues))
		group.Go(func() error { return v.readQueue(ctx, queue, readers, checking) })
	}
	total := Summary{Format: v.Format}
	group.Go(func() error {
		for _, queue := range turns {
			select {
			case next := <-queue.done:
				if err := total.Append(next.Summary); err != nil {
					return err
				}
				if v.EachFile != nil {
					v.EachFile(next.path, next.Summary)
				}
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return context.Cause(ctx)
	})
	if err := group.Wait(); err != nil {
		return Summary{}, err
	}
	for _, file := range files {
		if err := file.Verify(); err != nil {
			return Summary{}, err
		}
	}
	return total, nil
}

// readQueue summarises a device's stretches. The semaphore checking limits how many readers use a core at once.
func (v validation) readQueue(ctx context.Context, queue *deviceQueue, readers int, checking chan struct{}) error {
	stretches := queue.stretches
	var offset int64
	current := Summary{Format: v.Format}
	return pipeline[extent]{
		start: func(e *extent) (bool, error) {
			if len(stretches) == 0 {
				return false, nil
			}
			v.reset(e)
			e.file = stretches[0][0]
			e.offset = offset
			e.size = min(e.file.Size-offset, v.patternFor(e.file).readsPerExtent*int64(v.bufferSize))
			offset += e.size
			if offset == e.file.Size {
				stretches[0] = stretches[0][1:]
				offset = 0
			}
			e.endsStretch = len(stretches[0]) == 0
			if e.endsStretch {
				stretches = stretches[1:]
			}
			return true, nil
		},
		work: func(e *extent) error { return v.readExtent(ctx, e, checking) },
		finish: func(e *extent) error {
			v.Progress(e.size)
			if err := current.Append(e.summary); err != nil || !e.endsStretch {
				return err
			}
			select {
			case queue.done <- stretchSummary{current, e.file.Path}:
				current = Summary{Format: v.Format}
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		},
	}.run(ctx, readers)
}

func (v validation) readExtent(ctx context.Context, e *extent, checking chan struct{}) error {
	inOrder := input.Access{Start: e.offset, End: e.offset + e.size}
	err := e.file.Use(disk.FS{Cold: v.Cold}.Until(ctx), inOrder, func(f input.Reader) error {
		for at, end := e.offset, e.offset+e.size; at < end; at += int64(v.bufferSize) {
			block, err := v.readBlock(f, e.buffer, at, int(min(int64(v.bufferSize), end-at)))
			if err != nil {
				return err
			}
			if at == 0 {
				head := block[:min(len(block), input.HeadSize)]
				if err := v.records().Check(e.file.Path, e.file.Size, head); err != nil {
					return err
				}
			}
			checking <- struct{}{}
			err = e.summary.Add(block)
			<-checking
			if err != nil {
				return err
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return e.file.Verify()
}

// readBlock reads a range into buffer, and returns the part of the buffer that holds it.
func (v validation) readBlock(r input.Reader, buffer []byte, offset int64, length int) ([]byte, error) {
	if file, isFile := r.(*disk.File); isFile && v.Cold {
		return buffer[offset%disk.Align:][:length], file.ReadWithin(buffer, offset, length)
	}
	return buffer[:length], r.ReadAt(buffer[:length], offset)
}
