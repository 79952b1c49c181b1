package sorter

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// lingerGrace is how long a process may outlive the command, as the last one of a pipeline may. The clock runs on.
	lingerGrace = 500 * time.Millisecond
	// killTimeout bounds the wait for processes that have been sent SIGKILL.
	killTimeout = 5 * time.Second
	pollPause   = 5 * time.Millisecond
)

// processID is a process or, if it is negative, a process group.
type processID int

func (id processID) String() string {
	if id < 0 {
		return fmt.Sprint("process group ", int(-id))
	}
	name := "process"
	if p, err := procfs.NewProc(int(id)); err == nil {
		name, _ = p.Comm() // it may have ended since
	}
	return fmt.Sprintf("%s (%d)", process.OneLine(name), int(id))
}

// remaining waits until find finds no process, for at most a time. It returns those that are still there.
func remaining(ctx context.Context, limit time.Duration, find func() []processID) []processID {
	for start := time.Now(); ; parallel.Pause(ctx, pollPause) {
		if found := find(); len(found) == 0 || time.Since(start) > limit || ctx.Err() != nil {
			return found
		}
	}
}

// awaitEnd returns the names of the processes that outlive lingerGrace.
func awaitEnd(ctx context.Context, find func() []processID) (names []string) {
	for _, id := range remaining(ctx, lingerGrace, find) {
		names = append(names, id.String())
	}
	return names
}

// end asks processes to end, and then kills them and any that they have started meanwhile.
func end(find func() []processID) error {
	send := func(signals ...syscall.Signal) []processID {
		found := find()
		for _, id := range found {
			for _, signal := range signals {
				_ = syscall.Kill(int(id), signal) // it may have ended since
			}
		}
		return found
	}
	// A stopped process would not act on SIGTERM.
	if len(send(syscall.SIGTERM, syscall.SIGCONT)) == 0 {
		return nil
	}
	remaining(context.Background(), process.KillGrace, find)
	left := remaining(context.Background(), killTimeout, func() []processID { return send(syscall.SIGKILL) })
	if len(left) > 0 {
		return fmt.Errorf("left %v behind: %w", left[0], process.ErrUnkillable)
	}
	return nil
}

// groupOf returns the shell's process group, if that still has members.
func groupOf(shell processID) []processID {
	if syscall.Kill(-int(shell), 0) != nil {
		return nil
	}
	return []processID{-shell}
}

// descendants returns all processes below this one. A system without /proc shows only the shell's group.
func descendants(shell processID) []processID {
	all, err := procfs.AllProcs()
	if err != nil {
		return groupOf(shell)
	}
	children := map[processID][]processID{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[processID(stat.PPID)] = append(children[processID(stat.PPID)], processID(p.PID))
		}
	}
	found := []processID{processID(os.Getpid())}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i]) // an id that was used again during the scan could make a cycle
	}
	return found[1:]
}

// withVariable returns the processes whose environment has an entry, as far as this user may read those.
func withVariable(entry string) (found []processID) {
	all, _ := procfs.AllProcs() // a system without /proc shows none
	for _, p := range all {
		if environment, _ := p.Environ(); slices.Contains(environment, entry) {
			found = append(found, processID(p.PID))
		}
	}
	return found
}
