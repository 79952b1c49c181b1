package exchange

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/measure/meter"
)

// maxStreamRead is the most of a slice that a merge reads at a time. A larger read would leave the CPU's cache before
// the merge used it.
const maxStreamRead = 5 << 18

// stream calls merge with a cursor for each slice.
func (x *Exchange) stream(ctx context.Context, req Request, list []slice, merge func([]record.Run) error) error {
	runs := make([]record.Run, len(list))
	var unread []*cursor
	var kept []int
	for i, s := range list {
		if s.kept != nil {
			kept = append(kept, i)
			continue
		}
		c := &cursor{slice: s, exchange: x}
		runs[i] = c
		if s.isUnread() {
			unread = append(unread, c)
		}
	}
	var size int
	if len(kept) > 0 {
		size = list[kept[0]].kept.BufferSize(len(kept))
	}
	buffers, err := x.store.Buffers().Get(len(kept) * size)
	if err != nil {
		return err
	}
	for n, i := range kept {
		s := list[i]
		blame := func(err error) error { return x.lost(s.source, err) }
		runs[i] = s.kept.Cursor(s.start, s.end, buffers[n*size:][:size], blame)
	}
	err = x.whileReading(ctx, req, unread, func() error { return merge(runs) })
	return errors.Join(err, x.store.Buffers().Put(buffers))
}

// whileReading gives each cursor two buffers: the merge takes from one while the other is being filled.
func (x *Exchange) whileReading(ctx context.Context, req Request, unread []*cursor, merge func() error) error {
	if len(unread) == 0 {
		return merge()
	}
	stride := x.store.Format.Stride()
	each := min((req.Memory-runstore.MergeOutputBytes)/int64(2*len(unread)), maxStreamRead)
	step := max((each-2*disk.Align)/stride, 1) * stride
	bufferSize := func(c *cursor) int64 { return disk.AlignUp(min(step, c.end-c.start)) + disk.Align }
	var total int64
	for _, c := range unread {
		total += 2 * bufferSize(c)
	}
	arena, err := x.store.Buffers().Get(int(total))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var fetching sync.WaitGroup
	f := x.newFetcher(ctx, 1, &fetching)
	free := arena
	// Every cursor's first buffer is requested before any second one. The order is random, so that the merges do not
	// all read the same run at once.
	rand.Shuffle(len(unread), func(i, j int) { unread[i], unread[j] = unread[j], unread[i] })
	for turn := range 2 {
		for _, c := range unread {
			if turn == 0 {
				c.ahead = &readAhead{fetcher: f, meter: req.Meter, step: step, asked: c.start}
			}
			c.ahead.buffers[turn].pages = free[:bufferSize(c)]
			free = free[bufferSize(c):]
			c.ask(turn)
		}
	}
	err = merge()
	cancel()
	fetching.Wait()
	return errors.Join(err, x.store.Buffers().Put(arena))
}

// Bytes returns how much data is left in the runs that Read gave to a merge.
func Bytes(runs []record.Run) (total int64) {
	for _, r := range runs {
		total += r.(interface{ Left() int64 }).Left()
	}
	return total
}

// cursor reads a slice, block by block. The embedded slice shrinks to what is left, and its held bytes are those that
// have arrived.
type cursor struct {
	slice
	exchange *Exchange
	ahead    *readAhead // nil if the whole slice is in memory
}

func (c *cursor) Left() int64 { return c.exchange.store.Format.DataIn(c.end - c.start) }

type readAhead struct {
	fetcher     *fetcher
	meter       *meter.Meter
	step, asked int64
	turn        int
	buffers     [2]struct {
		pages, bytes []byte
		arrival      *arrival
	}
}

// ask starts to fill one of the two buffers with the slice's next blocks. The buffers are used in turn.
func (c *cursor) ask(turn int) {
	a := c.ahead
	if a.asked == c.end {
		return
	}
	b := &a.buffers[turn%2]
	end := min(a.asked+a.step, c.end)
	b.arrival = newArrival()
	b.bytes = a.fetcher.ask(c.source, a.asked, end, b.pages, b.arrival)
	b.arrival.finish(nil, c.from.worker != c.exchange.self)
	a.asked = end
}

// Next checks each block just before the merge uses it, which also brings it into the cache.
func (c *cursor) Next() ([]byte, error) {
	if c.start == c.end {
		return nil, io.EOF
	}
	if a := c.ahead; len(c.held) == 0 {
		if a.turn > 0 {
			c.ask(a.turn + 1)
		}
		b := a.buffers[a.turn%2]
		if err := b.arrival.await(a.fetcher.ctx, a.meter); err != nil {
			return nil, err
		}
		c.held = b.bytes
		a.turn++
	}
	data, rest, ok := c.exchange.store.Format.FirstBlock(c.held, c.Blob, c.start)
	if !ok {
		err := fmt.Errorf("the block at offset %d from worker %d %w", c.start, c.holder.Worker, ErrDamaged)
		return nil, c.exchange.lost(c.source, err)
	}
	c.start += int64(len(c.held) - len(rest))
	c.held = rest
	return data, nil
}
