package worker

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
)

// dirs is a worker's hold on its directories. Each has a claim of its own, so that one whose disk stalls can be
// left alone.
type dirs struct {
	outputs, tmp []*scratch.Claim
	// given has each claim's directory as the user wrote it.
	given map[string][]string
	// id is the file by which the worker is known, once it has made one.
	id idFile

	mu sync.Mutex
	// failed are directories that take no more runs, and needed are those that may have a file of the output.
	failed, needed []string
	// listed says that needed is complete.
	listed bool
}

func (w *Worker) claim() error {
	w.dirs.given = map[string][]string{}
	for _, dir := range w.Outputs {
		claim, err := w.claimOne(dir, scratch.ClaimAlone, w.dirs.outputs)
		if err != nil {
			return err
		}
		w.dirs.outputs = append(w.dirs.outputs, claim)
	}
	claimTmp := scratch.ClaimExisting
	switch {
	case len(w.Tmp) > 0 || len(w.Outputs) > 0:
	case w.DefaultTmp != "":
		w.Tmp = []string{w.DefaultTmp}
		claimTmp = scratch.ClaimShared
	default:
		w.Tmp = []string{os.TempDir()}
	}
	for i, dir := range w.Tmp {
		claim, err := w.claimOne(dir, claimTmp, w.dirs.tmp)
		switch {
		case isDisksFault(err) && (len(w.dirs.tmp) > 0 || i < len(w.Tmp)-1):
			w.notef("warning: %v; going on without it", err)
		case err != nil:
			return err
		default:
			w.dirs.tmp = append(w.dirs.tmp, claim)
		}
	}
	return nil
}

// isDisksFault tells a disk that is stalled, full or broken from a path that the user has got wrong.
func isDisksFault(err error) bool {
	_, stalled := errors.AsType[*disk.StallError](err)
	faults := []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.EROFS, syscall.ENOTCONN}
	return stalled || slices.ContainsFunc(faults, func(fault error) bool { return errors.Is(err, fault) })
}

func (w *Worker) claimOne(
	dir string, how func([]string) (*scratch.Claim, error), others []*scratch.Claim,
) (*scratch.Claim, error) {
	var claim *scratch.Claim
	err := w.Disks.Guard(w.StallTimeout, "claim", dir, func() error {
		path, err := location.Resolve(dir)
		if err == nil && slices.Contains(pathsOf(others), path) {
			return fmt.Errorf("directory %s is named twice", dir)
		}
		claim, err = how([]string{dir})
		return err
	})
	if err != nil {
		return nil, err
	}
	w.dirs.given[claim.Paths[0]] = append(w.dirs.given[claim.Paths[0]], dir)
	return claim, nil
}

func pathsOf(claims []*scratch.Claim) (paths []string) {
	for _, c := range claims {
		paths = append(paths, c.Paths...)
	}
	return paths
}

func scratchOf(claims []*scratch.Claim) (paths []string) {
	for _, c := range claims {
		paths = append(paths, c.Scratch...)
	}
	return paths
}

// runDirs returns the scratch directories that hold runs.
func (w *Worker) runDirs() []string {
	claims := w.dirs.tmp
	if len(claims) == 0 {
		claims = w.dirs.outputs
	}
	w.dirs.mu.Lock()
	defer w.dirs.mu.Unlock()
	return slices.DeleteFunc(scratchOf(claims), func(dir string) bool {
		return w.Disks.IsAbandoned(dir) || slices.Contains(w.dirs.failed, dir)
	})
}

// dropForRuns keeps later lives from putting runs in a directory.
func (w *Worker) dropForRuns(scratch string) {
	w.dirs.mu.Lock()
	defer w.dirs.mu.Unlock()
	w.dirs.failed = append(w.dirs.failed, scratch)
}

// need notes that a directory has a file of the output, or is about to. It reports false if it is too late for that.
func (w *Worker) need(dir string) bool {
	w.dirs.mu.Lock()
	defer w.dirs.mu.Unlock()
	if !slices.Contains(w.dirs.needed, dir) {
		w.dirs.needed = append(w.dirs.needed, dir)
	}
	return !w.Disks.IsAbandoned(dir)
}

// hasFiles reports whether any directory may have a file of the output.
func (w *Worker) hasFiles() bool {
	w.dirs.mu.Lock()
	defer w.dirs.mu.Unlock()
	return len(w.dirs.needed) > 0
}

// noteListed says that need has been told of all that is in the output directories.
func (w *Worker) noteListed() {
	w.dirs.mu.Lock()
	defer w.dirs.mu.Unlock()
	w.dirs.listed = true
}

// abandon gives up the directory in which a call has stalled, and reports whether the worker can do without it.
func (w *Worker) abandon(stall *disk.StallError) (spare bool) {
	dir := ""
	for i, c := range slices.Concat(w.dirs.outputs, w.dirs.tmp) {
		own := c.Paths[0]
		if i >= len(w.dirs.outputs) { // a --tmp may have an input in it too
			own = c.Scratch[0]
		}
		if (disk.IsWithin(stall.Path, own) || stall.Path == c.Paths[0]) && len(c.Paths[0]) > len(dir) {
			dir = c.Paths[0]
		}
	}
	if dir == "" {
		return false
	}
	w.dirs.mu.Lock()
	w.Disks.Abandon(append(w.dirs.given[dir], dir)...)
	w.dirs.mu.Unlock()
	return w.checkDirs() == nil
}

// checkDirs refuses to go on with what is left of the directories. One that has a file of the output cannot be
// spared, since that would be there twice if it were made again.
func (w *Worker) checkDirs() error {
	hasRunDirs, outputs := len(w.runDirs()) > 0, pathsOf(w.dirs.outputs)
	w.dirs.mu.Lock()
	defer w.dirs.mu.Unlock()
	needed := w.dirs.needed
	if !w.dirs.listed {
		needed = outputs
	}
	if !hasRunDirs || slices.ContainsFunc(needed, w.Disks.IsAbandoned) ||
		len(outputs) > 0 && len(slices.DeleteFunc(outputs, w.Disks.IsAbandoned)) == 0 {
		return errors.New("too many of its disks have stalled or failed")
	}
	return nil
}

// release goes from the last directory to the first, since an earlier claim may have made a later one's parent.
// It leaves the scratch on a disk that has stalled or failed to the next job there.
func (w *Worker) release(succeeded bool) (err error) {
	for i, c := range slices.Backward(slices.Concat(w.dirs.outputs, w.dirs.tmp)) {
		keepDir := succeeded && i < len(w.dirs.outputs)
		// The job has finished without an output disk that it gave up, but the disk may have come back since.
		isMarked := keepDir && w.Disks.IsAbandoned(c.Paths[0])
		failure := w.Disks.Guard(w.StallTimeout, "clean up", c.Paths[0], func() (err error) {
			if isMarked {
				err = output.RemoveMarkers(disk.FS{}, c.Paths[0], string(w.latest.Job))
			}
			return errors.Join(err, c.Release(keepDir))
		})
		_, stalled := errors.AsType[*disk.StallError](failure)
		if stalled && isMarked {
			w.notef("warning: %s stays marked as unfinished, but holds no part of the output", c.Paths[0])
		}
		if stalled || failure != nil && !slices.Contains(w.runDirs(), c.Scratch[0]) && i >= len(w.dirs.outputs) {
			w.notef("warning: %s is left behind, since its disk does not work", c.Scratch[0])
		} else {
			err = errors.Join(err, failure)
		}
	}
	return err
}
