package scratch

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/meter"
)

const (
	// NamePrefix starts the name of a scratch directory, and LockName is the lock file in it.
	NamePrefix = ".dsort-"
	LockName   = "lock"
	// tries bounds the retries of removing scratch, which can race with other processes.
	tries = 5
	// makeTries bounds the scratch directories that a process loses to sweeps before it has locked one.
	makeTries = 20
	// startUpPeriod is far longer than a process takes from making its scratch to locking it.
	startUpPeriod = time.Minute
)

// ErrInUse says that a scratch is a live process's.
var ErrInUse = errors.New("another process holds it")

// NamePattern matches the name of a scratch directory.
var NamePattern = regexp.MustCompile(`^\.dsort-[0-9a-f]{8}-[0-9a-f]{16}$`)

// Dir is a hidden, private directory of one process. The process holds a lock in it, which
// the kernel drops however the process ends. A free lock proves that the scratch is dead only if the
// lock would have been visible, which on a network file system it may not be. So the lock file records its reach.
type Dir struct {
	Path string
	Lock *os.File
}

// localKinds are the file systems that only one kernel can have mounted.
var localKinds = []string{"ext4", "xfs", "btrfs", "f2fs", "zfs", "overlay", "tmpfs", "ramfs", "apfs", "hfs"}

// wholeVolume is the reach of a lock that every user of its file system sees.
const wholeVolume = "\x00"

// LockReach returns a text that is the same for two processes only if they see each other's locks in dir.
// On network and FUSE file systems, that is certain only within one mount on one host.
func LockReach(dir string) string {
	volume, _ := disk.VolumeOf(dir) // a volume that cannot be inspected counts as remote
	if slices.Contains(localKinds, volume.Kind) {
		return wholeVolume
	}
	return fmt.Sprintf("%s, device %d", meter.KernelID(), volume.Device)
}

// New makes a scratch directory in parent, after removing those of dead processes there.
func New(parent string) (s *Dir, err error) {
	Sweep(parent)
	for range makeTries {
		s, err = makeScratch(parent)
		if !errors.Is(err, ErrInUse) && !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return s, err
}

func makeScratch(parent string) (*Dir, error) {
	s := &Dir{Path: filepath.Join(parent, fmt.Sprintf("%s%016x", hostPrefix(), rand.Uint64()))}
	err := os.Mkdir(s.Path, disk.PrivateDir)
	if err != nil {
		return nil, CannotWriteIn(parent, err)
	}
	reach := LockReach(parent)
	if _, err = s.tryLock(); err == nil {
		_, err = s.Lock.WriteString(reach)
	}
	if err == nil && reach != wholeVolume {
		err = disk.Optional(s.Lock.Sync()) // or other hosts would take it for a scratch that was never locked
	}
	if err != nil {
		return nil, errors.Join(CannotWriteIn(parent, err), s.Remove())
	}
	return s, nil
}

// Remake makes again the scratch directories that are gone, for Adopt. Their parents must exist, since a missing
// parent may be a disk that was not mounted again.
func Remake(paths []string) error {
	for _, path := range paths {
		err := os.Mkdir(path, disk.PrivateDir)
		if err == nil {
			err = os.WriteFile(filepath.Join(path, LockName), []byte(LockReach(path)), 0o600)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return CannotWriteIn(filepath.Dir(path), err)
		}
	}
	return nil
}

// CannotWriteIn returns an error that names the directory, in place of the hidden path in it that has failed.
func CannotWriteIn(dir string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write in %s: %w", dir, err)
}

// tryLock takes the scratch's lock. It succeeds unlocked on a file system that has no locks.
func (s *Dir) tryLock() (locked bool, err error) {
	path := filepath.Join(s.Path, LockName)
	lock, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return false, err
	}
	locked, busy := disk.TryLock(lock)
	if busy {
		return false, errors.Join(ErrInUse, lock.Close())
	}
	opened, openedErr := lock.Stat()
	named, err := os.Stat(path) // it may have been removed meanwhile, and even made anew
	if err = errors.Join(err, openedErr); err == nil && !os.SameFile(opened, named) {
		err = ErrInUse
	}
	if err != nil {
		return false, errors.Join(err, lock.Close())
	}
	s.Lock = lock
	return locked, nil
}

// hostPrefix lets a user tell which host has left a scratch on a network file system.
func hostPrefix() string {
	host, _ := os.Hostname() // without one, all hosts look alike
	return fmt.Sprintf("%s%08x-", NamePrefix, crc32.ChecksumIEEE([]byte(host)))
}

// Sweep removes dead scratch as far as it can: what it cannot remove is no reason to stop a job.
func Sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !NamePattern.MatchString(entry.Name()) {
			continue
		}
		(&Dir{Path: filepath.Join(parent, entry.Name())}).sweep()
	}
}

func (s *Dir) sweep() {
	tellsDeath := s.lockTellsDeath()
	if !tellsDeath && !s.isUnused() {
		return
	}
	locked, err := s.tryLock()
	switch {
	case err != nil:
		return
	case locked && tellsDeath:
		_ = s.Remove()
		return
	case locked:
		// A live owner makes another scratch. If the owner has just made the lock file again, the directory stays.
		_ = os.Remove(s.Lock.Name())
		_ = os.Remove(s.Path)
	}
	_ = s.Lock.Close()
}

// isUnused reports whether a scratch on a local disk has nothing yet, or nothing left, but an empty lock file.
func (s *Dir) isUnused() bool {
	entries, err := os.ReadDir(s.Path)
	return err == nil && LockReach(s.Path) == wholeVolume && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		info, err := e.Info()
		return err != nil || e.Name() != LockName || info.Size() > 0
	})
}

// lockTellsDeath reports whether the scratch is dead if this process can take its lock.
func (s *Dir) lockTellsDeath() bool {
	reach, err := os.ReadFile(filepath.Join(s.Path, LockName))
	if len(reach) > 0 {
		return string(reach) == LockReach(s.Path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	// The owner is about to lock the scratch, or died before it had put anything there.
	dir, err := os.Lstat(s.Path)
	return err == nil && time.Since(dir.ModTime()) >= startUpPeriod
}

// Remove deletes the scratch and all that it holds. Its files must be closed, since some file systems
// will not remove open ones.
func (s *Dir) Remove() (err error) {
	// The lock goes last, so that no sweep starts on what is still being removed.
	entries, _ := os.ReadDir(s.Path) // the last step reports whatever is amiss
	for _, entry := range entries {
		if entry.Name() != LockName {
			_ = os.RemoveAll(filepath.Join(s.Path, entry.Name()))
		}
	}
	var closeErr error
	if s.Lock != nil {
		closeErr = s.Lock.Close()
	}
	// Removing the lock by name lets an empty scratch go even if the process has no descriptor left for listing it.
	_ = os.Remove(filepath.Join(s.Path, LockName))
	for range tries {
		err = os.RemoveAll(s.Path)
		if !errors.Is(err, unix.ENOTEMPTY) {
			break
		}
	}
	return errors.Join(err, closeErr)
}

// lockTimeout outlasts the exit of a killed process, which keeps its locks until its memory is freed.
const lockTimeout = 2 * time.Second

// lockDir turns away the other dsort processes of this host that would write their output to dir,
// until the file is closed. It only reports a mistake early: no file's safety rests on it.
func lockDir(dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); time.Since(start) < lockTimeout; time.Sleep(10 * time.Millisecond) {
		if _, busy := disk.TryLock(f); !busy {
			return f, nil
		}
	}
	err = fmt.Errorf("output directory %s is in use by another dsort process; give each its own", dir)
	return nil, errors.Join(err, f.Close())
}

// IsOnLocalDisk reports whether a path is certain to be on a file system of this host's own.
func IsOnLocalDisk(path string) bool { return LockReach(path) == wholeVolume }
