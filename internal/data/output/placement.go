package output

import (
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
)

// leastPromise stands for the size of a file that is small, or not known beforehand.
const leastPromise = 1 << 20

// Disks returns how many devices the directories are on.
func (d *Dirs) Disks() int {
	devices := map[disk.Device]bool{}
	for dir, path := range d.Paths {
		var volume disk.Volume
		if !d.isDropped(dir) {
			volume, _ = disk.VolumeOf(path) // a directory that cannot be inspected fails when it is written to
		}
		devices[volume.Device] = true
	}
	return len(devices)
}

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
	if len(dirs) == 0 { // a write will report that all disks have stalled
		return 0, false
	}
	return dirs[0], false
}

// Find returns the path of the committed file with an index.
func (d *Dirs) Find(index int) string {
	if len(d.Paths) == 1 && !d.Hidden {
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

// place picks the directory for a new file: the one whose disk would finish writing it soonest, so that a
// slow disk gets few files. The caller calls done after its last write.
func (d *Dirs) place(index int, size int64) (dir int, done func()) {
	if len(d.Paths) == 1 {
		return 0, func() {}
	}
	// Two directories must never have files of one name.
	dir, found := d.find(index)
	// Writes that only fill the page cache say nothing about the speed of a disk, so then the directories take turns.
	measured := d.FS.Disks != nil && (d.Sync || d.FS.Cold)
	if found || !measured {
		return dir, func() {}
	}
	var targets []disk.Target
	for _, dir := range d.inTurn(index) {
		if volume, err := disk.VolumeOf(d.Paths[dir]); err == nil && volume.HasRoomFor(size) {
			targets = append(targets, disk.Target{Dir: d.Paths[dir], Device: volume.Device})
		}
	}
	if len(targets) == 0 { // a write will report that all are full
		return dir, func() {}
	}
	chosen, done := d.FS.Disks.Choose(targets, max(size, leastPromise), disk.SoonestDone, time.Now())
	return slices.Index(d.Paths, targets[chosen].Dir), done
}
