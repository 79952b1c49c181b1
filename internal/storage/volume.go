package storage

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// Device tells the file systems of one host apart. It stands for a disk.
type Device uint64

// Volume is the file system that holds a directory.
type Volume struct {
	Kind   string
	Free   int64
	sized  bool // some file systems report no size at all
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
		sized:  volume.Blocks > 0,
		Device: Device(stat.Dev),
	}, nil
}

// InMemory reports whether the volume's files take memory rather than disk.
func (v Volume) InMemory() bool { return v.Kind == "tmpfs" || v.Kind == "ramfs" }

// Remote reports whether the volume is reached over a network.
func (v Volume) Remote() bool {
	return slices.Contains([]string{"nfs", "smbfs", "ceph", "9p", "lustre", "gpfs", "beegfs"}, v.Kind)
}

// Need is a number of bytes that will be spread evenly over some directories.
type Need struct {
	Dirs  []string
	Bytes int64
}

// CheckSpace refuses needs that add up to more than a volume has free.
func CheckSpace(needs ...Need) error {
	wanted := map[Device]int64{}
	var dirs []string
	var volumes []Volume
	for _, need := range needs {
		for _, dir := range need.Dirs {
			volume, err := VolumeOf(dir)
			if err != nil {
				return err
			}
			wanted[volume.Device] += need.Bytes / int64(len(need.Dirs))
			dirs, volumes = append(dirs, dir), append(volumes, volume)
		}
	}
	for i, volume := range volumes {
		if bytes := wanted[volume.Device]; volume.sized && bytes > volume.Free {
			return fmt.Errorf("too little disk space at %s: the job needs %s there and %s is free; "+
				"make room, or put runs on another disk with --tmp",
				dirs[i], humanize.Bytes(uint64(bytes)), humanize.Bytes(uint64(volume.Free)))
		}
	}
	return nil
}

// CheckSpaceFor refuses if the file system of dir has less than size bytes free.
func CheckSpaceFor(dir string, size int64) error {
	volume, err := VolumeOf(dir)
	if err == nil && volume.sized && volume.Free < size {
		return fmt.Errorf("it needs %s and the disk has %s free; make room or choose another disk",
			humanize.Bytes(uint64(size)), humanize.Bytes(uint64(volume.Free)))
	}
	return err
}
