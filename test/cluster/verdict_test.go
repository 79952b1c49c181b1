//go:build linux && cluster

package cluster

import (
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

// These tests run alone, before the parallel ones, since a busy host would be a true verdict too.
// Each handicap makes its job tens of times slower.

func wantVerdict(t *testing.T, s *site, want resultfile.Verdict, flags ...string) {
	t.Helper()
	p := s.start("bench", flags...)
	got := s.wantValid(p).Verdict
	if got == nil || got.Summary() != want.Summary() {
		t.Errorf("the verdict is %+v, want %+v", got, want)
	}
}

func TestVerdictOnSlowLinks(t *testing.T) {
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2, Rate: slowLink})
	for _, transport := range []string{"quic", "tcp"} {
		wantVerdict(t, s, resultfile.Verdict{Cause: resultfile.CauseLink}, "--size=16MB", "--no-probe", "--transport",
			transport)
	}
}

func TestVerdictOnOneSlowLink(t *testing.T) {
	s := newSite(t, bySSH, testhosts.Options{Hosts: 3, Rate: 10 * slowLink})
	must(t, s.Hosts[1].Shape(testhosts.First, slowLink))
	wantVerdict(t, s, resultfile.Verdict{Cause: resultfile.CauseLink, Workers: []int{1}, Device: "eth0"}, "--size=24MB")
}

func TestVerdictOnOneSlowDisk(t *testing.T) {
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2})
	for i, rate := range []int64{40e6, 4e6} {
		must(t, s.Hosts[i].SlowDisk(s.disk, 200<<20, rate))
	}
	want := resultfile.Verdict{Cause: resultfile.CauseDisk, Workers: []int{1}, Device: s.disk}
	wantVerdict(t, s, want, "--size=24MB", "--no-probe")
}

func TestVerdictOnOneSlowWorker(t *testing.T) {
	s := newSite(t, bySSH, testhosts.Options{Hosts: 3})
	must(t, s.Hosts[1].LimitCPU(5))
	want := resultfile.Verdict{Cause: resultfile.CauseCPU, Workers: []int{1}}
	wantVerdict(t, s, want, "--size=150MB", "--no-probe", "--transport=tcp")
}
