package testsize

import (
	"strings"
	"testing"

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
		got, caveat := Choose(workers)
		if got != c.want || !strings.Contains(caveat, c.caveat) || (caveat == "") != (c.caveat == "") {
			t.Errorf("%s: got %d and %q", name, got, caveat)
		}
	}
}
