package parallel

import (
	"context"
	"fmt"
	"time"
)

// Pause waits for some time, and reports whether it passed before ctx ended.
func Pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// UnlessCancelled abandons work when ctx ends, since nothing interrupts a wait on a pipe or a terminal.
// The work must leave nothing to clean up.
func UnlessCancelled[T any](ctx context.Context, work func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := work()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}

// Outlast returns a context for a last piece of work. The context ends a given time after ctx does, with the given
// cause unless that is nil. The caller calls done after the work.
func Outlast(ctx context.Context, by time.Duration, cause error) (_ context.Context, done func()) {
	late, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, func() { cancel(cause) }) })
	return late, func() {
		stop()
		cancel(nil)
	}
}

// Interrupted is the error of a process whose context has ended.
func Interrupted(ctx context.Context) error { return fmt.Errorf("stopped: %w", context.Cause(ctx)) }
