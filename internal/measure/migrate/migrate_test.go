package migrate

import (
	"reflect"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

func upgraded(t resultfile.Trial) resultfile.Trial { return Upgrade(resultfile.New(t)).Trials[0] }

func TestAFileWithoutCountsIsJudgedByItsPhases(t *testing.T) {
	stored := resulttest.Trial(2)
	if got := upgraded(stored); got.Verdict.Cause != resultfile.CauseCPU || got.BoundSeconds != 1+1.25 {
		t.Errorf("got %+v and a bound of %v s", got.Verdict, got.BoundSeconds)
	}
	if !reflect.DeepEqual(stored, resulttest.Trial(2)) {
		t.Error("Upgrade changed its argument")
	}
}

func TestAStoredVerdictIsKept(t *testing.T) {
	stored := resulttest.Measured(2)
	stored.Verdict = &resultfile.Verdict{Cause: resultfile.CauseLink, Reason: "as it was found"}
	stored.BoundSeconds = 3
	if got := upgraded(stored); !reflect.DeepEqual(got, stored) {
		t.Errorf("got %+v and a bound of %v s", got.Verdict, got.BoundSeconds)
	}
}

func TestAVerdictWithoutWordsKeepsItsCauseAndBound(t *testing.T) {
	for cause, want := range map[resultfile.Cause]string{
		resultfile.CauseDisk: "the disks, which were at their limit",
		resultfile.CauseLink: "link, as the release that wrote this result found",
	} {
		stored := resulttest.Measured(2)
		stored.Verdict = &resultfile.Verdict{Cause: cause}
		stored.BoundSeconds = 3
		got := upgraded(stored)
		if v := got.Verdict; v.Cause != cause || got.BoundSeconds != 3 || !strings.HasPrefix(v.Reason, want) ||
			(v.Advice != "") != (cause == resultfile.CauseDisk) {
			t.Errorf("got %+v and a bound of %v s", v, got.BoundSeconds)
		}
	}
}
