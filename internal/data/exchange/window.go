package exchange

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/record"
)

// idleTimeout is how long a merge waits for room before it evicts an earlier window whose merges have not begun. Those
// merges may never come, if an earlier incarnation of the worker has committed their partitions.
const idleTimeout = 200 * time.Millisecond

// Windows are read ahead up to aheadWindows from the one that is merged, which evens out the pace of disks, links and
// cores. More would take fresh pages, and let the fast peers use the link for late windows while the next one waits for
// a slow peer.
const aheadWindows = 4

// WindowPlan says how a worker reads its partitions in windows. A window is a few neighbouring
// partitions, whose slices are read from each run in one piece and then merged from memory.
// So reads stay large however many merges run at once, and go on while earlier windows are written.
type WindowPlan struct {
	Partitions int   // in a window
	Bytes      int64 // that nearly every window fits in
	Memory     int64 // for all windows together
}

type window struct {
	index   int
	slices  []slice
	arrival *arrival
	size    int64 // of its share of the memory
	arena   []byte
	// A window that is larger than all the memory has no arena, and its merges read for themselves.
	tooLarge bool
	// users counts the merges that use the window, plus one while it is being read.
	users int
}

// windows keeps a few windows in memory: those that are being merged, and the ones after them.
type windows struct {
	WindowPlan
	exchange *Exchange

	mu      sync.Mutex
	fetcher *fetcher
	open    map[int]*window
	alive   int    // windows that are open, or still have users
	used    int64  // bytes that those windows take
	merged  []bool // by partition of the own group
	changed chan struct{}
	freeErr error
}

func newWindows(x *Exchange, plan WindowPlan) *windows {
	return &windows{
		WindowPlan: plan, exchange: x, open: map[int]*window{},
		merged: make([]bool, x.own.Count), changed: make(chan struct{}),
	}
}

func (ws *windows) read(ctx context.Context, req Request, merge func([]record.Run) error) error {
	partition := req.Partition - ws.exchange.own.First
	w, err := ws.acquire(ctx, partition/ws.Partitions, req)
	if err != nil {
		return err
	}
	if err = w.arrival.await(ctx, req.Meter); err == nil {
		req.Memory = ws.Memory / int64(ws.Partitions)
		err = ws.exchange.mergeSlices(ctx, req, w.slicesOf(partition), merge)
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.merged[partition] = ws.merged[partition] || err == nil
	// After a failure the window is read again, since its bytes may be the cause.
	if ws.isMerged(w.index) || err != nil && ctx.Err() == nil {
		ws.close(w)
	}
	ws.release(w)
	if err == nil {
		ws.readAhead(w.index)
	}
	return err
}

// slicesOf returns a partition's part of the window.
func (w *window) slicesOf(partition int) []slice {
	list := make([]slice, 0, len(w.slices))
	for _, whole := range w.slices {
		part := whole.slice(partition, 1)
		if part.start == part.end {
			continue
		}
		if whole.held != nil {
			part.held = whole.held[part.start-whole.start : part.end-whole.start]
		}
		list = append(list, part)
	}
	return list
}

func (ws *windows) isMerged(index int) bool {
	return !slices.Contains(ws.merged[index*ws.Partitions:min((index+1)*ws.Partitions, len(ws.merged))], false)
}

// acquire returns a window that is in memory or on its way there. If there is no room, it waits for another merge to
// end.
func (ws *windows) acquire(ctx context.Context, index int, req Request) (*window, error) {
	var sources []*source
	for timedOut := false; ; {
		w, changed, err := ws.tryAcquire(index, sources, timedOut)
		if w != nil || err != nil {
			return w, err
		}
		start := time.Now()
		if sources != nil {
			select {
			case <-changed:
			case <-time.After(idleTimeout):
				timedOut = true
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
			req.Meter.WriteWait.Add(time.Since(start)) // earlier windows have yet to be written
			start = time.Now()
		}
		if sources, err = ws.exchange.locate(ctx, ws.exchange.own); err != nil {
			return nil, err
		}
		req.Meter.NetworkWait.Add(time.Since(start))
	}
}

// tryAcquire returns the window if it is open. Otherwise it opens it, for which it needs the sources. To make room it
// closes windows that nobody uses: later ones at once, and earlier ones only after the timeout. If there is still no
// room, it returns a channel that signals the next change.
func (ws *windows) tryAcquire(index int, sources []*source, timedOut bool) (*window, <-chan struct{}, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for ws.open[index] == nil {
		if sources == nil {
			return nil, nil, nil
		}
		opened, err := ws.start(index, sources)
		if err != nil {
			return nil, nil, err
		}
		if !opened && !ws.closeIdle(index, timedOut) {
			return nil, ws.changed, nil
		}
	}
	w := ws.open[index]
	w.users++
	ws.readAhead(index)
	return w, nil, nil
}

// closeIdle closes the last window after index that has no users. With earlierToo it considers all windows.
func (ws *windows) closeIdle(index int, earlierToo bool) bool {
	var last *window
	for _, w := range ws.open {
		if w.users == 0 && (earlierToo || w.index > index) && (last == nil || w.index > last.index) {
			last = w
		}
	}
	if last != nil {
		last.users++
		ws.close(last)
		ws.release(last)
	}
	return last != nil
}

// readAhead opens the next windows while there is room. It ignores errors, which the windows' own merges will meet.
func (ws *windows) readAhead(index int) {
	x := ws.exchange
	x.mu.Lock()
	sources := x.ownSources
	x.mu.Unlock()
	last := index + aheadWindows
	for index++; sources != nil && index*ws.Partitions < len(ws.merged) && index < last; index++ {
		if ws.open[index] != nil || ws.isMerged(index) {
			continue
		}
		if opened, _ := ws.start(index, sources); !opened {
			return
		}
	}
}

// start opens a window and starts to read it, unless there is no room for it now.
func (ws *windows) start(index int, sources []*source) (opened bool, err error) {
	w := &window{index: index, slices: slicesOf(sources, index*ws.Partitions, ws.Partitions), arrival: newArrival()}
	var size int64
	for _, s := range w.slices {
		if s.isUnread() {
			size += pagesFor(s.start, s.end)
		}
	}
	w.tooLarge = size > ws.Memory
	w.size = min(max(size, ws.Bytes), ws.Memory)
	if ws.used+w.size > ws.Memory {
		return false, nil
	}
	x := ws.exchange
	if !w.tooLarge && size > 0 {
		if w.arena, err = x.store.Buffers().Get(int(w.size)); err != nil {
			return false, err
		}
	}
	ws.used += w.size
	if ws.fetcher == nil {
		ws.fetcher = x.newFetcher(x.ctx, x.store.Threads(), &x.running)
	}
	free := w.arena
	// The order is random, so that the workers do not all read the same run at once.
	for _, i := range rand.Perm(len(w.slices)) {
		if s := &w.slices[i]; s.isUnread() && !w.tooLarge {
			s.held = ws.fetcher.ask(s.source, s.start, s.end, free, w.arrival)
			free = free[pagesFor(s.start, s.end):]
		}
	}
	w.arrival.finish(nil, false)
	ws.open[index] = w
	w.users = 1
	ws.alive++
	x.running.Go(func() {
		<-w.arrival.done
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if w.arrival.err != nil {
			ws.close(w)
		}
		ws.release(w)
	})
	return true, nil
}

// close stops new users from finding a window. The caller must be one of its users.
func (ws *windows) close(w *window) {
	if ws.open[w.index] == w {
		delete(ws.open, w.index)
	}
}

// release ends one use of a window. The last user of a closed one gives its memory back.
func (ws *windows) release(w *window) {
	w.users--
	if w.users == 0 && ws.open[w.index] != w {
		ws.alive--
		ws.used -= w.size
		ws.freeErr = errors.Join(ws.freeErr, ws.exchange.store.Buffers().Put(w.arena))
	}
	close(ws.changed)
	ws.changed = make(chan struct{})
}

// DropWindows frees the windows' memory for other work, once they have been read. No Read may be under way.
func (x *Exchange) DropWindows(ctx context.Context) error {
	ws := x.windows
	if ws == nil {
		return nil
	}
	for {
		ws.mu.Lock()
		for ws.closeIdle(0, true) {
		}
		alive := ws.alive
		changed := ws.changed
		err := ws.freeErr
		ws.mu.Unlock()
		if alive == 0 {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
