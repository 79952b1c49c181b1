package disk

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func openDirect(path string, access int) (*os.File, error) {
	return os.OpenFile(path, access|unix.O_DIRECT|unix.O_NONBLOCK, 0)
}

const descriptors = "/proc/self/fd"

func openUnnamed(dir string, permissions os.FileMode) (*os.File, error) {
	if _, err := os.Stat(descriptors); err != nil {
		return nil, err
	}
	return os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, permissions)
}

// LinkUnnamed gives a name to a file from CreateUnnamed.
func LinkUnnamed(f *os.File, path string) error {
	from := fmt.Sprintf("%s/%d", descriptors, f.Fd())
	return unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}

func renameExclusive(from, to string) error {
	return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
}

// uninterrupted repeats a call that a signal has cut short, as package os does for its own.
func uninterrupted(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // The calls return bare numbers.
			return err
		}
	}
}

func allocate(f *os.File, offset, length int64) error {
	return uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), 0, offset, length) })
}

func deallocate(f *os.File, offset, length int64) error {
	const mode = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	return uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), mode, offset, length) })
}

func writeBack(f *os.File, offset, length int64, wait bool) error {
	flags := unix.SYNC_FILE_RANGE_WRITE
	if wait {
		flags = unix.SYNC_FILE_RANGE_WRITE_AND_WAIT
	}
	return uninterrupted(func() error { return unix.SyncFileRange(int(f.Fd()), offset, length, flags) })
}

func dropCache(f *os.File, offset, length int64) error {
	return unix.Fadvise(int(f.Fd()), offset, length, unix.FADV_DONTNEED)
}

// ReadsAreRandom turns the kernel's read-ahead off.
func (f *File) ReadsAreRandom() {
	_ = unix.Fadvise(int(f.OS.Fd()), 0, 0, unix.FADV_RANDOM) // only a hint
}

// populateAtOnce reads and maps pages in one call, which Linux has from 5.14 on.
func populateAtOnce(mapped []byte) error { return unix.Madvise(mapped, unix.MADV_POPULATE_READ) }

// populateForWriting faults pages in as a write would, but changes no byte.
func populateForWriting(mapped []byte) error {
	err := uninterrupted(func() error { return unix.Madvise(mapped, unix.MADV_POPULATE_WRITE) })
	if errors.Is(err, unix.EFAULT) {
		return unix.EIO // the kernel tells no more of why the file system refused
	}
	return err
}

// faultsToFill returns how many faults it takes to write to every page of a mapping.
func faultsToFill(mapped []byte) int {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.Rusage
	err := errors.Join(unix.Getrusage(unix.RUSAGE_THREAD, &before), populateForWriting(mapped),
		unix.Getrusage(unix.RUSAGE_THREAD, &after))
	faults := int(after.Minflt + after.Majflt - before.Minflt - before.Majflt)
	if err != nil || faults == 0 { // some sandboxes count none
		return math.MaxInt
	}
	return faults
}

// revalidate makes a network file system ask its server for a file's attributes.
func revalidate(path string) {
	// Where the call fails, the cached attributes are the best to be had.
	_ = unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, &unix.Statx_t{})
}

// blockSize returns the unit of the counts of blocks, which on NFS and FUSE is not Bsize.
func blockSize(stat *unix.Statfs_t) int64 { return cmp.Or(stat.Frsize, stat.Bsize) }

var fileSystems = map[uint32]string{
	unix.EXT4_SUPER_MAGIC: "ext4", unix.XFS_SUPER_MAGIC: "xfs", unix.BTRFS_SUPER_MAGIC: "btrfs",
	unix.F2FS_SUPER_MAGIC: "f2fs", 0x2fc12fc1: "zfs", unix.OVERLAYFS_SUPER_MAGIC: "overlay",
	unix.TMPFS_MAGIC: "tmpfs", unix.RAMFS_MAGIC: "ramfs", unix.NFS_SUPER_MAGIC: "nfs",
	unix.CIFS_SUPER_MAGIC: "smbfs", unix.SMB2_SUPER_MAGIC: "smbfs", unix.CEPH_SUPER_MAGIC: "ceph",
	unix.FUSE_SUPER_MAGIC: "fuse", unix.V9FS_MAGIC: "9p", 0x0bd00bd0: "lustre", 0x47504653: "gpfs",
	0x19830326: "beegfs",
}

func fileSystemName(stat *unix.Statfs_t) string {
	if name, known := fileSystems[uint32(stat.Type)]; known {
		return name
	}
	return fmt.Sprintf("%#x", stat.Type)
}

func threadID() int { return unix.Gettid() }
