package disk

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// CreateLocked makes a file that only its owner can read, at a path that must be free, and leaves it open.
// The file gets its name only after it is locked and head is on the disk, so no process and no crash ever finds the
// name without them.
func (d FS) CreateLocked(path string, head []byte) (*File, error) {
	dir := filepath.Dir(path)
	// A file with no name leaves nothing behind even on SIGKILL.
	f, err := d.CreateUnnamed(dir, path, PrivateFile)
	giveName := func() error { return LinkUnnamed(f.OS, path) }
	if err != nil {
		if f.OS, err = os.CreateTemp(dir, ".dsort-new-"); err != nil {
			return nil, err
		}
		d.Disks.opened(f)
		defer func() { _ = os.Remove(f.OS.Name()) }() // after success, the hidden name is gone already
		giveName = func() error { return RenameNew(f.OS.Name(), path) }
	}
	TryLock(f.OS) // no other process has the file yet, so this fails only where there are no locks
	err = f.WriteAt(head, 0)
	if err == nil {
		err = f.Sync()
	}
	if err == nil {
		err = f.do("create", giveName)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// TryLock takes a file's lock, and reports whether that succeeded and whether another process holds the lock. On
// a file system without locks, both results are false.
func TryLock(f *os.File) (locked, busy bool) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	return err == nil, errors.Is(err, unix.EWOULDBLOCK)
}
