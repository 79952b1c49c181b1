package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// Device tells the file systems of one host apart. It stands for a disk.
type Device uint64

// Volume is the file system that holds a directory.
type Volume struct {
	Kind   string
	Free   int64
	Size   int64 // zero for a file system that reports none
	Device Device
}

// VolumeOf describes the file system of dir.
func VolumeOf(dir string) (Volume, error) {
	var volume unix.Statfs_t
	var stat unix.Stat_t
	if err := unix.Statfs(dir, &volume); err != nil {
		return Volume{}, fmt.Errorf("cannot inspect %s: %w", dir, err)
	}
	if err := unix.Stat(dir, &stat); err != nil {
		return Volume{}, fmt.Errorf("cannot inspect %s: %w", dir, err)
	}
	return Volume{
		Kind:   fileSystemName(&volume),
		Free:   int64(volume.Bavail) * blockSize(&volume),
		Size:   int64(volume.Blocks) * blockSize(&volume),
		Device: Device(stat.Dev),
	}, nil
}

// InMemory reports whether the volume's files take memory rather than disk.
func (v Volume) InMemory() bool { return v.Kind == "tmpfs" || v.Kind == "ramfs" }

// Remote reports whether the volume is reached over a network.
func (v Volume) Remote() bool {
	return slices.Contains([]string{"nfs", "smbfs", "ceph", "9p", "lustre", "gpfs", "beegfs"}, v.Kind)
}

// HasRoomFor reports whether size bytes fit on the volume, which is assumed if the volume reports no size.
func (v Volume) HasRoomFor(size int64) bool { return v.Size == 0 || v.Free >= size }

// Need is a number of bytes to spread over some directories: evenly, or with Anywhere, wherever there is room.
type Need struct {
	Dirs     []string
	Bytes    int64
	Anywhere bool
	// Beside is the size of an earlier result that must stay until these bytes are written.
	Beside int64
}

// CheckSpace refuses needs that add up to more than the volumes have free, or than a Quota allows. Needs that go
// Anywhere must come last.
func CheckSpace(needs ...Need) error {
	taken := map[boundID]int64{}
	var beside int64
	for _, need := range needs {
		beside += need.Beside
		groups := [][]string{need.Dirs}
		if !need.Anywhere {
			groups = slices.Collect(slices.Chunk(need.Dirs, 1))
		}
		for _, dirs := range groups {
			err := takeSpace(dirs, need.Bytes/int64(len(groups)), taken)
			if err != nil && beside > 0 {
				return fmt.Errorf("%w; the earlier result (%s) stays until the new one is complete, "+
					"so both must fit, unless you remove it first", err, humanize.Bytes(uint64(beside)))
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// takeSpace books bytes on the volumes of some directories, and fails if they do not have the room.
func takeSpace(dirs []string, bytes int64, taken map[boundID]int64) error {
	missing := bytes
	var free int64
	var reason string
	seen := map[boundID]bool{}
	left := func(b bound) int64 { return b.free - taken[b.id] }
	for _, dir := range dirs {
		bounds, err := boundsOf(dir)
		if len(bounds) == 0 {
			return err
		}
		tightest := slices.MinFunc(bounds, func(a, b bound) int { return cmp.Compare(left(a), left(b)) })
		if seen[tightest.id] {
			continue
		}
		seen[tightest.id] = true
		share := max(min(missing, left(tightest)), 0)
		missing -= share
		for _, b := range bounds {
			taken[b.id] += share
		}
		free += tightest.free
		if tightest.reason != "" {
			reason = " (" + tightest.reason + ")"
		}
	}
	if missing > 0 && len(dirs) > 0 {
		return fmt.Errorf("too little disk space at %s: the job needs %s there and %s is free%s; "+
			"make room, or put runs on another disk with --tmp",
			strings.Join(dirs, " and "), humanize.Bytes(uint64(free+missing)), humanize.Bytes(uint64(free)), reason)
	}
	return nil
}

// CheckSpaceFor refuses if the file system of dir has less than size bytes free.
func CheckSpaceFor(dir string, size int64) error {
	volume, err := VolumeOf(dir)
	if err == nil && !volume.HasRoomFor(size) {
		return fmt.Errorf("it needs %s and the disk has %s free; make room or choose another disk",
			humanize.Bytes(uint64(size)), humanize.Bytes(uint64(volume.Free)))
	}
	return err
}

// FileID tells a file from all others on its host.
type FileID struct {
	Device Device
	Inode  uint64
}

// IDOf returns the id of a file.
func IDOf(info fs.FileInfo) FileID {
	st := info.Sys().(*syscall.Stat_t)
	return FileID{Device: Device(st.Dev), Inode: st.Ino}
}

// MaxDevices is how many devices a process uses at once. File systems such as btrfs show many that are not disks.
const MaxDevices = 32

// diskErrors are the errors of a disk that is full or broken, rather than of a process, a path or a file.
var diskErrors = []syscall.Errno{
	syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.EROFS, syscall.ENODEV, syscall.ENXIO, syscall.ESTALE,
	syscall.ENOTCONN, syscall.ECONNABORTED, syscall.EBADMSG,
}

// IsFailure reports whether an error shows that a disk has stalled, filled or broken.
func IsFailure(err error) bool {
	_, stalled := errors.AsType[*StallError](err)
	return stalled || slices.ContainsFunc(diskErrors, func(e syscall.Errno) bool { return errors.Is(err, e) })
}

// IsFailureInUse is like IsFailure, for a directory that has worked before. If that is now missing or forbidden, its
// disk has been unmounted. In a directory that never worked, the same errors mean that the user has got the path wrong.
func IsFailureInUse(err error) bool {
	return IsFailure(err) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

// CountsCachedReads reports whether the kernel counts every read of the file system as a process's block I/O, as it
// does with OpenZFS even for a read that the file system's own cache serves.
func (v Volume) CountsCachedReads() bool { return v.Kind == "zfs" }
