package record

import (
	"context"
	"sync/atomic"

	"github.com/dsort/dsort/internal/parallel"
)

// team is the threads that work on a span. It is either up to threads of the idle ones, or only the calling thread,
// whose cacheSort is then in own.
type team struct {
	threads int
	idle    chan *cacheSort
	own     *cacheSort
}

// each calls do for items 0 to n-1, with a team of the one thread that does that item.
func (t team) each(ctx context.Context, n int, do func(alone team, item int) error) error {
	var next atomic.Int64
	return parallel.Each(ctx, t.threads, min(t.threads, n), func(_, _ int) (err error) {
		alone := t
		if t.own == nil {
			// This cannot deadlock, since no thread waits while it holds a cacheSort.
			alone = team{threads: 1, own: <-t.idle}
			defer func() { t.idle <- alone.own }()
		}
		for item := int(next.Add(1) - 1); item < n && err == nil; item = int(next.Add(1) - 1) {
			if err = context.Cause(ctx); err == nil {
				err = do(alone, item)
			}
		}
		return err
	})
}

func (t team) inSteps(ctx context.Context, n int, do func(lo, hi int)) error {
	steps := max(n/stepEntries, t.threads)
	return t.each(ctx, steps, func(_ team, step int) error {
		do(parallel.Share(n, steps, step))
		return nil
	})
}
