package disk

import (
	"testing"
	"time"
)

func TestFilesGoToDevicesByTheirSpeed(t *testing.T) {
	const size = 100 << 20
	var disks Disks
	now, devices := time.Now(), []Device{1, 2, 3}
	for i, seconds := range []time.Duration{1, 4, 1} {
		disks.count(access{devices[i], 0, true}, 1, now.Add(-seconds*time.Second))
		disks.count(access{devices[i], size, true}, -1, now)
	}
	var counts [3]int
	for range 90 {
		counts[disks.Promise(devices, size, now)]++
	}
	if counts != [3]int{40, 10, 40} {
		t.Errorf("the devices got %v files", counts)
	}
}
