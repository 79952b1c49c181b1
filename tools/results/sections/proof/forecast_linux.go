package proof

import (
	"errors"
	"math"

	"github.com/dsort/dsort/internal/measure/forecast"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

// measureForecast plans other jobs from a small one on the rig, and then runs them.
func measureForecast(l *harness.Lab, s *harness.Sheet) error {
	if !l.FindPeer(s, rig.Iproute) || !l.FindPeer(s, rig.OpenSSH) {
		return errors.New("the rig cannot be built")
	}
	small := rig.Arrangement{Hosts: 3, Read: 8 * mb, Write: 8 * mb, Megabits: 72, BytesEach: 40 * mb, Flags: "--cold"}
	measured, err := rig.RunBenchmark(l, s, "the small job", small, "quic", min(l.Rounds, rig.Rounds))
	if err != nil {
		return err
	}
	table := harness.NewTable("Job", "Planned, s", "Took, s")
	table.Add("", "the small job", "", doc.Number(measured.Series()[0].Typical().Seconds))
	for _, c := range []struct {
		name   string
		change func(*rig.Arrangement, *forecast.Target)
	}{
		{"ten times the data", func(a *rig.Arrangement, _ *forecast.Target) { a.BytesEach *= 10 }},
		{"ten times the data, with runs on disk", func(a *rig.Arrangement, t *forecast.Target) {
			a.BytesEach = 10 * a.BytesEach
			a.Flags += " --memory 128MB"
			t.Memory = 128 * mb
		}},
		{"twice the hosts and the data", func(a *rig.Arrangement, _ *forecast.Target) { a.Hosts *= 2 }},
		{"disks of half the rate", func(a *rig.Arrangement, t *forecast.Target) {
			a.Read /= 2
			a.Write /= 2
			t.DiskRate = float64(rig.DisksEach * a.Read)
		}},
		{"disks of twice the rate, and twice the data", func(a *rig.Arrangement, t *forecast.Target) {
			a.Read *= 2
			a.Write *= 2
			a.BytesEach *= 2
			t.DiskRate = float64(rig.DisksEach * a.Read)
		}},
		{"links of a third of the rate", func(a *rig.Arrangement, t *forecast.Target) {
			a.Megabits /= 3
			t.LinkRate = float64(a.Megabits * mb / 8)
		}},
		{"links of twice the rate, and twice the data", func(a *rig.Arrangement, t *forecast.Target) {
			a.Megabits *= 2
			a.BytesEach *= 2
			t.LinkRate = float64(a.Megabits * mb / 8)
		}},
	} {
		a, target := small, forecast.Target{}
		c.change(&a, &target)
		target.Workers = a.Hosts
		target.Bytes = int64(a.Hosts) * l.Size(a.BytesEach)
		estimate, err := forecast.From(measured, target)
		if err != nil {
			return err
		}
		a.Flags += " --no-probe"
		actual, err := rig.RunBenchmark(l, s, c.name, a, "quic", 1)
		if err != nil {
			return err
		}
		took := actual.Trials[0].Seconds
		table.Add("", c.name, doc.Number(estimate.Seconds), doc.Number(took))
		s.AtMost("Error for "+c.name, 100*math.Abs(estimate.Seconds/took-1), 10, "%")
	}
	s.Tables = doc.Doc{table}
	return nil
}
