package output

import (
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
)

// leastPromise stands for the size of a file that is small, or not known beforehand.
const leastPromise = 1 << 20

// devices returns the device of each directory. One that cannot be inspected fails when it is written to.
func (d *Dirs) devices() []disk.Device {
	devices := make([]disk.Device, len(d.Paths))
	for i, path := range d.Paths {
		if !d.isDropped(i) {
			volume, _ := disk.VolumeOf(path)
			devices[i] = volume.Device
		}
	}
	return devices
}

// Disks returns how many devices the directories are on.
func (d *Dirs) Disks() int { return len(slices.Compact(slices.Sorted(slices.Values(d.devices())))) }

// InUse returns the directories that have not been dropped.
func (d *Dirs) InUse() []string {
	return slices.DeleteFunc(slices.Clone(d.Paths), d.FS.Disks.IsAbandoned)
}

// inTurn returns the directories, starting with the one whose turn it is for a file.
func (d *Dirs) inTurn(index int) []int {
	dirs := make([]int, len(d.Paths))
	for i := range dirs {
		dirs[i] = (index + i) % len(dirs)
	}
	return slices.DeleteFunc(dirs, d.isDropped)
}

// find returns the directory that has the file with an index or, if none has, the one whose turn it is.
func (d *Dirs) find(index int) (dir int, found bool) {
	dirs := d.inTurn(index)
	for _, dir := range dirs {
		if _, err := d.stamp(d.placeOf(index, dir)); err == nil {
			return dir, true
		}
	}
	if len(dirs) == 0 { // a write will say that all have stalled
		return 0, false
	}
	return dirs[0], false
}

// Find returns the path of the committed file with an index.
func (d *Dirs) Find(index int) string {
	if d.InStore() && !d.Hidden {
		return d.Path(d.placeOf(index, 0))
	}
	dir, found := d.find(index)
	if !found && d.Hidden { // an earlier process has given the file its name already
		moved := *d
		moved.Hidden = false
		return moved.Find(index)
	}
	return d.Path(d.placeOf(index, dir))
}

// place picks the directory for a new file: that of the disk which would have it written soonest, so a
// slow disk gets few. The caller calls done when it writes no more.
func (d *Dirs) place(index int, size int64) (dir int, done func()) {
	// Two directories must never have files of one name.
	dir, found := d.find(index)
	// Writes that only fill the page cache say nothing of a disk, so then the directories take turns.
	measured := d.FS.Disks != nil && (d.Sync || d.FS.Cold)
	if found || len(d.Paths) == 1 || !measured {
		return dir, func() {}
	}
	isFull := func(dir int) bool { return disk.CheckSpaceFor(d.Paths[dir], size) != nil }
	dirs := slices.DeleteFunc(d.inTurn(index), isFull)
	if len(dirs) == 0 { // a write will say so
		return dir, func() {}
	}
	all, devices := d.devices(), make([]disk.Device, len(dirs))
	for i, dir := range dirs {
		devices[i] = all[dir]
	}
	size = max(size, leastPromise)
	chosen := d.FS.Disks.Promise(devices, size, time.Now())
	return dirs[chosen], func() { d.FS.Disks.Kept(devices[chosen], size) }
}
