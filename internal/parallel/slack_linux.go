package parallel

import (
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// slack is how late a timer may fire.
const slack = 3 * time.Millisecond

// CalmMonitor keeps the Go runtime's monitor thread from taking a sixth of the time of a lone core. That thread naps
// for 20 microseconds at a time after every idle moment, and each nap is a system call and two context switches.
// Letting the kernel fire timers late makes the naps long.
//
// The monitor is also what lets other goroutines run during a blocking system call. So only a program that owns its
// process and makes few such calls may call CalmMonitor, and only while none of its threads is stuck on a disk.
var CalmMonitor = sync.OnceFunc(func() {
	if runtime.GOMAXPROCS(0) == 1 { // with more cores the monitor matters less, and the naps of idle threads more
		_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(slack), 0) // only a hint
	}
})
