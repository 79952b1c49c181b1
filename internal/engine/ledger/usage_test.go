package ledger

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
	"github.com/dsort/dsort/internal/mem"
)

// accountsOf returns the ledger of a job of a sort and a validation that began an hour ago, and a member on each host.
func accountsOf(hosts ...resultfile.Host) (l *Ledger, members []*Worker) {
	l = New(resultfile.Settings{Workers: len(hosts)})
	l.StartClock(time.Now().Add(-time.Hour))
	l.AddStage(TaskSet{Phase: resultfile.Sort})
	l.AddStage(TaskSet{Phase: resultfile.Validate, Untimed: true})
	for _, host := range hosts {
		members = append(members, l.AddWorker("", host, mem.Budget{}))
	}
	return l, members
}

func TestSharedCountersAreDividedAndIncarnationsAddUp(t *testing.T) {
	host := resultfile.Host{Name: "a", Boot: "1"}
	l, members := accountsOf(host, host)
	l.Trial.Records = 600
	a, b := resultfile.Disk{ID: "a", Counted: true}, resultfile.Disk{ID: "b", Counted: true}
	// Each counter of the status stands at so many units, and the second disk's at twice that.
	tell := func(w *Worker, stage int, units int64, disks ...resultfile.Disk) {
		disk := func(n int64) meter.DiskCounters { return meter.DiskCounters{Read: n, DeviceRead: n} }
		l.Read(w, Reading{Stage: stage, NewDisks: disks, Counters: resultfile.Counters{
			Seconds: float64(units), CPUSeconds: float64(units), BusySeconds: float64(units), Joules: float64(units),
			LinkIn: units, Disks: []meter.DiskCounters{disk(units), disk(2 * units)},
		}})
	}
	tell(members[0], -1, 1000, a, b)
	tell(members[1], -1, 500, a, resultfile.Disk{ID: "c"})
	tell(members[0], 0, 1100)
	tell(members[1], 0, 600)
	members[0].Restart()
	tell(members[0], -1, 0, b, a)
	tell(members[0], 0, 100)
	tell(members[0], 1, 900)

	trial := l.Close(nil)
	want := resultfile.Counters{
		Seconds: 200, CPUSeconds: 200, BusySeconds: 100, Joules: 100, LinkIn: 100,
		Disks: []meter.DiskCounters{{Read: 300, DeviceRead: 150}, {Read: 300, DeviceRead: 300}},
	}
	if w := trial.Workers[0]; !reflect.DeepEqual(w.Total(), want) || w.Disks[0].DiskCounters != want.Disks[0] {
		t.Errorf("got %+v and %+v", w.Passes, w.Disks)
	}
	if want := (resultfile.Energy{Joules: 150, RecordsPerJoule: 4, Source: resultfile.RAPL}); *trial.Energy != want {
		t.Errorf("got %+v", trial.Energy)
	}
}

func TestAnHourOf512WorkersKeepsEveryByteInUnder50MB(t *testing.T) {
	const workers, disks, seconds, rate = 512, 8, 3600, 12_345_678_000
	trial := resulttest.Measured(workers)
	line := newTimeline(workers)
	for at := 0.0; at < seconds; at += 0.75 {
		line.add(at, at+0.75, sample{0.75 * rate, 0.75 * rate, 0.75 * rate, 0.75 * rate, 96, 512e9})
	}
	var kilobytes int64
	for _, count := range line.result().DiskRead {
		kilobytes += count
	}
	if math.Abs(float64(kilobytes)*1e3/rate-seconds) > 0.01 || line.step != 16 {
		t.Errorf("%d kB in steps of %v s", kilobytes, line.step)
	}
	// A job just short of the next doubling has the most steps.
	line.add(seconds, line.step*float64(line.most), sample{1e3 * rate, 1e3 * rate, 1e3 * rate, 1e3 * rate, 1e5, 512e9})
	resulttest.EachWorker(&trial, func(w *resultfile.Worker) {
		w.Timeline, w.Disks = line.result(), slices.Repeat(w.Disks[:1], disks)
		w.Peers = &meter.Peers{
			Bytes: slices.Repeat([]int64{rate}, workers), Milliseconds: slices.Repeat([]int64{1000 * seconds}, workers),
		}
		for i := range w.Passes {
			w.Passes[i].Disks = slices.Repeat(w.Passes[i].Disks[:1], disks)
		}
	})
	var text bytes.Buffer
	if err := resultfile.Write(&text, resultfile.New(trial)); err != nil || text.Len() > 50e6 {
		t.Errorf("%d bytes, %v", text.Len(), err)
	}
	t.Logf("%d bytes", text.Len())
}
