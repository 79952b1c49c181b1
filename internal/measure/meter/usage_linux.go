package meter

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// sleeps calls fn on a locked thread, and reports whether it went to sleep. Waiting for a free core is not sleep.
func sleeps(fn func()) bool {
	switches := rusage(unix.RUSAGE_THREAD).Nvcsw
	fn()
	return rusage(unix.RUSAGE_THREAD).Nvcsw != switches
}

// peakAtStart may be the parent's peak, which rusage carries across exec.
var peakAtStart = rusage(unix.RUSAGE_SELF).Maxrss

// peakRSS reads /proc only while rusage may still show the parent's peak.
func peakRSS(usage unix.Rusage) int64 {
	if usage.Maxrss > peakAtStart {
		return usage.Maxrss << 10
	}
	if self, err := procfs.Self(); err == nil {
		if status, _ := self.NewStatus(); status.VmHWM > 0 {
			return int64(status.VmHWM)
		}
	}
	return usage.Maxrss << 10
}
