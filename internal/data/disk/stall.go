package disk

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// checksPerTimeout is how often a call is looked at before it counts as stalled.
	checksPerTimeout = 8
	recoveryTimeout  = 500 * time.Millisecond
)

// StallError says that a disk has not moved for a whole timeout, while a call was waiting for it.
type StallError struct {
	// Dir is the directory that holds the path: one that was given to Name, or else the path's parent.
	Dir      string
	Op, Path string
	Timeout  time.Duration
}

func (e *StallError) Error() string {
	return fmt.Sprintf("the disk of %s has stalled: %s %s made no progress for %v (--stall-timeout)",
		e.Dir, e.Op, e.Path, e.Timeout)
}

// call is an operation that has not returned yet.
type call struct {
	op, path string
	device   Device
	// thread is the calling thread, if the call has many steps. Each step wakes the thread, which shows progress.
	thread int
	began  time.Time
}

// lookOp is a call that only tests whether a disk answers. A frozen file system may answer it, and a cache may answer
// a stat, so neither call counts as progress.
const lookOp = "inspect"

// readOps are the calls for which the device's reads count as progress. A frozen file system still reads, so for other
// calls only the device's writes count.
var readOps = []string{"open", "open direct", "read", "map", "stat", lookOp}

// IsWithin reports whether path is dir, or is spelt as lying under it.
func IsWithin(path, dir string) bool {
	rest, found := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return found && (rest == "" || rest[0] == '/')
}

// rootOf returns the deepest named directory that has a path. It touches no disk.
func (s *Disks) rootOf(path string) (deepest string) {
	for dir := range s.roots {
		if len(dir) > len(deepest) && IsWithin(path, dir) {
			deepest = dir
		}
	}
	return deepest
}

// watch makes a call that AwaitStall can see. A call without a device gets the device of its named directory.
func (s *Disks) watch(c call, do func() error) error {
	if s == nil {
		return do()
	}
	c.began = time.Now()
	s.mu.Lock()
	if c.device == 0 {
		c.device = s.roots[s.rootOf(c.path)]
	}
	d := s.of(c.device)
	if d.volume.Remote() || d.volume.Kind == "fuse" {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		c.thread = threadID()
	}
	s.open[&c] = true
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, &c)
		if c.op != lookOp && c.op != "stat" {
			d.returned++
		}
	}()
	return do()
}

// HasWaited reports whether a watched call has been open for longer than d.
func (s *Disks) HasWaited(d time.Duration) bool {
	for c := range s.openCalls() {
		if time.Since(c.began) > d {
			return true
		}
	}
	return false
}

// Abandon stops watching a directory whose calls may never return. It takes all the names that the directory has.
func (s *Disks) Abandon(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = append(s.abandoned, names...)
}

// IsAbandoned reports whether a path is in a directory that was given to Abandon.
func (s *Disks) IsAbandoned(path string) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isAbandoned(path)
}

func (s *Disks) isAbandoned(path string) bool {
	return slices.ContainsFunc(s.abandoned, func(dir string) bool { return IsWithin(path, dir) })
}

// activity holds the counts that show a disk to be making progress while one call waits for it.
type activity struct {
	returned      int64  // calls of this process
	read, written int64  // by the device, for any program
	thread        uint64 // the scheduler's counts
}

// wait is for how long an activity has stayed the same.
type wait struct {
	activity
	still time.Duration
}

// StallWatch says how to watch for a stall.
type StallWatch struct {
	Timeout time.Duration
	// Dirs, unless nil, returns directories to inspect at each check. That finds a disk which holds up a page fault,
	// or another operation that is not watched.
	Dirs func() []string
	// AboveKernel says that calls may be held up before they reach the kernel, so the kernel's counters prove nothing.
	AboveKernel bool
}

// AwaitStall returns the first call that stalls, or nil once ctx has ended. It counts its checks instead of reading
// a clock, so that a process which was suspended blames no disk.
func (s *Disks) AwaitStall(ctx context.Context, w StallWatch) *StallError {
	interval := max(w.Timeout/checksPerTimeout, time.Millisecond)
	var kernel *meter.Kernel
	for waits := map[*call]wait{}; ; {
		if !parallel.Pause(ctx, interval) {
			return nil
		}
		calls := s.openCalls()
		if kernel == nil && len(calls) > 0 && !w.AboveKernel {
			kernel = meter.NewKernel()
		}
		before := waits
		waits = map[*call]wait{}
		for c, returned := range calls {
			now := wait{activity: c.activity(returned, kernel)}
			if earlier, seen := before[c]; seen && earlier.activity == now.activity {
				now.still = earlier.still + interval
			}
			if now.still >= w.Timeout {
				return s.stallOf(c, w.Timeout)
			}
			waits[c] = now
		}
		if w.Dirs != nil {
			s.look(w.Dirs(), calls)
		}
	}
}

// openCalls returns the calls to watch, each with the number of calls that have returned from its device.
func (s *Disks) openCalls() map[*call]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := map[*call]int64{}
	for c := range s.open {
		if !s.isAbandoned(c.path) {
			calls[c] = s.of(c.device).returned
		}
	}
	return calls
}

func (c *call) activity(returned int64, kernel *meter.Kernel) activity {
	a := activity{returned: returned}
	if kernel == nil {
		return a
	}
	counts, _ := kernel.Disk(uint64(c.device)) // a device that is not counted shows zeros
	a.written = counts.DeviceWritten
	if slices.Contains(readOps, c.op) {
		a.read = counts.DeviceRead
	}
	if c.thread != 0 {
		a.thread = kernel.ThreadActivity(c.thread)
	}
	return a
}

// look inspects the directories that no call is waiting for already.
func (s *Disks) look(dirs []string, waiting map[*call]int64) {
	for _, dir := range dirs {
		busy := s.IsAbandoned(dir)
		for c := range waiting {
			busy = busy || IsWithin(c.path, dir)
		}
		if !busy {
			go func() {
				_ = s.watch(call{op: lookOp, path: dir}, func() error { // a failure is an answer too
					_, err := VolumeOf(dir)
					return err
				})
			}()
		}
	}
}

func (s *Disks) stallOf(c *call, timeout time.Duration) *StallError {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := &StallError{Dir: s.rootOf(c.path), Op: c.op, Path: c.path, Timeout: timeout}
	if e.Dir == "" {
		e.Dir = filepath.Dir(c.path)
	}
	return e
}

// UnlessStalled does work, and stops waiting for it if a call stalls meanwhile.
func (s *Disks) UnlessStalled(w StallWatch, work func() error) error {
	working, stop := context.WithCancel(context.Background())
	var err error
	go func() {
		defer stop()
		err = work()
	}()
	if stall := s.AwaitStall(working, w); stall != nil {
		return stall
	}
	return err
}

// Guard is like UnlessStalled, for work in one directory whose operations are not watched one by one. It abandons a
// directory that stalls. It waits only a moment for work in an abandoned directory, in case the disk has recovered.
func (s *Disks) Guard(timeout time.Duration, op, dir string, work func() error) error {
	stall := &StallError{Dir: dir, Op: op, Path: dir, Timeout: timeout}
	if s.IsAbandoned(dir) {
		timeout = min(timeout, recoveryTimeout)
	}
	// A separate detector keeps a stall in another directory from being blamed on this one.
	own := &Disks{}
	err := own.UnlessStalled(StallWatch{Timeout: timeout}, func() error {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		c := call{op: op, path: dir, thread: threadID()}
		_ = own.watch(c, func() error { // the directory need not exist yet
			volume, err := VolumeOf(dir)
			c.device = volume.Device
			return err
		})
		return own.watch(c, work)
	})
	if _, stalled := err.(*StallError); stalled { //nolint:errorlint // A wrapped stall is another directory's.
		s.Abandon(dir)
		return stall
	}
	return err
}
