package ledger

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

func TestAPhaseHasTheBytesThatItsWorkersCounted(t *testing.T) {
	l := New(resultfile.Settings{Workers: 1})
	l.StartClock(time.Now())
	l.AddStage(TaskSet{Phase: resultfile.Sort, Tasks: make([]task.Spec, 1)})
	w := l.AddWorker("", resultfile.Host{}, mem.Budget{})
	l.Read(w, Reading{
		Stage: -1, NewDisks: []resultfile.Disk{{ID: "a"}, {ID: "b"}},
		Counters: resultfile.Counters{Disks: make([]meter.DiskCounters, 2)},
	})
	l.Start(sched.Order{Attempt: 1})
	l.Finish(l.Running(1), Report{Work: resultfile.Work{Bytes: 5}}, 0)
	l.End(1, resultfile.Done)
	l.Read(w, Reading{Counters: resultfile.Counters{
		Disks: []meter.DiskCounters{{Read: 1, Written: 2}, {Read: 10, Written: 20}},
		Store: meter.StoreCounters{Read: 100, Written: 200},
	}})
	trial := l.Close(nil)
	want := resultfile.Work{Bytes: 5, ReadBytes: 111, WriteBytes: 222}
	if got := trial.Phase(resultfile.Sort).Work; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestACommitThatIsToldLateKeepsItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(resultfile.Settings{Workers: 1})
		l.StartClock(time.Now())
		l.AddStage(TaskSet{Phase: resultfile.Merge, Keep: sched.OnDisk, Tasks: make([]task.Spec, 1)})
		l.AddWorker("", resultfile.Host{}, mem.Budget{})
		l.Start(sched.Order{Attempt: 1})
		time.Sleep(time.Second)
		l.Finish(l.Running(1), Report{}, 0)
		time.Sleep(5 * time.Second)
		l.Commit(l.Running(1), 3)
		l.End(1, resultfile.Done)
		if end := l.Close(nil).Tasks[0].End; end != 3 {
			t.Errorf("a commit after 3 s ends at %v", end)
		}
	})
}
