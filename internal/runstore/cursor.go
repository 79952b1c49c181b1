package runstore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

// stream gives each slice two buffers, one being merged while the other is being filled.
func (x *Exchange) stream(ctx context.Context, req Request, list []located, merge func([]record.Run) error) error {
	format := x.Store.Format
	stride := int64(format.Stride)
	bufferSize := max(min((req.Memory-mem.MergeOutputBytes)/int64(2*max(len(list), 1)), x.Store.ReadSize())/stride, 1) * stride
	cursors := make([]cursor, len(list))
	runs := make([]record.Run, len(list))
	var total int64
	for i, slice := range list {
		c := &cursors[i]
		*c = cursor{located: slice, format: format, at: slice.Offset, asked: slice.Offset, end: slice.Offset + format.Span(slice.Bytes)}
		if memory := x.Store.Memory(slice.Blob); slice.worker == x.Self && memory != nil {
			c.blocks = memory[c.at:c.end]
		} else {
			total += min(2*bufferSize, storage.AlignUp(c.end-c.at))
		}
		runs[i] = c
	}
	arena, err := mem.Alloc(int(total))
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	var fetching sync.WaitGroup
	sources := map[sched.WorkerID]*source{}
	free := arena
	// All first buffers go before any second one, and in an order of this reducer's own.
	order := rand.Perm(len(cursors))
	for turn := range 2 {
		for _, i := range order {
			c := &cursors[i]
			if c.blocks != nil || c.asked >= c.end {
				continue
			}
			if sources[c.worker] == nil {
				sources[c.worker] = &source{ctx: ctx, exchange: x, worker: c.worker, meter: req.Meter, running: &fetching}
			}
			size := min(bufferSize, storage.AlignUp(c.end-c.asked))
			c.source, c.buffers[turn] = sources[c.worker], buffer{cursor: c, bytes: free[:size], done: make(chan error, 1)}
			free = free[size:]
			c.ask(&c.buffers[turn])
		}
	}
	err = merge(runs)
	cancel()
	fetching.Wait()
	return cmp.Or(err, mem.Free(arena))
}

// Bytes returns how much is left to read in the runs that Read gave.
func Bytes(runs []record.Run) (total int64) {
	for _, r := range runs {
		total += r.(*cursor).Bytes
	}
	return total
}

// cursor reads one slice, block by block.
type cursor struct {
	located
	format Format
	source *source

	at, asked, end int64  // offsets in the blob: of the next block, of the next request, and of the end
	blocks         []byte // what is in hand, from at on
	buffers        [2]buffer
	turn           int
}

// buffer is a place for a range of a slice to arrive in.
type buffer struct {
	cursor *cursor
	bytes  []byte
	offset int64
	length int
	done   chan error
}

func (c *cursor) ask(b *buffer) {
	if c.asked < c.end {
		b.offset, b.length = c.asked, int(min(int64(len(b.bytes)), c.end-c.asked))
		c.asked += int64(b.length)
		c.source.enqueue(b)
	}
}

// Next checks each block just before the merge uses it, which also brings it into the cache.
func (c *cursor) Next() ([]byte, error) {
	if c.Bytes == 0 {
		return nil, io.EOF
	}
	if len(c.blocks) == 0 {
		if c.turn > 0 {
			c.ask(&c.buffers[(c.turn+1)%2])
		}
		b := &c.buffers[c.turn%2]
		if err := await(b, c.source.waitTimer()); err != nil {
			return nil, err
		}
		c.blocks = b.bytes[:b.length]
		c.turn++
	}
	block, payload := c.blocks, int(min(c.Bytes, int64(c.format.Payload)))
	if !Intact(block, payload, c.Blob, c.at) {
		return nil, c.lost(fmt.Errorf("the block at offset %d from worker %d fails its checksum", c.at, c.worker))
	}
	c.blocks = block[min(c.format.Stride, len(block)):]
	c.at += int64(c.format.Stride)
	c.Bytes -= int64(payload)
	return block[:payload], nil
}

// await needs no bound of its own: a source answers every request, at once when its context has ended.
func await(b *buffer, waited *meter.Timer) error {
	select {
	case err := <-b.done:
		return err
	default:
		return waited.Time(1, func() error { return <-b.done })
	}
}
