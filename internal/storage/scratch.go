package storage

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	lockName = "lock"
	// tries bounds the retries of removing scratch, which can race with other processes.
	tries = 5
	// infancy is far longer than a process takes from making its scratch to locking it.
	infancy = time.Minute
)

var scratchName = regexp.MustCompile(`^\.dsort-[0-9a-f]{8}-[0-9a-f]{16}$`)

// Scratch is a hidden directory that belongs to one process. The process holds a lock in it, which
// the kernel drops however the process ends, so a later one can tell that the scratch is dead.
type Scratch struct {
	Path string
	lock *os.File
}

// NewScratch makes a scratch directory in parent, after removing those of dead processes there.
func NewScratch(parent string) (*Scratch, error) {
	Sweep(parent)
	s := &Scratch{Path: filepath.Join(parent, fmt.Sprintf("%s%016x", hostPrefix(), rand.Uint64()))}
	err := os.Mkdir(s.Path, 0o777)
	if err == nil {
		if _, err = s.claim(); err == nil {
			_ = s.lock.Truncate(1) // without this mark, a sweep only comes later
			return s, nil
		}
		_ = os.RemoveAll(s.Path) // the first error says more
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return nil, fmt.Errorf("cannot write in %s: %w", parent, err)
}

// claim takes the scratch's lock. It succeeds unlocked on a file system that has no locks.
func (s *Scratch) claim() (locked bool, err error) {
	path := filepath.Join(s.Path, lockName)
	if s.lock, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600); err != nil {
		return false, err
	}
	lockErr := unix.Flock(int(s.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if _, err = os.Stat(path); errors.Is(lockErr, unix.EWOULDBLOCK) {
		err = lockErr
	}
	if err != nil {
		return false, cmp.Or(err, s.lock.Close())
	}
	return lockErr == nil, nil
}

func hostPrefix() string {
	host, _ := os.Hostname() // without one, all hosts look alike
	return fmt.Sprintf(".dsort-%08x-", crc32.ChecksumIEEE([]byte(host)))
}

// Sweep removes dead scratch as far as it can: what it cannot remove is no reason to stop a job.
func Sweep(parent string) {
	ownPrefix := hostPrefix()
	entries, _ := os.ReadDir(parent)
	volume, _ := VolumeOf(parent)
	// Locks may not reach from one host to another.
	anyHost := !volume.Remote() && volume.Kind != "fuse"
	for _, entry := range entries {
		if !entry.IsDir() || !scratchName.MatchString(entry.Name()) || !anyHost && !strings.HasPrefix(entry.Name(), ownPrefix) {
			continue
		}
		s := Scratch{Path: filepath.Join(parent, entry.Name())}
		if s.isNewborn() {
			continue
		}
		if locked, err := s.claim(); locked {
			_ = s.Remove()
		} else if err == nil {
			_ = s.lock.Close()
		}
	}
}

// isNewborn reports whether the scratch's owner may be about to lock it. Once it has, it gives the
// lock file a size.
func (s *Scratch) isNewborn() bool {
	if lock, err := os.Lstat(filepath.Join(s.Path, lockName)); err == nil && lock.Size() > 0 {
		return false
	}
	dir, err := os.Lstat(s.Path)
	return err != nil || time.Since(dir.ModTime()) < infancy
}

// Remove deletes the scratch and all in it. Its files must be closed, since some file systems
// will not remove open ones.
func (s *Scratch) Remove() (err error) {
	// The lock goes last, so that no sweep starts on what is still being removed.
	entries, _ := os.ReadDir(s.Path) // the last step reports whatever is amiss
	for _, entry := range entries {
		if entry.Name() != lockName {
			_ = os.RemoveAll(filepath.Join(s.Path, entry.Name()))
		}
	}
	closeErr := s.lock.Close()
	for range tries {
		if err = os.RemoveAll(s.Path); !errors.Is(err, unix.ENOTEMPTY) {
			break
		}
	}
	return cmp.Or(err, closeErr)
}

// lockPatience outlasts the exit of a killed process, which keeps its locks until its memory is freed.
const lockPatience = 2 * time.Second

// LockDir keeps other dsort processes from writing their output to dir until the file is closed.
func LockDir(dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); time.Since(start) < lockPatience; time.Sleep(10 * time.Millisecond) {
		if !errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			return f, nil
		}
	}
	return nil, cmp.Or(fmt.Errorf("output directory %s is in use by another dsort process; give each its own", dir), f.Close())
}
