package runstore

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/dsort/dsort/internal/data/disk"
)

// DiskError says that one of several disks has filled or failed, and gets no more runs. Another attempt will use
// the others.
type DiskError struct {
	Dir string
	// Unreadable says that it has lost what it had. Every run has stripes on every disk, so that is all of them.
	Unreadable bool
	Err        error
}

func (e *DiskError) Error() string { return e.Err.Error() }

// hasOtherThan reports whether stripes can go elsewhere. The caller has the lock.
func (d *disks) hasOtherThan(one *runDisk) bool {
	return slices.ContainsFunc(d.list, func(other *runDisk) bool { return other != one && !other.dropped })
}

// dropIfFailed is given the outcome of writing to a disk. The caller has the lock.
func (d *disks) dropIfFailed(failed *runDisk, err error) error {
	if !disk.IsFailureInUse(err) || !d.hasOtherThan(failed) {
		return err
	}
	drop := &DiskError{Dir: failed.dir, Err: err}
	if !failed.dropped {
		failed.dropped = true
		d.unreported = append(d.unreported, drop)
	}
	return drop
}

// withRoom returns the disks that have room for another stripe, and drops those that are full. If none has room, it
// returns them all, and a write will report that. The caller has the lock.
func (d *disks) withRoom(inTurn []*runDisk, length int64) []*runDisk {
	if len(inTurn) == 1 {
		return inTurn
	}
	var roomy []*runDisk
	failures := make([]error, len(inTurn))
	for i, candidate := range inTurn {
		volume, err := disk.VolumeOf(candidate.dir)
		switch {
		case err != nil:
			failures[i] = err
		case volume.HasRoomFor(int64(candidate.writers+2) * length):
			roomy = append(roomy, candidate)
		case volume.Free < 2*length: // or else the disk has room again once its writers are done
			failures[i] = fmt.Errorf("it is full: %w", syscall.ENOSPC)
		}
	}
	if len(roomy) == 0 {
		return inTurn
	}
	for i, err := range failures {
		_ = d.dropIfFailed(inTurn[i], err) // no attempt has failed
	}
	return roomy
}

// failedWrite is given the outcome of writing to the file.
func (f *stripeFile) failedWrite(err error) error {
	if err == nil {
		return nil
	}
	f.all.mu.Lock()
	defer f.all.unlock()
	return f.all.dropIfFailed(f.disk, err)
}

// failedRead is given the outcome of reading the file.
func (f *stripeFile) failedRead(err error) error {
	if !disk.IsFailureInUse(err) {
		return err
	}
	f.all.mu.Lock()
	defer f.all.unlock()
	if !f.disk.unreadable && f.all.hasOtherThan(f.disk) {
		f.disk.dropped = true
		f.disk.unreadable = true
		f.all.unreported = append(f.all.unreported, &DiskError{Dir: f.disk.dir, Unreadable: true, Err: err})
	}
	return err
}
