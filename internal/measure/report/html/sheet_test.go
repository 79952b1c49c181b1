package html

import (
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

// faulty returns an acceptance of so many hosts with two slow disks, an uplink and a host that is down.
func faulty(hosts int) resultfile.File {
	f := resulttest.Accepted(hosts)
	for _, workers := range [][]resultfile.Worker{f.Survey.Before, f.Survey.After} {
		workers[1].Limits.Disks[1].DiskRead /= 3
		workers[hosts-1].Limits.Disks[0].DiskWrite /= 2
		rack := min(hosts/2, 40)
		resulttest.ShareUplink(workers, hosts-rack, hosts, float64(rack)*300e6)
	}
	f.Survey.Absent = []resultfile.Absence{{Host: "<b>spare", Reason: "no route to host"}}
	return migrate.Upgrade(f)
}

func TestTheSheetComesFirstAndHasEveryPart(t *testing.T) {
	for _, hosts := range []int{4, 40, 512} {
		var page, text strings.Builder
		f := faulty(hosts)
		if err := Write(&page, f); err != nil {
			t.Fatal(err)
		}
		if err := report.Table(&text, f); err != nil {
			t.Fatal(err)
		}
		onPage, details, _ := strings.Cut(page.String(), "</section>")
		onTerminal, _, _ := strings.Cut(text.String(), "Bottleneck:")
		for _, want := range []string{"FAIL: 4 findings", "2026-01-02", "/dev/nvme1n1, Example 4TB, serial S0021",
			"share"} {
			if !strings.Contains(onPage, want) || !strings.Contains(strings.Join(strings.Fields(onTerminal), " "),
				want) {
				t.Errorf("%d hosts: %q is missing from the page or from\n%s", hosts, want, onTerminal)
			}
		}
		if lines := strings.Count(onTerminal, "\n"); lines > 40 || page.Len() > 1e6 ||
			strings.Contains(onPage, "<b>spare") {
			t.Errorf("%d hosts: %d lines, and a page of %d bytes", hosts, lines, page.Len())
		}
		for _, want := range []string{"Paths, in MB/s", "Disks against their peers", "Hosts over time"} {
			if !strings.Contains(details, want) {
				t.Errorf("%d hosts: no %q", hosts, want)
			}
		}
	}
}

func TestAbsurdAcceptancesAreShownWithoutACrash(t *testing.T) {
	for seed := range uint64(50) {
		f := migrate.Upgrade(resulttest.AbsurdAcceptance(seed))
		var out strings.Builder
		if err := report.Table(&out, f); err != nil || sheetMarkup(&f) == "" && f.Acceptance != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}
