// Package mounted tells what is behind a directory: its mount, its file system and its drives.
package mounted

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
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
		dir := resultfile.Dir{Path: name}
		for _, m := range all {
			// The deepest mount holds the directory. Of several mounts at one place, the last one does.
			if disk.IsWithin(name, m.Mountpoint) && len(m.Mountpoint) >= len(dir.Mount) {
				dir.Mount = m.Mountpoint
				dir.Device = m.Device
				dir.FileSystem = m.Fstype
			}
		}
		dir.Unmounted = isUnmounted(readText(root, "etc/fstab"), dir)
		if volume, err := disk.VolumeOf(name); err == nil {
			dir.ID = meter.DiskID(uint64(volume.Device))
			dir.Size = volume.Size
			dir.Free = volume.Free
			device := uint64(volume.Device)
			dir.Drives = drivesBelow(root, fmt.Sprintf("sys/dev/block/%d:%d", unix.Major(device), unix.Minor(device)))
		}
		dirs = append(dirs, dir)
	}
	return dirs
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
func drivesBelow(root fs.FS, dir string) (drives []resultfile.Part) {
	if readText(root, dir+"/partition") != "" {
		target, err := fs.ReadLink(root, dir)
		if err != nil {
			return nil
		}
		dir = "sys/class/block/" + path.Base(path.Dir(target))
	}
	members, _ := fs.ReadDir(root, dir+"/slaves") // the kernel keeps a device from lying below itself
	for _, member := range members {
		for _, drive := range drivesBelow(root, "sys/class/block/"+member.Name()) {
			if !slices.Contains(drives, drive) {
				drives = append(drives, drive)
			}
		}
	}
	if len(members) > 0 {
		return drives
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
