package runstore

import (
	"errors"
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

// diskFaults are the errors that are a disk's own, rather than the process's or one file's.
var diskFaults = []error{
	syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.EROFS, syscall.ENODEV, syscall.ENXIO, syscall.ENOENT,
	syscall.ESTALE, syscall.ENOTCONN, syscall.ECONNABORTED, syscall.EACCES, syscall.EPERM, syscall.EBADMSG,
}

func isDiskFault(err error) bool {
	return slices.ContainsFunc(diskFaults, func(fault error) bool { return errors.Is(err, fault) })
}

// hasOtherThan reports whether stripes can go elsewhere. The caller has the lock.
func (d *disks) hasOtherThan(one *runDisk) bool {
	return slices.ContainsFunc(d.list, func(other *runDisk) bool { return other != one && !other.dropped })
}

// dropIfFailed is given the outcome of writing to a disk. The caller has the lock.
func (d *disks) dropIfFailed(failed *runDisk, err error) error {
	if !isDiskFault(err) || !d.hasOtherThan(failed) {
		return err
	}
	drop := &DiskError{Dir: failed.dir, Err: err}
	if !failed.dropped {
		failed.dropped = true
		d.unreported = append(d.unreported, drop)
	}
	return drop
}

// firstWithRoom drops the disks that are full before one that is not: the fastest may be the smallest. If all are
// full, a write will say so. The caller has the lock.
func (d *disks) firstWithRoom(inTurn []*runDisk, length int64) *runDisk {
	hasRoom := func(d *runDisk) bool { return disk.CheckSpaceFor(d.dir, int64(d.writers+2)*length) == nil }
	if len(inTurn) == 1 {
		return inTurn[0]
	}
	chosen := max(slices.IndexFunc(inTurn, hasRoom), 0)
	for _, full := range inTurn[:chosen] {
		volume, err := disk.VolumeOf(full.dir)
		if err == nil && volume.Free < 2*length { // or else it has room again once its writers are done
			err = fmt.Errorf("it is full: %w", syscall.ENOSPC)
		}
		_ = d.dropIfFailed(full, err) // no attempt has failed
	}
	return inTurn[chosen]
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
	if !isDiskFault(err) {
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
