package probe

import (
	"runtime/debug"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
)

func TestTheProbeKeepsToAQuota(t *testing.T) {
	const quota = 16 << 20
	// A measurement sets both for its process.
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	dirs := []string{t.TempDir()}
	t.Setenv(disk.QuotasVariable, disk.FormatQuotas([]disk.Quota{{Dirs: dirs, Bytes: quota}}))
	request := measureRequest{Step: diskWrite, Duration: 200 * time.Millisecond, Disk: allDisks}
	request.Budget.Memory = 1 << 30
	request.Budget.Threads = 1
	request.Neighbours = 1
	request.Data.Scratch = dirs
	if got, err := (&Agent{}).measure(t.Context(), request); got.Rate <= 0 || err != nil {
		t.Fatalf("%v B/s, %v", got.Rate, err)
	}
	if left, err := disk.Room(dirs[0]); left < quota-quota/roomParts || err != nil {
		t.Errorf("%d bytes of the quota are left, %v", left, err)
	}
}
