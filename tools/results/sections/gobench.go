package sections

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/perf/benchfmt"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/tools/results/harness"
)

// The sections that the Go tests measure.

type metric struct{ benchmark, unit string }

// metrics holds each figure in the unit that its benchmark printed.
type metrics map[metric]harness.Figures

func (m metrics) read(output string) error {
	lines := benchfmt.NewReader(strings.NewReader(output), "go test")
	for lines.Scan() {
		if r, ok := lines.Result().(*benchfmt.Result); ok {
			for _, v := range r.Values {
				if v.OrigUnit != "" {
					v.Value = v.OrigValue
					v.Unit = v.OrigUnit
				}
				key := metric{procsSuffix.ReplaceAllString(r.Name.String(), ""), v.Unit}
				m[key] = append(m[key], v.Value)
			}
		}
	}
	return lines.Err()
}

var procsSuffix = regexp.MustCompile(`-\d+$`)

// benchmark runs a package's benchmarks once a round, so that they take turns, and adds a table of the wanted metrics.
func benchmark(l *harness.Lab, s *harness.Sheet, pkg, pattern string, wanted ...metric) (metrics, error) {
	if _, err := l.InRepository(`go test -c -o "$BIN/benchmarks" ` + pkg); err != nil {
		return nil, err
	}
	flags := fmt.Sprintf("-test.run '^$' -test.bench '%s' -test.benchtime %gs", pattern, l.Scale)
	s.Commands = append(s.Commands, "go test "+pkg+" "+strings.ReplaceAll(flags, "-test.", "-"))
	m := metrics{}
	for range l.Rounds {
		output, err := l.InRepository("cd " + pkg + ` && "$BIN/benchmarks" ` + flags)
		if err != nil {
			return nil, err
		}
		if err := m.read(output); err != nil {
			return nil, err
		}
	}
	table := harness.NewTable("Benchmark", "Unit", "Runs", "Median", "Range")
	for _, key := range wanted {
		if len(m[key]) == 0 {
			return nil, fmt.Errorf("%s printed no %s for Benchmark%s", pkg, key.unit, key.benchmark)
		}
		table.Add("", key.benchmark, key.unit, strconv.Itoa(len(m[key])), doc.Number(m[key].Median()), m[key].Span())
	}
	s.Tables = append(s.Tables, table)
	return m, nil
}

func measureMerge(l *harness.Lab, s *harness.Sheet) error {
	s.Intro = "The loser tree against `container/heap`, merging runs in memory on one thread."
	rate := func(runs int, with string) metric {
		return metric{fmt.Sprintf("Merge/runs=%d/with=%s", runs, with), "MB/s"}
	}
	m, err := benchmark(l, s, "./extsort", "^BenchmarkMerge$/runs=(16|256)$",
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
	ours, untuned := metric{name, "cpu-s/GB"}, metric{name, "untuned-cpu-s/GB"}
	m, err := benchmark(l, s, "./netshuffle", name, ours, untuned)
	s.AtMost("CPU per GB against untuned quic-go", m[ours].Median()/m[untuned].Median(), 0.6, " x")
	return err
}

func measureMaster(l *harness.Lab, s *harness.Sheet) error {
	const name = "MasterAtScale"
	s.Intro = "The master's own planning, splitter choice and scheduling, " +
		"on a simulated sort of 100 TB by 512 workers with 64 GB and 64 threads each."
	cpu := metric{name, "master-cpu-s"}
	peak := metric{name, "master-peak-MB"}
	planned := metric{name, "worker-plan-GB"}
	m, err := benchmark(l, s, "./internal/engine/master", name, cpu, peak, planned, metric{name, "master-traffic-MB"})
	s.AtMost("The master's CPU time", m[cpu].Median(), 10, " s")
	s.AtMost("The master's peak RSS", m[peak].Most(), 2000, " MB")
	s.AtMost("Memory that the plan asks of a worker", m[planned].Most(), 64, " GB")
	return err
}

func measureSoak(l *harness.Lab, s *harness.Sheet) error {
	wanted := math.Ceil(2000 * l.Scale)
	command := fmt.Sprintf("make soak FAULTS=%g", wanted)
	output, failure := l.InRepository(command)
	_, summary, _ := strings.Cut("\n"+output, "\nsoak: ")
	var faults, jobs, wrong, failed float64
	const format = "%g faults in %g jobs, %g wrong outputs, %g jobs failed"
	if _, err := fmt.Sscanf(summary, format, &faults, &jobs, &wrong, &failed); err != nil {
		return errors.Join(failure, fmt.Errorf("%s printed no summary: %w", command, err))
	}
	if failure != nil {
		fmt.Fprintln(os.Stderr, output)
		s.Gap("%s failed.", command)
	}
	s.Intro = fmt.Sprintf("Faults strike real processes at random moments of %g jobs. Each draws its storage "+
		"(local, shared, or a stand-in for S3), transport,\ncodec, memory, threads, key type and `--state`.\n"+
		"A disk that stalls is a FUSE mount whose daemon is stopped, and one that fills "+
		"is a small tmpfs. Each job's output is\ncompared with the right bytes. A job fails otherwise if it exits 1, "+
		"hangs for two minutes, or leaves a file behind,\nbut for the hidden files of a worker that was away "+
		"when it ended.", jobs)
	table := harness.NewTable("Fault", "Landed")
	for _, kind := range regexp.MustCompile(`(?m)^soak kind: (\d+) (.*)`).FindAllStringSubmatch(output, -1) {
		table.Add("", kind[2], kind[1])
	}
	s.Tables = append(s.Tables, table)
	s.Commands = append(s.Commands, command)
	s.AtLeast("Faults", faults, wanted, "")
	s.AtMost("Wrong outputs", wrong, 0, "")
	s.AtMost("Jobs that failed otherwise", failed, 0, "")
	return nil
}

func measureSimulation(l *harness.Lab, s *harness.Sheet) error {
	schedules := max(math.Ceil(1e6*l.Scale), 10_000)
	command := fmt.Sprintf("go test ./internal/engine/master -run 'TestSimulation$' -v -timeout 3h -schedules %.0f",
		schedules)
	s.Intro = "The master's own code against simulated workers, networks and journals. A referee checks " +
		"every order, and that each\njob ends well once its faults stop."
	s.Commands = append(s.Commands, command)
	output, err := l.InRepository(command)
	if err != nil {
		return err
	}
	var events []string
	for _, event := range regexp.MustCompile(`(?m)\.go:\d+: (.*): (\d+)$`).FindAllStringSubmatch(output, -1) {
		events = append(events, event[1]+" "+event[2])
	}
	s.Tables = append(s.Tables, doc.Facts{{Label: "Events", Text: strings.Join(events, ", ")}})
	s.AtLeast("Schedules that passed", schedules, 1e6, "")
	return nil
}
