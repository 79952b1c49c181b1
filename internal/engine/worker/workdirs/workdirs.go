// Package workdirs keeps a worker's hold on its directories.
package workdirs

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/engine/task"
)

// Dirs is a worker's hold on its directories. Each directory has a claim of its own, so that one whose disk stalls can
// be left alone.
type Dirs struct {
	Disks        *disk.Disks
	StallTimeout time.Duration
	// KeepsID says that the worker may come back at another address, and so leaves its id with its output.
	KeepsID bool
	Note    func(text string)

	outputs, tmp []*scratch.Claim
	// given has each claim's directory as the user wrote it.
	given map[string][]string
	// id is the file by which the worker is known, once it has made one.
	id idFile

	mu sync.Mutex
	// failed are the directories that take no more runs, and needed are those that may have a file of the output.
	failed, needed []string
	// listed says that needed is complete.
	listed bool
}

// Claim locks the directories. It does without a tmp directory whose disk does not work, as long as another is left.
func (d *Dirs) Claim(outputs, tmp []string, claimTmp func([]string) (*scratch.Claim, error)) error {
	d.given = map[string][]string{}
	for _, dir := range outputs {
		claim, err := d.claimOne(dir, scratch.ClaimAlone, d.outputs)
		if err != nil {
			return err
		}
		d.outputs = append(d.outputs, claim)
	}
	for i, dir := range tmp {
		claim, err := d.claimOne(dir, claimTmp, d.tmp)
		switch {
		case disk.IsFailure(err) && (len(d.tmp) > 0 || i < len(tmp)-1):
			d.warnf("%v; going on without it", err)
		case err != nil:
			return err
		default:
			d.tmp = append(d.tmp, claim)
		}
	}
	return nil
}

func (d *Dirs) warnf(format string, args ...any) { d.Note("warning: " + fmt.Sprintf(format, args...)) }

func (d *Dirs) claimOne(
	dir string, how func([]string) (*scratch.Claim, error), others []*scratch.Claim,
) (*scratch.Claim, error) {
	var claim *scratch.Claim
	err := d.Disks.Guard(d.StallTimeout, "claim", dir, func() error {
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
	d.given[claim.Paths[0]] = append(d.given[claim.Paths[0]], dir)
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

// Outputs returns the output directories.
func (d *Dirs) Outputs() []string { return pathsOf(d.outputs) }

// Staging returns the scratch directory in each output directory.
func (d *Dirs) Staging() []string { return scratchOf(d.outputs) }

// Sync makes the locks and the id outlast a power cut.
func (d *Dirs) Sync(fs disk.FS) {
	for _, c := range slices.Concat(d.outputs, d.tmp) {
		if !d.Disks.IsAbandoned(c.Paths[0]) {
			_ = c.Sync(fs) // a disk that fails shows that when it is used
		}
	}
}

// ForRuns returns the scratch directories that hold runs.
func (d *Dirs) ForRuns() []string {
	claims := d.tmp
	if len(claims) == 0 {
		claims = d.outputs
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(scratchOf(claims), func(dir string) bool {
		return d.Disks.IsAbandoned(dir) || slices.Contains(d.failed, dir)
	})
}

// DropForRuns keeps later incarnations from putting runs in a directory.
func (d *Dirs) DropForRuns(scratch string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failed = append(d.failed, scratch)
}

// Need notes that a directory has a file of the output, or soon will. It returns false if that directory is abandoned.
func (d *Dirs) Need(dir string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Contains(d.needed, dir) {
		d.needed = append(d.needed, dir)
	}
	return !d.Disks.IsAbandoned(dir)
}

// HasFiles reports whether any directory may have a file of the output.
func (d *Dirs) HasFiles() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.needed) > 0
}

// NoteListed says that Need has been told of all that is in the output directories.
func (d *Dirs) NoteListed() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.listed = true
}

// Abandon gives up the directory in which a call has stalled, and reports whether the worker can do without it.
func (d *Dirs) Abandon(stall *disk.StallError) (spare bool) {
	dir := ""
	for i, c := range slices.Concat(d.outputs, d.tmp) {
		own := c.Paths[0]
		if i >= len(d.outputs) { // a --tmp may also hold an input, whose stall cannot be spared
			own = c.Scratch[0]
		}
		if (disk.IsWithin(stall.Path, own) || stall.Path == c.Paths[0]) && len(c.Paths[0]) > len(dir) {
			dir = c.Paths[0]
		}
	}
	if dir == "" {
		return false
	}
	d.mu.Lock()
	d.Disks.Abandon(append(d.given[dir], dir)...)
	d.mu.Unlock()
	return d.Check() == nil
}

// Check refuses to go on with what is left of the directories. A directory with a file of the output cannot be
// spared, since the file would be there twice if it were made again.
func (d *Dirs) Check() error {
	hasRunDirs := len(d.ForRuns()) > 0
	outputs := d.Outputs()
	d.mu.Lock()
	defer d.mu.Unlock()
	needed := d.needed
	if !d.listed {
		needed = outputs
	}
	if !hasRunDirs || slices.ContainsFunc(needed, d.Disks.IsAbandoned) ||
		len(outputs) > 0 && len(slices.DeleteFunc(outputs, d.Disks.IsAbandoned)) == 0 {
		return errors.New("too many of its disks have stalled or failed")
	}
	return nil
}

// Release gives the directories back, from the last to the first, since an earlier claim may have made a later one's
// parent. Scratch on a disk that has stalled or failed is left for the next job there to remove.
func (d *Dirs) Release(job task.JobID, succeeded bool) (err error) {
	for i, c := range slices.Backward(slices.Concat(d.outputs, d.tmp)) {
		keepDir := succeeded && i < len(d.outputs)
		// The job has finished without an output disk that it gave up, but the disk may have come back since.
		isMarked := keepDir && d.Disks.IsAbandoned(c.Paths[0])
		failure := d.Disks.Guard(d.StallTimeout, "clean up", c.Paths[0], func() (err error) {
			if isMarked {
				err = output.RemoveMarkers(disk.FS{}, c.Paths[0], string(job))
			}
			return errors.Join(err, c.Release(keepDir))
		})
		_, stalled := errors.AsType[*disk.StallError](failure)
		if stalled && isMarked {
			d.warnf("%s stays marked as unfinished, but holds no part of the output", c.Paths[0])
		}
		if stalled || failure != nil && !slices.Contains(d.ForRuns(), c.Scratch[0]) && i >= len(d.outputs) {
			d.warnf("%s is left behind, since its disk does not work", c.Scratch[0])
		} else {
			err = errors.Join(err, failure)
		}
	}
	return err
}
