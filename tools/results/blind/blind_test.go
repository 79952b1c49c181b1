package blind

import (
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

func TestSeedsDrawEveryKindAndHealthyRigs(t *testing.T) {
	drawn := map[resultfile.FindingKind]bool{}
	healthy := 0
	for seed := range uint64(200) {
		r := Draw(seed)
		for _, f := range r.Faults {
			drawn[f.Kind] = true
		}
		if len(r.Faults) == 0 {
			healthy++
		}
	}
	if len(drawn) != len(kinds) || healthy < 20 {
		t.Errorf("%d healthy rigs, and the kinds %v", healthy, drawn)
	}
}

func TestAFindingCountsOnlyWithItsKindAndPlace(t *testing.T) {
	r := Rig{Hosts: 4, Faults: []Fault{{Kind: resultfile.SlowDisk, Hosts: []int{1}, Disk: 1}}}
	for _, c := range []struct {
		kind          resultfile.FindingKind
		host, device  string
		missed, wrong int
	}{
		{resultfile.SlowDisk, "node2", "/mnt/d1", 0, 0},
		{resultfile.Drift, "node2", "/mnt/d1", 1, 0},
		{resultfile.SlowDisk, "node2", "/mnt/d0", 1, 1},
		{resultfile.SlowDisk, "node1", "/mnt/d1", 1, 1},
		{resultfile.SlowLink, "node2", "eth0", 1, 1},
	} {
		findings := []resultfile.Finding{{Kind: c.kind, Hosts: []string{c.host}, Device: c.device}}
		if s := r.Score(&resultfile.Acceptance{Findings: findings}); len(s.Missed) != c.missed ||
			len(s.Wrong) != c.wrong {
			t.Errorf("%+v: got %+v", c, s)
		}
	}
}
