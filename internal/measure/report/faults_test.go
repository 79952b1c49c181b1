package report

import (
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

func TestFaultsAreToldAndNeverComparedUnnoticed(t *testing.T) {
	clean, disturbed := resulttest.Repeats(1, 1, 1, 1), resulttest.Repeats(1, 1, 9, 1)
	disturbed[2].Faults = []resultfile.Fault{
		{At: 2.5, Kind: resultfile.FaultMaster, Outage: 3},
		{At: 6, Kind: resultfile.FaultWorker, Worker: new(1), Detail: "silent", RedoneTasks: 2, RedoneBytes: 5e6},
	}
	disturbed[3].Retries = 1 // all that an older file has
	for _, file := range []resultfile.File{resultfile.New(disturbed...), resultfile.New(disturbed[2])} {
		var out strings.Builder
		if err := Table(&out, file); err != nil {
			t.Fatal(err)
		}
		text := strings.Join(strings.Fields(out.String()), " ")
		for _, want := range []string{
			"at 2.5 s, the master ended; back after 3.00 s", "was lost (silent); 2 tasks of 5.00 MB ran again",
		} {
			if !strings.Contains(text, want) {
				t.Errorf("%q is missing from\n%s", want, &out)
			}
		}
	}
	warnings := compare.Files(resultfile.New(clean...), resultfile.New(disturbed...)).Warnings
	if len(warnings) != 1 || !strings.HasPrefix(warnings[0], "in NEW, faults disturbed trials 3, 4,") {
		t.Errorf("the warnings are %q", warnings)
	}
}
