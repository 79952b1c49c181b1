package cluster

import (
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

func TestHardwareIsBlamedOnlyNearTheBound(t *testing.T) {
	for _, c := range []struct {
		verdict    *resultfile.Verdict
		timesBound float64
		want       bool
	}{
		{&resultfile.Verdict{Cause: resultfile.CauseDisk}, 1.07, true},
		{&resultfile.Verdict{Cause: resultfile.CauseDisk}, 1.4, false},
		{&resultfile.Verdict{Cause: resultfile.CauseLink}, 1.4, false},
		{&resultfile.Verdict{Cause: resultfile.CauseTransport}, 1.4, true},
		{&resultfile.Verdict{Cause: resultfile.CauseCPU, Workers: []int{1}}, 1.4, false},
		{&resultfile.Verdict{Cause: resultfile.CauseOthers}, 1.4, false},
		{nil, 1.07, false},
	} {
		if got := isTrueOfEvenHosts(c.verdict, c.timesBound); got != c.want {
			t.Errorf("%+v at %g times the bound: got %v", c.verdict, c.timesBound, got)
		}
	}
}
