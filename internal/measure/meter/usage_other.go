//go:build !linux

package meter

import "golang.org/x/sys/unix"

// sleeps calls fn. Only Linux tells whether it slept.
func sleeps(fn func()) bool {
	fn()
	return true
}

func peakRSS(usage unix.Rusage) int64 { return usage.Maxrss }
