package meter

import (
	"runtime"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// OnThread calls fn, and returns the CPU time that it took and whether it went to sleep.
// Waiting for a free core is not sleep.
func OnThread(fn func()) (cpu time.Duration, slept bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	switches, start := rusage(unix.RUSAGE_THREAD).Nvcsw, threadClock()
	fn()
	return threadClock() - start, rusage(unix.RUSAGE_THREAD).Nvcsw != switches
}

// threadClock is exact, where rusage lags by up to a scheduler tick.
func threadClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // fails only on a bad argument
	return time.Duration(now.Nano())
}

// peakRSS prefers /proc, because rusage carries the parent's peak across exec.
func peakRSS(usage unix.Rusage) int64 {
	if self, err := procfs.Self(); err == nil {
		if status, _ := self.NewStatus(); status.VmHWM > 0 {
			return int64(status.VmHWM)
		}
	}
	return usage.Maxrss << 10
}
