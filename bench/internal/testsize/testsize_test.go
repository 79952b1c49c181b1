package testsize

import (
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

func TestTheSizeIsTwiceTheMemoryAsFarAsRoomAndTimeAllow(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*resultfile.Worker)
		want   int64
		caveat string
	}{
		"ample disks": {func(*resultfile.Worker) {}, 4 * 32e9, ""},
		"a cgroup":    {func(w *resultfile.Worker) { w.Host.UsableMemory = 1e9 }, 4 * 2e9, ""},
		"one kernel":  {func(w *resultfile.Worker) { w.Host.Boot = "one" }, 32e9, ""},
		"a full disk": {func(w *resultfile.Worker) { w.Dirs[1].Free = 3.5e9 }, 4 * 1.6e9, "no room"},
		"a shared disk": {func(w *resultfile.Worker) {
			w.Dirs = []resultfile.Dir{{Size: 35e9, Free: 35e9}}
		}, 8e9, "no room"},
		"a slow network": {func(w *resultfile.Worker) { w.Limits.TCPEven = 1e6 }, 4 * 600e6, "hours"},
	} {
		workers := resulttest.Accepted(4).Survey.Before
		for i := range workers {
			c.change(&workers[i])
		}
		got, caveat := Choose(workers, 0)
		if got != c.want || !strings.Contains(caveat, c.caveat) || (caveat == "") != (c.caveat == "") {
			t.Errorf("%s: got %d and %q", name, got, caveat)
		}
	}
}

func TestABurnInsTrialsLastAsLongAsAsked(t *testing.T) {
	workers := resulttest.Accepted(4).Survey.Before
	bytes, _ := Choose(workers, time.Hour)
	each, l := float64(bytes)/4, workers[0].Limits
	if seconds := each/l.DiskRead + each/l.DiskWrite; seconds < 3599 || seconds > 3600 {
		t.Errorf("%d bytes take %v s", bytes, seconds)
	}
}
