//go:build linux && cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

// newRig returns a site whose disks and links are so slow that the cores are never the limit.
func newRig(t *testing.T, hosts int) *site {
	s := newSite(t, bySSH, testhosts.Options{Hosts: hosts, Rate: 4 * slowLink})
	for _, h := range s.Hosts {
		must(t, h.SlowDisk(s.disk, 100<<20, 16e6))
	}
	return s
}

func (s *site) acceptance() *resultfile.Acceptance {
	s.t.Helper()
	file, err := resultfile.Read(filepath.Join(s.Hosts[0].Dir, "result.json"), nil)
	must(s.t, err)
	return file.Acceptance
}

// This test runs alone, before the parallel ones, since other tests would disturb its hosts unevenly.
func TestAHealthyClusterIsAcceptedWithinItsFreeSpace(t *testing.T) {
	s := newRig(t, 2)
	first := s.Hosts[0]
	// The user's names for the hosts are not their own.
	p := start(t, first, nil, dsort, "accept", "--hosts", fmt.Sprint(first.Addr, ",", s.Hosts[1].Addr), "--dir", s.disk,
		"--require=disk_read>=5MB/s", "--require=tcp>=1MB/s", "--json=result.json", "--html=page.html")
	trial := s.wantValid(p)
	sheet := p.stdout.String()
	if !s.acceptance().Passed || !strings.HasPrefix(sheet, "PASS\n") || strings.Contains(sheet, "node1") {
		t.Errorf("got %+v", s.acceptance())
	}
	if trial.Bytes < 20e6 || !trial.Settings.Cold {
		t.Errorf("it has sorted %d bytes with %+v", trial.Bytes, trial.Settings)
	}
	page, err := os.ReadFile(filepath.Join(first.Dir, "page.html"))
	must(t, err)
	wantText(t, string(page), ">PASS<", "10.71.0.[1-2]")
	again := start(t, first, nil, dsort, "report", "result.json")
	again.wantExit(0)
	if again.stdout.String() != sheet {
		t.Error("the report differs from the first sheet")
	}
	stricter := start(t, first, nil, dsort, "report", "result.json", "--require=disk_read>=1GB/s")
	stricter.wantExit(1)
	wantText(t, stricter.stdout.String(), "FAIL: 2 findings", "NOT MET")
}

func TestAcceptGoesOnPastFaultsAndNamesEach(t *testing.T) {
	t.Parallel()
	s := newRig(t, 6)
	h := s.Hosts
	// Each disk step waits for this disk's queued reads, so a much slower one would bring accept near hangTimeout.
	must(t, h[0].LimitDisk(s.disk, 6e6, 16e6))
	must(t, h[1].BlockUDP())
	must(t, h[2].Script(`umount "$1"`, s.disk))
	must(t, h[3].LoseLarge(1400))
	must(t, h[4].BlockTCP())
	must(t, h[5].Script(`ip link set eth0 down`))
	trial := readAfter(s, s.start("accept", "--size=6MB", "--memory=64MB"))
	wantHosts(t, trial, "node1,node2,node3")
	if trial.Valid == nil || !*trial.Valid || trial.Settings.Transport != "tls" {
		t.Errorf("the sort has %+v: %s", trial.Settings, trial.Failure())
	}
	// Other tests share the machine, so more may be found.
	for kind, hosts := range map[resultfile.FindingKind][]string{
		resultfile.SlowDisk: {"node1"}, resultfile.BlockedPort: {"node2", "node5"}, resultfile.MissingDisk: {"node3"},
		resultfile.WrongMTU: {"node4"}, resultfile.Unreachable: {"node6"},
	} {
		for _, host := range hosts {
			if !slices.ContainsFunc(s.acceptance().Findings, func(f resultfile.Finding) bool {
				return f.Kind == kind && slices.Equal(f.Hosts, []string{host})
			}) {
				t.Errorf("no finding of %s on %s", kind, host)
			}
		}
	}
	must(t, s.leftovers())
}

// readAfter waits for a command to fail, and returns its trial.
func readAfter(s *site, p *process) *resultfile.Trial {
	p.wantExit(1)
	return readTrial(s.t, filepath.Join(s.Hosts[0].Dir, "result.json"))
}
