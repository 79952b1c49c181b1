// Package parallel runs work on several goroutines under one context.
package parallel

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Each calls do for items 0 to n-1, starting them in order, on at most threads goroutines that are
// numbered from 0. It stops at the first error or when ctx ends. A fault on a mapped file in do
// becomes parallel.ErrFault.
func Each(ctx context.Context, threads, n int, do func(thread, item int) error) error {
	if min(threads, n) > 1 {
		return EachWidening(ctx, func() int { return threads }, n, do)
	}
	return Guard(func() error {
		for item := range n {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := do(0, item); err != nil {
				return err
			}
		}
		return nil
	})
}

// EachWidening is like Each, with a number of threads that may grow. It asks for that number before every item.
func EachWidening(ctx context.Context, threads func() int, n int, do func(thread, item int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next, started atomic.Int64
	var widen func()
	work := func(thread int) error {
		for item := int(next.Add(1) - 1); item < n; item = int(next.Add(1) - 1) {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			widen()
			if err := do(thread, item); err != nil {
				return err
			}
		}
		return nil
	}
	widen = func() {
		wanted := int64(min(max(threads(), 1), n))
		for thread := started.Load(); thread < wanted; thread = started.Load() {
			if started.CompareAndSwap(thread, thread+1) {
				group.Go(func() error {
					GrowStack()
					return Guard(func() error { return work(int(thread)) })
				})
			}
		}
	}
	widen()
	return group.Wait()
}

// GrowStack gives a new goroutine the stack that a read or a write needs. Growing a stack costs time for every frame on
// it, which for a goroutine that does one read would come to more than the read.
//
//go:noinline
func GrowStack() {
	var frame [5 << 10]byte
	keep(frame[:])
}

//go:noinline
func keep([]byte) {}

// Share returns the bounds of the i-th of parts even shares of total.
func Share[T ~int | ~int64](total T, parts, i int) (lo, hi T) {
	each, rest := total/T(parts), total%T(parts)
	lo = T(i)*each + min(T(i), rest)
	return lo, T(i+1)*each + min(T(i+1), rest)
}

// DivideUp returns how many pieces of a size hold total.
func DivideUp[T ~int | ~int64](total, size T) T {
	if total%size > 0 {
		return total/size + 1
	}
	return total / size
}

// RoundUp returns the least multiple of step that is not under size.
func RoundUp(size, step int) int { return DivideUp(size, step) * step }
