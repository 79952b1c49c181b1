package parallel

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestDivideUp(t *testing.T) {
	for _, c := range []struct{ total, size, want int64 }{
		{0, 4, 0}, {1, 4, 1}, {4, 4, 1}, {5, 4, 2}, {7, 1, 7}, {math.MaxInt64, 2, 1 << 62}, {9, math.MaxInt64, 1},
	} {
		if got := DivideUp(c.total, c.size); got != c.want {
			t.Errorf("%d in pieces of %d: got %d, want %d", c.total, c.size, got, c.want)
		}
	}
}

func TestEachVisitsEveryItemOnceWithOneGoroutineForEachThread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const threads, items = 3, 30
		var visits [items]atomic.Int32
		var busy [threads]atomic.Bool
		start := time.Now()
		err := Each(t.Context(), threads, items, func(thread, item int) error {
			if busy[thread].Swap(true) {
				t.Errorf("two goroutines are thread %d", thread)
			}
			time.Sleep(time.Second)
			visits[item].Add(1)
			busy[thread].Store(false)
			return nil
		})
		if took := time.Since(start); err != nil || took != items/threads*time.Second {
			t.Errorf("got %v after %v", err, took)
		}
		for item := range visits {
			if n := visits[item].Load(); n != 1 {
				t.Errorf("item %d was visited %d times", item, n)
			}
		}
	})
}

func TestEachStopsAtAnErrorOrACancellation(t *testing.T) {
	failure := errors.New("failure")
	for _, threads := range []int{1, 4} {
		for _, cancels := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				var started atomic.Int32
				err := Each(ctx, threads, 100, func(_, item int) error {
					started.Add(1)
					switch {
					case item > 0:
						time.Sleep(time.Second)
					case cancels:
						cancel(failure)
					default:
						return failure
					}
					return nil
				})
				if !errors.Is(err, failure) || int(started.Load()) > threads {
					t.Errorf("%d threads: got %v after %d items", threads, err, started.Load())
				}
			})
		}
	}
}

func TestSharesAreEvenAndLeaveNoGap(t *testing.T) {
	for _, total := range []int64{0, 2, 10, math.MaxInt64} {
		const parts = 7
		var end int64
		for i := range parts {
			lo, hi := Share(total, parts, i)
			if extra := hi - lo - total/parts; lo != end || extra < 0 || extra > 1 {
				t.Errorf("share %d of %d is %d to %d", i, total, lo, hi)
			}
			end = hi
		}
		if end != total {
			t.Errorf("the shares of %d end at %d", total, end)
		}
	}
}

func TestGuardLetsOtherPanicsThrough(t *testing.T) {
	defer func() {
		if r := recover(); r != "bug" {
			t.Errorf("got the panic %v", r)
		}
	}()
	t.Errorf("got %v", Guard(func() error { panic("bug") }))
}

func TestWaitsEndWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopped, tooLate := errors.New("stopped"), errors.New("too late")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, stopped)
		defer cancel()
		late, done := Outlast(ctx, time.Second, tooLate)
		defer done()
		start := time.Now()
		if !Pause(ctx, time.Second) || Pause(ctx, time.Hour) || time.Since(start) != time.Minute {
			t.Errorf("the pauses ended wrongly, after %v", time.Since(start))
		}
		_, err := UnlessCancelled(ctx, func() (struct{}, error) { return <-late.Done(), nil })
		if !errors.Is(err, stopped) || late.Err() != nil {
			t.Errorf("got %v from work that was abandoned, and %v from the later context", err, late.Err())
		}
		<-late.Done()
		if !errors.Is(context.Cause(late), tooLate) || time.Since(start) != time.Minute+time.Second {
			t.Errorf("the later context ended with %v after %v", context.Cause(late), time.Since(start))
		}
	})
}

func TestEachWideningAddsThreadsAsTheirNumberGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		threads := func() int { return 1 << (time.Since(start) / time.Second) }
		err := EachWidening(t.Context(), threads, 1+2+4+8, func(thread, _ int) error {
			if thread >= threads() {
				t.Errorf("thread %d runs after %v", thread, time.Since(start))
			}
			time.Sleep(time.Second)
			return nil
		})
		if took := time.Since(start); err != nil || took != 4*time.Second {
			t.Errorf("got %v after %v", err, took)
		}
	})
}
