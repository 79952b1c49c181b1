package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// SameFile reports whether two paths lead to one file or directory. Unlike os.SameFile, it also finds one that is
// reached through two mounts of a file server, or through a mount and on the server's own disk. Each of those has a
// device number of its own, but they show the same inode number and the same times.
func SameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	switch {
	case errA != nil || errB != nil || IDOf(infoA).Inode != IDOf(infoB).Inode:
		return false
	case os.SameFile(infoA, infoB):
		return true
	case !isView(a) && !isView(b): // a snapshot has the numbers and the times of its origin
		return false
	}
	return lookAlike(statAfresh, a, b)
}

// lookAlike reports whether two paths have the same attributes at one moment. A directory in which others are working
// may change between two looks, so those are repeated.
func lookAlike(stat func(path string) (attributes, error), a, b string) bool {
	const looks = 5
	for range looks {
		before, errBefore := stat(a)
		other, errOther := stat(b)
		after, errAfter := stat(a)
		switch {
		case errBefore != nil || errOther != nil || errAfter != nil:
			return false
		case other == before || other == after:
			return true
		case before == after:
			return false
		}
	}
	return false
}

// isView reports whether a path is on a file system that shows the files of another.
func isView(path string) bool {
	volume, _ := VolumeOf(path) // a volume that cannot be inspected is of no kind
	return volume.Remote() || volume.Kind == "fuse" || volume.Kind == "overlay"
}

// attributes are what two views of one file agree on.
type attributes struct {
	size              int64
	modified, changed int64 // in nanoseconds
}

// statAfresh returns a file's attributes as its server has them, and not as a mount has cached them.
func statAfresh(path string) (attributes, error) {
	revalidate(path)
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return attributes{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()}, err
}
