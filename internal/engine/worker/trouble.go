package worker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// A call to a disk cannot be taken back, and every run has stripes on every disk. So a disk that stalls, or can no
// longer be read, ends the life. If the worker can do without that disk, another life begins at once.

// StalledError ends a worker that cannot do without a disk which has stalled.
type StalledError struct{ *disk.StallError }

// stallGrace is how long a life that has a stalled call waits for its other tasks.
const stallGrace = time.Second

// watchDisks ends the life at the first stall. It goes on while the life is being closed.
func (l *life) watchDisks(ctx context.Context) {
	watch := l.watch
	var progress map[sched.AttemptID]int64
	watch.Dirs = func() []string {
		l.mu.Lock()
		defer l.mu.Unlock()
		before, waits := progress, false
		progress = map[sched.AttemptID]int64{}
		for id, a := range l.attempts {
			progress[id] = a.Meter.Done.Load()
			earlier, seen := before[id]
			waits = waits || seen && earlier == progress[id]
		}
		switch {
		case waits || !l.begun.Load():
			return slices.Concat(l.writtenDirs, l.inputDirs)
		case len(l.attempts) == 0: // it may never need its input again
			return l.writtenDirs
		}
		return nil
	}
	stall := l.Disks.AwaitStall(ctx, watch)
	if stall == nil {
		return
	}
	why := &quitError{error: &StalledError{stall}, fatal: true, fault: resultfile.FaultStall}
	if l.abandon(stall) {
		why.error, why.fatal, why.again = fmt.Errorf("%w; going on without it", stall), false, true
	}
	l.harm(why)
	close(l.stalled)
}

// watchDirs gives the watch the directories that a task may wait for.
func (l *life) watchDirs() {
	written := slices.Concat(l.site.Outputs.InUse(), l.runDirs())
	written = slices.DeleteFunc(written, location.IsObject)
	var inputs []string
	seen := map[disk.Device]bool{}
	for _, f := range l.site.Files {
		if !f.IsObject() && !seen[f.Device] && len(seen) < disk.MaxDevices {
			seen[f.Device], inputs = true, append(inputs, filepath.Dir(f.Path))
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writtenDirs, l.inputDirs = written, inputs
}

// onDrop hears of a disk that the store does without.
func (l *life) onDrop(drop *runstore.DiskError) {
	l.dropForRuns(drop.Dir)
	reason := fmt.Errorf("%s takes no more runs: %w; going on with the other disks", filepath.Dir(drop.Dir), drop.Err)
	if drop.Unreadable {
		l.harm(&quitError{error: reason, fault: resultfile.FaultDisk, again: true})
		return
	}
	if !l.alone {
		l.warnOf(reason)
	}
	l.tell(protocol.Report{Dropped: &protocol.Dropped{Reason: reason.Error()}})
}

// trouble returns why the life cannot go on, once harmed has ended.
func (l *life) trouble() error {
	why, _ := errors.AsType[*quitError](context.Cause(l.harmed))
	if why.again && !l.alone {
		l.warnOf(why)
	}
	return why
}

// end stops the tasks and frees what they used. What a stalled call may still touch stays until that returns.
func (l *life) end() error {
	l.stopWork()
	defer l.stopWatching()
	closed := make(chan error, 1)
	go func() { closed <- l.close() }()
	select {
	case err := <-closed:
		return err
	case <-l.stalled:
	}
	l.mu.Lock()
	if node := l.node; node != nil {
		go func() { _ = node.Close() }() // close has the error, if it ever gets there
	}
	l.mu.Unlock()
	select {
	case err := <-closed:
		return err
	case <-time.After(stallGrace):
	}
	for _, dir := range l.runDirs() {
		l.warnOf(l.Disks.Guard(l.watch.Timeout, "clean up", dir, func() error { return runstore.Clear(dir) }))
	}
	return nil
}
