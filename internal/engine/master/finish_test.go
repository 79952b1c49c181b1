package master

import (
	"testing"

	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/protocol"
)

func TestASignalIsPutOffOnlyWhileTheJobIsAtItsLastSteps(t *testing.T) {
	for _, irrevocable := range []bool{false, true} {
		s := &session{stage: 1}
		m := &master{
			members:   []*member{{session: s}},
			finishing: finishing{uninterruptible: true, irrevocable: irrevocable},
		}
		m.leaveLastSteps()
		if m.finishing.uninterruptible || s.stage != protocol.NoStage {
			t.Errorf("back at its tasks, the job has %+v, and would not tell a worker in stage %d",
				m.finishing, s.stage)
		}
		// The steps start again with one that changes nothing, but the earlier result may be gone already.
		if err := m.approve(output.Check); err != nil || m.finishing.uninterruptible != irrevocable {
			t.Errorf("at the first step again, the job has %+v: %v", m.finishing, err)
		}
	}
}
