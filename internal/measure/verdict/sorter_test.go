package verdict_test

import (
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
	"github.com/dsort/dsort/internal/measure/verdict"
)

func TestCoresThatOthersFillAreNotASortersBottleneck(t *testing.T) {
	for ownShare, want := range map[float64]resultfile.Cause{1: resultfile.CauseCPU, 0.1: resultfile.CauseOthers} {
		trial := resulttest.Measured(1)
		trial.Settings.Sorter = "gnu"
		w := &trial.Workers[0]
		for i := range w.Passes {
			pass := &w.Passes[i]
			pass.BusySeconds = pass.Seconds * float64(w.Host.Cores)
			pass.CPUSeconds = pass.BusySeconds
		}
		w.CPUSeconds = ownShare * w.Total().CPUSeconds
		if found, _ := verdict.Judge(&trial); found.Cause != want {
			t.Errorf("with %v of the cores: got %+v", ownShare, found)
		}
	}
}
