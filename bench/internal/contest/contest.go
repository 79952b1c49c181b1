// Package contest searches for the most data that sorts within a time, as MinuteSort asks.
package contest

// Attempt is a size that has been sorted, and its median time.
type Attempt struct {
	Bytes   int64
	Seconds float64
}

const (
	// A search ends when a size is within NearEnough of the time, or of a size that takes too long.
	NearEnough = 0.05
	// MaxSize is the largest input, in bytes. It is far above real use.
	MaxSize     = 1e18
	maxAttempts = 12
	// maxGrowth bounds the factor from one size to the next, since a small job's rate may be the page cache's.
	maxGrowth = 10
)

// NextSize returns the size to try next, to find the most that sorts within so many seconds, or false at the end.
func NextSize(tried []Attempt, within float64) (int64, bool) {
	var fits Attempt
	tooLarge := int64(MaxSize)
	for _, a := range tried {
		if a.Seconds <= within && a.Bytes > fits.Bytes {
			fits = a
		}
	}
	for _, a := range tried {
		if a.Seconds > within && a.Bytes > fits.Bytes {
			tooLarge = min(tooLarge, a.Bytes)
		}
	}
	if len(tried) >= maxAttempts || fits.Seconds >= (1-NearEnough)*within ||
		float64(fits.Bytes) >= (1-NearEnough)*float64(tooLarge) {
		return 0, false
	}
	// The time is taken to lie on a line through the last two attempts. If that line does not rise, it goes through
	// the last attempt and zero.
	last, before := tried[len(tried)-1], Attempt{}
	if n := len(tried); n > 1 && float64(last.Bytes-tried[n-2].Bytes)*(last.Seconds-tried[n-2].Seconds) > 0 {
		before = tried[n-2]
	}
	rate := float64(last.Bytes-before.Bytes) / (last.Seconds - before.Seconds)
	size := float64(last.Bytes) + rate*((1-NearEnough/2)*within-last.Seconds)
	size = min(max(size, float64(last.Bytes)/maxGrowth), float64(last.Bytes)*maxGrowth)
	if size <= float64(fits.Bytes) || size >= float64(tooLarge) {
		size = min(float64(fits.Bytes+tooLarge)/2, maxGrowth*float64(max(fits.Bytes, last.Bytes)))
	}
	return int64(size), int64(size) > fits.Bytes
}
