package meter

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const rusageBlock = 512

// Process returns what this process has used so far.
func Process() Usage {
	usage := rusage(unix.RUSAGE_SELF)
	return Usage{
		PeakRSS:        peakRSS(usage),
		CPUSeconds:     cpuTime(usage).Seconds(),
		DiskReadBytes:  usage.Inblock * rusageBlock,
		DiskWriteBytes: usage.Oublock * rusageBlock,
	}
}

// Children returns what the processes below this one have used, as far as they have ended and been waited for. The peak
// is that of the largest of them.
func Children() Usage {
	usage := rusage(unix.RUSAGE_CHILDREN)
	peak := usage.Maxrss
	if runtime.GOOS != "darwin" { // which alone counts bytes
		peak <<= 10
	}
	return Usage{
		PeakRSS:        peak,
		CPUSeconds:     cpuTime(usage).Seconds(),
		DiskReadBytes:  usage.Inblock * rusageBlock,
		DiskWriteBytes: usage.Oublock * rusageBlock,
	}
}

// ProcessCPU returns the CPU time of this process so far.
func ProcessCPU() time.Duration { return cpuTime(rusage(unix.RUSAGE_SELF)) }

func rusage(who int) (usage unix.Rusage) {
	_ = unix.Getrusage(who, &usage) // fails only on a bad argument
	return usage
}

func cpuTime(usage unix.Rusage) time.Duration {
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// OnThread calls fn, and returns the CPU time that it took.
func OnThread(fn func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	start := threadClock()
	fn()
	return threadClock() - start
}

// threadClock is exact, where rusage lags by up to a scheduler tick.
func threadClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // fails only on a bad argument
	return time.Duration(now.Nano())
}
