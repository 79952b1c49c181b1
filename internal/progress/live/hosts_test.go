package live

import (
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

// snapshotOf has the most left to do on its second host, whose name is hard to show.
func snapshotOf(hosts int) job.Snapshot {
	s := job.Snapshot{
		Seconds: 75.5, Phases: []resultfile.PhaseName{resultfile.Sample, resultfile.Sort, resultfile.Merge}, Current: 1,
		Workers: resulttest.Measured(hosts).Workers, Resident: make([]int64, hosts), Left: make([]int64, hosts),
	}
	s.Left[1], s.Workers[1].Host.Name = 120e9, "长い\x1b[2J\xff\"name\" of a host"
	return s
}

func TestLiveViewFitsATerminalWithTheSlowestFirst(t *testing.T) {
	for hosts, last := range map[int]string{2: "node0 ", 512: "and 496 more hosts"} {
		lines := hostLines(HostsOf(snapshotOf(hosts)))
		first := strings.Join(strings.Fields(lines[1]), " ")
		if len(lines) >= liveLines || !strings.HasPrefix(lines[len(lines)-1], last) ||
			!strings.HasPrefix(first, "长い") || !strings.Contains(first, "█████ 96% 204 ") ||
			!strings.HasSuffix(first, "120 GB") {
			t.Errorf("got\n%s", strings.Join(lines, "\n"))
		}
		for _, line := range lines {
			if new(runewidth.Condition).StringWidth(line) >= 80 || strings.Contains(line, "\x1b") {
				t.Errorf("got %q", line)
			}
		}
	}
	const want = "sample > [sort] > merge   1m15s so far, 2m0s left at this pace"
	if got := phasesLine(snapshotOf(2), time.Minute, 30*time.Second, true); got != want {
		t.Errorf("got %q", got)
	}
}
