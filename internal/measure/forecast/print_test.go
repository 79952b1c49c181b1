package forecast

import (
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

// onStore returns a sort from a store to a store, each way at the probed rate.
func onStore() resultfile.Trial {
	const share = 1_000_000_000
	t := resulttest.Measured(2)
	t.Settings.InStore = true
	t.Settings.Shared = true
	t.Store = meter.StoreCounters{Read: t.Bytes, Written: t.Bytes}
	resulttest.EachWorker(&t, func(w *resultfile.Worker) {
		w.Limits.StoreGet = share / 3.9
		w.Limits.StorePut = share / 5.6
		w.Passes[0].Disks = nil
		w.Passes[0].Store.Read = share
		w.Passes[1].Disks = nil
		w.Passes[1].Store.Written = share
	})
	return t
}

func TestPlanKeepsAStoreApartFromTheDisks(t *testing.T) {
	for _, c := range []struct {
		from   resultfile.Trial
		target Target
		want   []string
	}{
		{resulttest.Measured(2), Target{Bytes: 4e9}, []string{
			"4.00 GB for each worker: 2.00 GB each of input and output", "Bottleneck: the disks",
		}},
		{onStore(), Target{Bytes: 4e9, DiskRate: 1e6}, []string{
			"in about 19.", "Disk: none", "reach the object store as fast", "Bottleneck: the object store",
		}},
		{onStore(), Target{Bytes: 200e9, DiskRate: 1e6}, []string{
			"Disk: 100 GB of runs for each worker", "Bottleneck: the disks",
		}},
	} {
		estimate, err := From(stored(c.from), c.target)
		if err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		if err := estimate.WriteText(&out); err != nil {
			t.Fatal(err)
		}
		for _, want := range c.want {
			if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
				t.Errorf("no %q in:\n%s", want, &out)
			}
		}
	}
}
