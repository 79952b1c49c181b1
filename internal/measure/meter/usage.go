package meter

import (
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

func rusage(who int) (usage unix.Rusage) {
	_ = unix.Getrusage(who, &usage) // fails only on a bad argument
	return usage
}

func cpuTime(usage unix.Rusage) time.Duration {
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
