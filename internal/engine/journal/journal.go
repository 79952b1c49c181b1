package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
)

// touchInterval is also how long a record that needs no sync stays in memory.
const touchInterval = 200 * time.Millisecond

// ErrFenced ends a master whose job another has taken over.
var ErrFenced = errors.New("another master has taken over the job, so this one leaves it alone")

// Journal is one master's part of a job's journal. Its methods may be called from any goroutine. A nil one keeps
// nothing, and has everything synced at once.
type Journal struct {
	Options
	Epoch sched.Epoch
	// Past has the records of earlier masters, in order. Its reader may drop it.
	Past []Record
	// LastSign is when the master before was last alive.
	LastSign time.Time
	// Stopped is how many masters in a row before this one were only stopped, and may still hold their ports.
	Stopped int

	fs      disk.FS
	command Command
	// working ends, with the cause, when the journal fails or is closed.
	working context.Context
	fail    context.CancelCauseFunc
	written chan struct{} // the writer has ended
	wake    chan struct{}

	// Only the writer touches these.
	file   *disk.File
	length int64

	mu          sync.Mutex
	lines       []byte
	waiters     []func()
	begun, over bool
}

func newJournal(o Options) *Journal {
	j := &Journal{
		Options: o, fs: disk.FS{Disks: &disk.Disks{}, Fault: o.Fault},
		written: make(chan struct{}), wake: make(chan struct{}, 1),
	}
	j.working, j.fail = context.WithCancelCause(context.Background())
	return j
}

// Job returns the id of the job, which all its masters share.
func (j *Journal) Job() task.JobID { return j.command.Job }

// Append adds a record, which reaches the disk with the next sync at the latest.
func (j *Journal) Append(r Record) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	var err error
	if j.lines, err = appendLine(j.lines, r); err != nil {
		j.fail(err)
	}
	j.begun = j.begun || r.Plan != nil
}

// AfterSync calls act, on another goroutine, once all records so far are on the disk and known to count. If the
// journal fails, it never does. Calls that come during one sync share the next.
func (j *Journal) AfterSync(act func()) {
	if j == nil {
		act()
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waiters = append(j.waiters, act)
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

// Sync waits until all records so far are on the disk and known to count.
func (j *Journal) Sync() error {
	synced := make(chan struct{})
	j.AfterSync(func() { close(synced) })
	select {
	case <-synced:
		return nil
	case <-j.Failed():
		return j.Err()
	}
}

// Failed is closed once the journal is of no more use.
func (j *Journal) Failed() <-chan struct{} {
	if j == nil {
		return nil
	}
	return j.working.Done()
}

// Err says why the journal is of no more use.
func (j *Journal) Err() error {
	if j == nil {
		return nil
	}
	return context.Cause(j.working)
}

// Fence tells the journal of a successor that it cannot see, because the successor uses a copy of the directory.
func (j *Journal) Fence() { j.fail(ErrFenced) }

// IsFenced reports whether another master has taken over.
func (j *Journal) IsFenced() bool { return errors.Is(j.Err(), ErrFenced) }

// End says that there is nothing left to resume, whether the job has succeeded or its result is refused.
func (j *Journal) End() {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.over = true
}

// IsResumable reports whether the job has begun and not ended, or is another master's, so that its files must stay.
func (j *Journal) IsResumable() bool {
	if j == nil {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.begun && !j.over || j.IsFenced()
}

func (j *Journal) start() {
	go j.write()
	// The touches go on during a slow sync.
	go func() {
		for tick := time.Tick(min(touchInterval, j.Timeout/10+1)); j.Err() == nil; <-tick {
			if err := j.touch(); err != nil {
				j.fail(err)
			}
		}
	}()
	go func() {
		watch := disk.StallWatch{Timeout: j.StallTimeout, AboveKernel: j.Fault != nil}
		if stall := j.fs.Disks.AwaitStall(j.working, watch); stall != nil {
			j.fail(stall)
		}
	}()
}

func (j *Journal) write() {
	defer close(j.written)
	for tick := time.Tick(touchInterval); j.Err() == nil; {
		select {
		case <-j.wake:
		case <-tick:
		case <-j.working.Done():
		}
		j.mu.Lock()
		waiters := j.waiters
		j.waiters = nil
		j.mu.Unlock()
		if err := j.flush(len(waiters) > 0); err != nil {
			j.fail(err)
		}
		for i := 0; i < len(waiters) && j.Err() == nil; i++ {
			waiters[i]()
		}
	}
}

// flush writes the records so far. With sync, it fails unless they count.
func (j *Journal) flush(sync bool) error {
	j.mu.Lock()
	lines := j.lines
	j.lines = nil
	j.mu.Unlock()
	err := j.put(lines)
	if err == nil && sync {
		if err = j.file.Sync(); err == nil {
			err = j.put(syncedLine)
		}
	}
	if err != nil {
		err = fmt.Errorf("cannot keep the journal: %w", err)
	}
	if err != nil || sync {
		if fenced := j.checkFence(); fenced != nil {
			return fenced
		}
	}
	return err
}

func (j *Journal) put(lines []byte) error {
	if len(lines) == 0 {
		return nil
	}
	j.length += int64(len(lines))
	return j.file.WriteAt(lines, j.length-int64(len(lines)))
}

// checkFence looks for the next file first. A successor that has finished the job removes its own file last.
func (j *Journal) checkFence() error {
	return j.fs.Watch("stat", j.Dir, func() error {
		// Opening the directory makes a file server's client check what it has cached of it.
		last, err := j.lastEpoch()
		if last > int(j.Epoch) {
			return ErrFenced
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		own, ownErr := j.file.OS.Stat()
		named, err := os.Stat(j.path(int(j.Epoch)))
		if errors.Is(err, fs.ErrNotExist) || err == nil && ownErr == nil && !os.SameFile(own, named) {
			return fmt.Errorf("%w (%s has been removed)", ErrFenced, j.path(int(j.Epoch)))
		}
		return err
	})
}

func (j *Journal) touch() error {
	if err := j.checkFence(); err != nil {
		return err
	}
	_ = os.Chtimes(j.path(int(j.Epoch)), time.Time{}, time.Now()) // the next look finds a file that has gone
	return nil
}

var errClosed = errors.New("the journal is closed")

// Close ends this master's part. It removes the journal, unless the job can be resumed.
func (j *Journal) Close() error {
	if j == nil {
		return nil
	}
	var err error
	if !j.IsResumable() && j.Epoch > 1 {
		j.Append(Record{Over: true})
	}
	if j.Err() == nil {
		err = j.Sync()
	}
	j.fail(errClosed)
	if _, stalled := errors.AsType[*disk.StallError](j.Err()); stalled {
		return err
	}
	return errors.Join(err, j.fs.Disks.Guard(j.StallTimeout, "close", j.Dir, func() error {
		<-j.written
		err := j.file.Close()
		if j.IsResumable() {
			return err
		}
		err = errors.Join(err, j.removeFiles(int(j.Epoch)))
		if j.command.MadeDir {
			_ = os.Remove(j.Dir) // refused if someone has put something there
		}
		return err
	}))
}

// removeFiles removes the newest file last, since that is the one which says that the job is over.
func (j *Journal) removeFiles(epochs int) error {
	for epoch := 1; epoch <= epochs; epoch++ {
		if err := checkOwn(j.path(epoch)); err != nil {
			return err
		}
		if err := j.fs.Remove(j.path(epoch)); err != nil {
			return err
		}
		if epoch >= epochs-1 {
			if err := j.fs.SyncDir(j.Dir); err != nil {
				return err
			}
		}
	}
	return nil
}
