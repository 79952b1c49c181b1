//go:build !linux

package meter

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// OnThread calls fn and returns the CPU time that it took. Only Linux tells whether it slept.
func OnThread(fn func()) (cpu time.Duration, slept bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var start, end unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &start) // fails only on a bad argument
	fn()
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &end)
	return time.Duration(end.Nano() - start.Nano()), true
}

func peakRSS(usage unix.Rusage) int64 { return usage.Maxrss }
