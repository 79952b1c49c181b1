package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/meter"
)

// adoptPause comes between two tries to lock the files of an earlier agent.
const adoptPause = 20 * time.Millisecond

// identify leaves the birth empty on a system without /proc.
func identify(pid int) call.ProcessID {
	id := call.ProcessID{PID: pid}
	if proc, err := procfs.NewProc(pid); err == nil {
		if stat, err := proc.Stat(); err == nil {
			namespace, _ := os.Readlink("/proc/self/ns/pid")
			id.Birth = fmt.Sprint(meter.BootID(), namespace, stat.Starttime)
		}
	}
	return id
}

func (a *agent) adopt(ctx context.Context, r call.AdoptRequest) (remade bool, _ error) {
	a.space.missing = r.Missing
	scratches := slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Data.Scratch, r.Runs.Scratch))))
	if r.Remove {
		scratches = slices.DeleteFunc(scratches, scratch.IsMissing)
	}
	// The earlier agent's worker holds the locks too, and ends within orphanGrace of its agent.
	for start := time.Now(); ; time.Sleep(adoptPause) {
		claim, err := scratch.Adopt(scratches)
		switch {
		case err == nil:
			a.space.claims = append(a.space.claims, claim)
			a.Disks.Name(claim.Paths...)
			return remade, nil
		case time.Since(start) > 2*orphanGrace || ctx.Err() != nil:
			return false, err
		case errors.Is(err, fs.ErrNotExist) && !r.Remove:
			// A new pod has new disks. The master knows a worker's files by their paths, so the paths must stay.
			remade = true
			if err := errors.Join(makeAll(r.Missing), scratch.Remake(scratches)); err != nil {
				return false, fmt.Errorf("its files are gone: %w", err)
			}
		case !errors.Is(err, scratch.ErrInUse):
			return false, err
		}
		for _, earlier := range r.Earlier {
			if earlier.PID > 1 && earlier.PID != os.Getpid() && identify(earlier.PID) == earlier {
				_ = syscall.Kill(earlier.PID, syscall.SIGKILL) // it may have ended just now
			}
		}
		r.Earlier = nil
	}
}

func makeAll(dirs []string) (err error) {
	for _, dir := range dirs {
		err = errors.Join(err, os.MkdirAll(dir, 0o777))
	}
	return err
}
