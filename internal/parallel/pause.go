package parallel

import (
	"context"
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
