//go:build linux && cluster

package cluster

import (
	"testing"

	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/test/testhosts"
)

// These tests run alone, before the parallel ones, since a busy host would be a true verdict too.
// Each handicap makes its job tens of times slower.

func wantVerdict(t *testing.T, s *site, flags []string, cause report.Cause) report.Verdict {
	t.Helper()
	p := s.start("bench", append(flags, "--no-probe")...)
	verdict := report.Judge(s.wantValid(p))
	if verdict.Cause != cause {
		t.Errorf("the verdict is %q, want %q: %s", verdict.Cause, cause, verdict.Sentence)
	}
	return verdict
}

func TestVerdictOnASlowLink(t *testing.T) {
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2, Rate: slowLink})
	for _, transport := range []string{"quic", "tcp"} {
		wantVerdict(t, s, []string{"--size=16MB", "--transport", transport}, report.Link)
	}
}

func TestVerdictOnSlowDisks(t *testing.T) {
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2})
	for _, h := range s.Hosts {
		must(t, h.SlowDisk(s.disk, 200<<20, 4e6))
	}
	wantVerdict(t, s, []string{"--size=24MB"}, report.DiskWrite)
}

func TestVerdictOnOneSlowWorker(t *testing.T) {
	s := newSite(t, bySSH, testhosts.Options{Hosts: 3})
	must(t, s.Hosts[1].LimitCPU(5))
	if v := wantVerdict(t, s, []string{"--size=150MB", "--transport=tcp"}, report.SlowWorker); v.Worker != 1 {
		t.Errorf("the verdict blames worker %d: %s", v.Worker, v.Sentence)
	}
}
