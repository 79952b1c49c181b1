package worker

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/meter"
)

// StalledError ends a worker that cannot do without a disk which has stalled.
type StalledError struct{ *disk.StallError }

// diskWatch looks for a stalled disk, also while the incarnation is being closed.
type diskWatch struct {
	timeout time.Duration
	stop    context.CancelFunc
	stalled chan struct{} // closed once a call may never return

	// These are the directories that a task may be waiting for, and the attempts' progress at the last look.
	writtenDirs, inputDirs []string
	progress               map[sched.AttemptID]int64
}

func (in *incarnation) startWatching() {
	ctx, stop := context.WithCancel(context.Background())
	in.watch = diskWatch{timeout: in.StallTimeout, stop: stop, stalled: make(chan struct{})}
	options := in.stallWatch(in.dirsToTry)
	go meter.WatchStops(ctx, &in.accounts.stopped)
	go func() {
		if stall := in.Disks.AwaitStall(ctx, options); stall != nil {
			isSpare := in.dirs.Abandon(stall)
			in.handle(func(m *machine) { m.diskStalled(&StalledError{stall}, isSpare) })
			close(in.watch.stalled)
		}
	}()
}

// dirsToTry returns the directories that the watch should call itself. Attempts that make progress need no such test.
func (in *incarnation) dirsToTry() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	before := in.watch.progress
	in.watch.progress = in.progress()
	isWaiting := in.machine.phase < begun
	for id, done := range in.watch.progress {
		if earlier, seen := before[id]; seen && earlier == done {
			isWaiting = true
		}
	}
	switch {
	case isWaiting:
		return slices.Concat(in.watch.writtenDirs, in.watch.inputDirs)
	case len(in.running) == 0: // the worker may never need its input again
		return in.watch.writtenDirs
	}
	return nil
}

// watchDirs gives the watch the directories that a task may wait for: those it writes, and one of each input device.
func (in *incarnation) watchDirs() {
	written := slices.Concat(in.site.Outputs.InUse(), in.dirs.ForRuns())
	var inputs []string
	seen := map[disk.Device]bool{}
	for _, f := range in.site.Files {
		if !f.IsObject() && !seen[f.Device] && len(seen) < disk.MaxDevices {
			seen[f.Device] = true
			inputs = append(inputs, filepath.Dir(f.Path))
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.watch.writtenDirs = slices.DeleteFunc(written, location.IsObject)
	in.watch.inputDirs = inputs
}

// onDrop hears of a disk that the store of runs has stopped using.
func (in *incarnation) onDrop(drop *runstore.DiskError) {
	in.dirs.DropForRuns(drop.Dir)
	reason := fmt.Errorf("%s takes no more runs: %w; going on with the other disks", filepath.Dir(drop.Dir), drop.Err)
	in.handle(func(m *machine) { m.diskDropped(reason, drop.Unreadable) })
}
