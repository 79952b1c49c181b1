package meter

import (
	"context"
	"time"
)

// Busy measures for how long at least one call is under way. It is not safe for concurrent use.
type Busy struct {
	calls   int
	before  time.Duration // the busy time up to the last change
	changed time.Time
}

// Change notes that a call begins, or with -1 that one ends.
func (b *Busy) Change(calls int, now time.Time) {
	b.before = b.Until(now)
	b.changed = now
	b.calls += calls
}

// Until returns the busy time up to now.
func (b *Busy) Until(now time.Time) time.Duration {
	if b.calls == 0 {
		return b.before
	}
	return b.before + now.Sub(b.changed)
}

// Idle returns the time since the last call ended, which is zero while one is under way and before the first.
func (b *Busy) Idle(now time.Time) time.Duration {
	if b.calls > 0 || b.changed.IsZero() {
		return 0
	}
	return now.Sub(b.changed)
}

// WatchStops adds to stopped the time for which the process does not get to run, until ctx ends. No counter
// shows that time for a paused or frozen process, so WatchStops measures how late a short sleep ends.
func WatchStops(ctx context.Context, stopped *Timer) {
	// A busy Go program wakes up to the usual delay late even when nothing stops it.
	const nap, usual = 50 * time.Millisecond, 20 * time.Millisecond
	timer := time.NewTimer(nap)
	defer timer.Stop()
	for start := time.Now(); ; start = time.Now() {
		select {
		case <-timer.C:
			timer.Reset(nap)
		case <-ctx.Done():
			return
		}
		if late := time.Since(start) - nap; late > usual {
			stopped.Add(late)
		}
	}
}
