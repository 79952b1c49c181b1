package machine

import (
	"fmt"

	"github.com/dsort/dsort/tools/results/harness"
)

// The sections that the Go tests measure.

func measureMerge(l *harness.Lab, s *harness.Sheet) error {
	s.Intro = "The loser tree against `container/heap`, merging runs in memory on one thread."
	rate := func(runs int, with string) harness.Metric {
		return harness.Metric{Benchmark: fmt.Sprintf("Merge/runs=%d/with=%s", runs, with), Unit: "MB/s"}
	}
	m, err := l.Benchmark(s, "./extsort", "^BenchmarkMerge$/runs=(16|256)$",
		rate(16, "tree"), rate(16, "heap"), rate(256, "tree"), rate(256, "heap"))
	for _, runs := range []int{16, 256} {
		s.AtLeast(fmt.Sprintf("Speed against `container/heap`, %d runs", runs),
			m[rate(runs, "tree")].Median()/m[rate(runs, "heap")].Median(), 4, " x")
	}
	return err
}

func measureQUIC(l *harness.Lab, s *harness.Sheet) error {
	const name = "QUICAgainstUntuned"
	s.Intro = "The CPU time of both ends to move binary records over loopback, " +
		"against quic-go with its default settings."
	ours := harness.Metric{Benchmark: name, Unit: "cpu-s/GB"}
	untuned := harness.Metric{Benchmark: name, Unit: "untuned-cpu-s/GB"}
	m, err := l.Benchmark(s, "./netshuffle", name, ours, untuned)
	s.AtMost("CPU per GB against untuned quic-go", m[ours].Median()/m[untuned].Median(), 0.6, " x")
	return err
}

func measureMaster(l *harness.Lab, s *harness.Sheet) error {
	const name = "MasterAtScale"
	cpu := harness.Metric{Benchmark: name, Unit: "master-cpu-s"}
	peak := harness.Metric{Benchmark: name, Unit: "master-peak-MB"}
	planned := harness.Metric{Benchmark: name, Unit: "worker-plan-GB"}
	traffic := harness.Metric{Benchmark: name, Unit: "master-traffic-MB"}
	m, err := l.Benchmark(s, "./internal/engine/master", name, cpu, peak, planned, traffic)
	s.AtMost("The master's CPU time", m[cpu].Median(), 10, " s")
	s.AtMost("The master's peak RSS", m[peak].Most(), 2000, " MB")
	s.AtMost("Memory that the plan asks of a worker", m[planned].Most(), 64, " GB")
	return err
}
