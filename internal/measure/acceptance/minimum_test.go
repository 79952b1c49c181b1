package acceptance_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/acceptance"
	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

func stored(trials ...resultfile.Trial) resultfile.File {
	return migrate.Upgrade(resultfile.New(trials...))
}

func atLeast(name string, least float64) acceptance.Minimum {
	return acceptance.Minimum{Name: name, Least: least}
}

func unmet(f resultfile.File, minimums []acceptance.Minimum) []resultfile.Finding {
	return slices.DeleteFunc(acceptance.Judge(f, minimums).Findings, func(f resultfile.Finding) bool {
		return f.Kind != resultfile.UnderMinimum
	})
}

func TestMinimumsAndSharesNeedEvidence(t *testing.T) {
	minimums := []acceptance.Minimum{
		atLeast("disk_write", 1), atLeast("tcp", 1), atLeast("store_get", 1), atLeast("memory_copy", 1),
		atLeast(acceptance.Share, 0.01),
	}
	for name, c := range map[string]struct {
		change     func(*resultfile.Worker)
		unmeasured []string
	}{
		"disks and links": {func(*resultfile.Worker) {}, nil},
		"tmpfs": {
			func(w *resultfile.Worker) { w.Limits.NoDevice = true }, []string{"disk_write", acceptance.Share},
		},
		"runs in tmpfs":    {func(w *resultfile.Worker) { w.DiskWriteBytes /= 4 }, []string{acceptance.Share}},
		"loopback":         {func(w *resultfile.Worker) { w.Host.Loopback = true }, []string{"tcp"}},
		"one host":         {func(w *resultfile.Worker) { w.Host.Name, w.Host.Address = "a", "b" }, []string{"tcp"}},
		"pods of one node": {func(w *resultfile.Worker) { w.Limits.NoLink = true }, []string{"tcp"}},
		"a local store":    {func(w *resultfile.Worker) { w.Limits.LocalStore = true }, []string{"store_get"}},
	} {
		trial := resulttest.Measured(3)
		resulttest.EachWorker(&trial, func(w *resultfile.Worker) {
			w.Limits.StoreGet = 1e9
			c.change(w)
		})
		for _, minimum := range minimums {
			lines := unmet(stored(trial), []acceptance.Minimum{minimum})
			got := len(lines) > 0 && strings.Contains(lines[0].Reason, "was not measured")
			if want := slices.Contains(c.unmeasured, minimum.Name); got != want || !want && len(lines) > 0 {
				t.Errorf("%s: %s has %+v", name, minimum.Name, lines)
			}
		}
		verdict := report.DetailOf(&stored(trial).Trials[0]).Verdict[0].Text
		if strings.Contains(verdict, "the hardware's limit is") == slices.Contains(c.unmeasured, acceptance.Share) {
			t.Errorf("%s: the verdict is %q", name, verdict)
		}
	}
	if lines := unmet(stored(), minimums); len(lines) != len(minimums) {
		t.Errorf("an empty result has only %+v", lines)
	}
}

func TestMinimumsListEachHost(t *testing.T) {
	trial := resulttest.Measured(3)
	trial.Workers[0].Limits.TCP = 900e6
	trial.Workers[2].Limits.TCP = 800e6
	var got []string
	minimums := []acceptance.Minimum{
		atLeast("disk_read", 260e6), atLeast("tcp", 1e9), atLeast(acceptance.Share, 0.9),
		atLeast(acceptance.Share, 0.95),
	}
	for _, line := range unmet(stored(trial, trial), minimums) {
		got = append(got, line.Reason)
	}
	if len(got) != 3 || got[2] != "node2: tcp is 800 MB/s, and must be at least 1,000 MB/s" ||
		!strings.Contains(got[0], "94.0%") {
		t.Errorf("got %q", got)
	}
}
