package probe

import (
	"testing"
	"testing/synctest"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/test/deepdisk"
)

func TestTheProbeReachesTheRateOfADeepDevice(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves gigabytes")
	}
	m := machine{Budget: mem.Budget{Memory: 256 << 20, Threads: 2}, dirs: []string{t.TempDir()}, room: 128 << 20}
	for _, c := range []struct{ op, from, to string }{{"write", "", "written"}, {"read", "written", ""}} {
		synctest.Test(t, func(t *testing.T) {
			device := deepdisk.New(c.op)
			fs := disk.FS{Cold: true, Disks: &disk.Disks{}, Fault: device.Serve}
			var got measurement
			device.WantBusy(t, func() (err error) {
				got, err = m.disksOf(t.Context(), fs, 12*deepdisk.Latency, c.from, c.to)
				return err
			})
			if rate := deepdisk.Depth * pieceSize / deepdisk.Latency.Seconds(); got.Rate < 0.9*rate || got.Rate > rate {
				t.Errorf("the %s rate is %.3g B/s, and the device's is %.3g", c.op, got.Rate, rate)
			}
		})
	}
}
