package disk

import (
	"io/fs"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/measure/meter"
)

func TestFilesGoToDevicesByTheirSpeed(t *testing.T) {
	const size = 100 << 20
	var disks Disks
	now := time.Now()
	targets := []Target{{"a", 1}, {"b", 2}, {"c", 3}}
	for i, seconds := range []time.Duration{1, 4, 1} {
		disks.count(access{targets[i].Device, 0, Writes}, 1, now.Add(-seconds*time.Second))
		disks.count(access{targets[i].Device, size, Writes}, -1, now)
	}
	var counts [3]int
	for range 90 {
		chosen, _ := disks.Choose(targets, size, SoonestDone, now)
		counts[chosen]++
	}
	if counts != [3]int{40, 10, 40} {
		t.Errorf("the devices got %v files", counts)
	}
}

func TestAWrongPathIsAFailureOnlyOnceItHasWorked(t *testing.T) {
	for _, c := range []struct {
		err           error
		always, inUse bool
	}{
		{&StallError{}, true, true}, {syscall.ENOSPC, true, true}, {syscall.ESTALE, true, true},
		{syscall.ENOENT, false, true}, {syscall.EACCES, false, true}, {syscall.EMFILE, false, false},
	} {
		err := &fs.PathError{Err: c.err}
		if IsFailure(err) != c.always || IsFailureInUse(err) != c.inUse {
			t.Errorf("%v: got %v, and %v in use", c.err, IsFailure(err), IsFailureInUse(err))
		}
	}
}

func TestReadsFromZFSAreNotTakenForADevices(t *testing.T) {
	var disks Disks
	for device, kind := range map[Device]string{1: "zfs", 2: "xfs"} {
		disks.name(Volume{Kind: kind, Device: device}, kind)
		disks.count(access{device, 100 * int(device), Reads}, 1, time.Now())
		disks.count(access{device, 100 * int(device), Reads}, -1, time.Now())
	}
	if got := disks.discount(meter.Usage{DiskReadBytes: 300}).DiskReadBytes; got != 200 {
		t.Errorf("%d bytes count as read from devices, want those of XFS", got)
	}
}
