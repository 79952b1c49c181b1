package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
)

// measureForecast plans other jobs from a small one on the rig, and then runs them.
func measureForecast(l *lab, s *sheet) error {
	if !l.findPeer(s, iproute) || !l.findPeer(s, openSSH) {
		return errors.New("the rig cannot be built")
	}
	small := arrangement{hosts: 3, read: 8 * mb, write: 8 * mb, megabits: 72, bytesEach: 40 * mb, flags: "--cold"}
	s.intro = fmt.Sprintf("`dsort plan` starts from a benchmark on a rig like that of the bound: %d hosts, each with "+
		"%d disks of %d MB/s, a link of\n%d Mbit/s and %s of input, on QUIC. The jobs that it plans are then run "+
		"once each. `--disk-rate` and `--link-rate`\nget the rates that the rig is set to.",
		small.hosts, disksEach, small.read/mb, small.megabits, doc.Bytes(l.size(small.bytesEach)))
	measured, err := l.bench(s, "the small job", small, "quic", min(l.rounds, boundRounds))
	if err != nil {
		return err
	}
	table := newTable("Job", "Planned, s", "Took, s")
	table.Add("", "the small job", "", doc.Number(measured.Series()[0].Typical().Seconds))
	for _, c := range []struct {
		name   string
		change func(*arrangement, *analysis.Target)
	}{
		{"ten times the data", func(a *arrangement, _ *analysis.Target) { a.bytesEach *= 10 }},
		{"ten times the data, with runs on disk", func(a *arrangement, t *analysis.Target) {
			a.bytesEach, a.flags, t.Memory = 10*a.bytesEach, a.flags+" --memory 128MB", 128*mb
		}},
		{"twice the hosts and the data", func(a *arrangement, _ *analysis.Target) { a.hosts *= 2 }},
		{"disks of half the rate", func(a *arrangement, t *analysis.Target) {
			a.read, a.write, t.DiskRate = a.read/2, a.write/2, float64(disksEach*a.read/2)
		}},
		{"disks of twice the rate, and twice the data", func(a *arrangement, t *analysis.Target) {
			a.read, a.write, a.bytesEach, t.DiskRate = 2*a.read, 2*a.write, 2*a.bytesEach, float64(disksEach*2*a.read)
		}},
		{"links of a third of the rate", func(a *arrangement, t *analysis.Target) {
			a.megabits, t.LinkRate = a.megabits/3, float64(a.megabits/3*mb/8)
		}},
		{"links of twice the rate, and twice the data", func(a *arrangement, t *analysis.Target) {
			a.megabits, a.bytesEach, t.LinkRate = 2*a.megabits, 2*a.bytesEach, float64(2*a.megabits*mb/8)
		}},
	} {
		a, target := small, analysis.Target{}
		c.change(&a, &target)
		target.Workers, target.Bytes = a.hosts, int64(a.hosts)*l.size(a.bytesEach)
		estimate, err := analysis.Forecast(measured, target)
		if err != nil {
			return err
		}
		a.flags += " --no-probe"
		actual, err := l.bench(s, c.name, a, "quic", 1)
		if err != nil {
			return err
		}
		took := actual.Trials[0].Seconds
		table.Add("", c.name, doc.Number(estimate.Seconds), doc.Number(took))
		s.atMost("Error for "+c.name, 100*math.Abs(estimate.Seconds/took-1), 10, "%")
	}
	s.tables = doc.Doc{table}
	return nil
}
