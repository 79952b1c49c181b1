// Package mounted tells what is behind a directory: its mount, its file system and its drives.
package mounted

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/common"
	mounts "github.com/shirou/gopsutil/v4/disk"
	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// DescribeDirs returns what is behind each directory, as far as the system tells. The paths must be absolute, without
// links.
func DescribeDirs(ctx context.Context, paths []string) (dirs []resultfile.Dir) {
	// By default gopsutil lists the mounts of process 1, which lack those that are private to a job.
	ctx = context.WithValue(ctx, common.EnvKey, common.EnvMap{common.HostProcMountinfo: "/proc/self/mountinfo"})
	all, _ := mounts.PartitionsWithContext(ctx, true) // a benchmark can run without the list
	root := os.DirFS("/")
	for _, name := range paths {
		mount := mountOf(all, name)
		dir := resultfile.Dir{Path: name, Mount: mount.Mountpoint, Device: mount.Device, FileSystem: mount.Fstype}
		dir.Unmounted = isUnmounted(readText(root, "etc/fstab"), dir)
		if volume, err := disk.VolumeOf(name); err == nil {
			dir.ID = meter.DiskID(uint64(volume.Device))
			dir.Size = volume.Size
			dir.Free = volume.Free
			dir.Drives = drivesOf(root, all, name)
		}
		dirs = append(dirs, dir)
	}
	return dirs
}

// mountOf returns the mount that holds a directory, which is the deepest. Of several at one place, it is the last.
func mountOf(all []mounts.PartitionStat, dir string) (holder mounts.PartitionStat) {
	for _, m := range all {
		if disk.IsWithin(dir, m.Mountpoint) && len(m.Mountpoint) >= len(holder.Mountpoint) {
			holder = m
		}
	}
	return holder
}

// drivesOf returns the drives that take what is written in a directory.
func drivesOf(root fs.FS, all []mounts.PartitionStat, dir string) []resultfile.Part {
	mount := mountOf(all, dir)
	if mount.Fstype == "overlay" {
		// A container cannot see its upper directory, and so has no drives.
		dir = upperDir(readText(root, "proc/self/mountinfo"), mount.Mountpoint)
		mount = mountOf(all, dir)
	}
	volume, err := disk.VolumeOf(dir)
	if err != nil {
		return nil
	}
	if volume.Kind == "btrfs" { // its device number is no block device's
		member, _ := filepath.EvalSymlinks(mount.Device) // a device that cannot be seen is in no pool
		return drivesOfPool(root, path.Base(member))
	}
	device := uint64(volume.Device)
	return drivesBelow(root, fmt.Sprintf("sys/dev/block/%d:%d", unix.Major(device), unix.Minor(device)))
}

// upperDir returns the directory that takes an overlay's writes. gopsutil drops the options that name it.
func upperDir(mountinfo, mountPoint string) (dir string) {
	const pointField = 4
	unescape := strings.NewReplacer(`\040`, " ").Replace
	for line := range strings.Lines(mountinfo) {
		fields := strings.Fields(line)
		if len(fields) <= pointField || unescape(fields[pointField]) != mountPoint {
			continue
		}
		for option := range strings.SplitSeq(fields[len(fields)-1], ",") {
			if upper, isUpper := strings.CutPrefix(option, "upperdir="); isUpper && path.IsAbs(upper) {
				dir = unescape(upper)
			}
		}
	}
	return dir
}

// drivesOfPool returns the drives of the btrfs file system that has a block device among its members.
func drivesOfPool(root fs.FS, member string) []resultfile.Part {
	pools, _ := fs.Glob(root, "sys/fs/btrfs/*/devices") // the pattern is sound
	for _, pool := range pools {
		members, _ := fs.ReadDir(root, pool) // a pool that has just gone has none
		if slices.ContainsFunc(members, func(m fs.DirEntry) bool { return m.Name() == member }) {
			return drivesOfMembers(root, members)
		}
	}
	return nil
}

// drivesOfMembers returns the drives below some block devices, each once.
func drivesOfMembers(root fs.FS, members []fs.DirEntry) (drives []resultfile.Part) {
	for _, member := range members {
		for _, drive := range drivesBelow(root, "sys/class/block/"+member.Name()) {
			if !slices.Contains(drives, drive) {
				drives = append(drives, drive)
			}
		}
	}
	return drives
}

// isUnmounted reports whether fstab has a mount point that holds a directory, below the one that holds it now.
func isUnmounted(fstab string, dir resultfile.Dir) bool {
	for line := range strings.Lines(fstab) {
		fields := strings.Fields(line)
		if len(fields) < 4 || strings.HasPrefix(fields[0], "#") || strings.Contains(fields[3], "noauto") {
			continue
		}
		point := path.Clean(strings.ReplaceAll(fields[1], `\040`, " "))
		if path.IsAbs(point) && disk.IsWithin(dir.Path, point) && dir.Mount != "" && len(point) > len(dir.Mount) {
			return true
		}
	}
	return false
}

// drivesBelow returns the drives at the bottom of a block device, given its directory in sysfs.
func drivesBelow(root fs.FS, dir string) []resultfile.Part {
	if readText(root, dir+"/partition") != "" {
		target, err := fs.ReadLink(root, dir)
		if err != nil {
			return nil
		}
		dir = "sys/class/block/" + path.Base(path.Dir(target))
	}
	members, _ := fs.ReadDir(root, dir+"/slaves") // the kernel keeps a device from lying below itself
	if len(members) > 0 {
		return drivesOfMembers(root, members)
	}
	for field := range strings.FieldsSeq(readText(root, dir+"/uevent")) {
		if name, isName := strings.CutPrefix(field, "DEVNAME="); isName {
			return []resultfile.Part{{
				Name: "/dev/" + name, Model: readText(root, dir+"/device/model"), Serial: serialOf(root, dir),
			}}
		}
	}
	return nil
}

// serialOf returns a drive's serial number. NVMe and virtio each have a file for it. SCSI and SATA have a page of vital
// product data, which starts with a header.
func serialOf(root fs.FS, dir string) string {
	const header = 4
	page, _ := fs.ReadFile(root, dir+"/device/vpd_pg80")
	return cmp.Or(readText(root, dir+"/device/serial"), readText(root, dir+"/serial"),
		strings.Trim(string(page[min(header, len(page)):]), " \x00"))
}

// readText returns a file's content without the space around it, or nothing if the file cannot be read.
func readText(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(data))
}
