package main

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
)

// The sections that the Go tests measure.

type metric struct{ benchmark, unit string }

// metrics holds each figure in the unit that its benchmark printed.
type metrics map[metric]figures

func (m metrics) read(output string) error {
	lines := benchfmt.NewReader(strings.NewReader(output), "go test")
	for lines.Scan() {
		if r, ok := lines.Result().(*benchfmt.Result); ok {
			for _, v := range r.Values {
				if v.OrigUnit != "" {
					v.Value, v.Unit = v.OrigValue, v.OrigUnit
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
func (l *lab) benchmark(s *sheet, pkg, pattern string, wanted ...metric) (metrics, error) {
	if _, err := l.inRepository(`go test -c -o "$BIN/benchmarks" ` + pkg); err != nil {
		return nil, err
	}
	flags := fmt.Sprintf("-test.run '^$' -test.bench '%s' -test.benchtime %gs", pattern, l.scale)
	s.commands = append(s.commands, "go test "+pkg+" "+strings.ReplaceAll(flags, "-test.", "-"))
	m := metrics{}
	for range l.rounds {
		output, err := l.inRepository("cd " + pkg + ` && "$BIN/benchmarks" ` + flags)
		if err != nil {
			return nil, err
		}
		if err := m.read(output); err != nil {
			return nil, err
		}
	}
	table := newTable("Benchmark", "Unit", "Runs", "Median", "Range")
	for _, key := range wanted {
		if len(m[key]) == 0 {
			return nil, fmt.Errorf("%s printed no %s for Benchmark%s", pkg, key.unit, key.benchmark)
		}
		table.Add("", key.benchmark, key.unit, strconv.Itoa(len(m[key])), doc.Number(m[key].median()), m[key].span())
	}
	s.tables = append(s.tables, table)
	return m, nil
}

func measureMerge(l *lab, s *sheet) error {
	s.intro = "The loser tree against `container/heap`, merging runs in memory on one thread."
	rate := func(runs int, with string) metric {
		return metric{fmt.Sprintf("Merge/runs=%d/with=%s", runs, with), "MB/s"}
	}
	m, err := l.benchmark(s, "./extsort", "^BenchmarkMerge$/runs=(16|256)$",
		rate(16, "tree"), rate(16, "heap"), rate(256, "tree"), rate(256, "heap"))
	for _, runs := range []int{16, 256} {
		s.atLeast(fmt.Sprintf("Speed against `container/heap`, %d runs", runs),
			m[rate(runs, "tree")].median()/m[rate(runs, "heap")].median(), 4, " x")
	}
	return err
}

func measureQUIC(l *lab, s *sheet) error {
	const name = "QUICAgainstUntuned"
	s.intro = "The CPU time of both ends to move binary records over loopback, " +
		"against quic-go with its default settings."
	ours, untuned := metric{name, "cpu-s/GB"}, metric{name, "untuned-cpu-s/GB"}
	m, err := l.benchmark(s, "./netshuffle", name, ours, untuned)
	s.atMost("CPU per GB against untuned quic-go", m[ours].median()/m[untuned].median(), 0.6, " x")
	return err
}

func measureMaster(l *lab, s *sheet) error {
	const name = "MasterAtScale"
	s.intro = "The master's own planning, splitter choice and scheduling, " +
		"on a simulated sort of 100 TB by 512 workers with 64 GB and 64 threads each."
	cpu, peak, planned := metric{name, "master-cpu-s"}, metric{name, "master-peak-MB"}, metric{name, "worker-plan-GB"}
	m, err := l.benchmark(s, "./internal/engine/master", name, cpu, peak, planned, metric{name, "master-traffic-MB"})
	s.atMost("The master's CPU time", m[cpu].median(), 10, " s")
	s.atMost("The master's peak RSS", m[peak].most(), 2000, " MB")
	s.atMost("Memory that the plan asks of a worker", m[planned].most(), 64, " GB")
	return err
}

func measureSoak(l *lab, s *sheet) error {
	wanted := math.Ceil(2000 * l.scale)
	command := fmt.Sprintf("make soak FAULTS=%g", wanted)
	output, failure := l.inRepository(command)
	_, summary, _ := strings.Cut("\n"+output, "\nsoak: ")
	var faults, jobs, wrong, failed float64
	const format = "%g faults in %g jobs, %g wrong outputs, %g jobs failed"
	if _, err := fmt.Sscanf(summary, format, &faults, &jobs, &wrong, &failed); err != nil {
		return errors.Join(failure, fmt.Errorf("%s printed no summary: %w", command, err))
	}
	if failure != nil {
		fmt.Fprintln(os.Stderr, output)
		s.gap("%s failed.", command)
	}
	s.intro = fmt.Sprintf("Faults strike real processes at random moments of %g jobs. Each draws its storage "+
		"(local, shared, or a stand-in for S3), transport,\ncodec, memory, threads, key type and `--state`.\n"+
		"A disk that stalls is a FUSE mount whose daemon is stopped, and one that fills "+
		"is a small tmpfs. Each job's output is\ncompared with the right bytes. A job fails otherwise if it exits 1, "+
		"hangs for two minutes, or leaves a file behind,\nbut for the hidden files of a worker that was away "+
		"when it ended.", jobs)
	table := newTable("Fault", "Landed")
	for _, kind := range regexp.MustCompile(`(?m)^soak kind: (\d+) (.*)`).FindAllStringSubmatch(output, -1) {
		table.Add("", kind[2], kind[1])
	}
	s.tables = append(s.tables, table)
	s.commands = append(s.commands, command)
	s.atLeast("Faults", faults, wanted, "")
	s.atMost("Wrong outputs", wrong, 0, "")
	s.atMost("Jobs that failed otherwise", failed, 0, "")
	return nil
}

func measureSimulation(l *lab, s *sheet) error {
	schedules := max(math.Ceil(1e6*l.scale), 10_000)
	command := fmt.Sprintf("go test ./internal/engine/sched -run 'TestSimulation$' -v -timeout 1h -schedules %.0f", schedules)
	s.intro = "The master's two state machines against simulated workers, networks and journals. A referee checks " +
		"every order, and that each\njob ends well once its faults stop."
	s.commands = append(s.commands, command)
	output, err := l.inRepository(command)
	if err != nil {
		return err
	}
	var events []string
	for _, event := range regexp.MustCompile(`(?m)\.go:\d+: (.*): (\d+)$`).FindAllStringSubmatch(output, -1) {
		events = append(events, event[1]+" "+event[2])
	}
	s.tables = append(s.tables, doc.Facts{{Label: "Events", Text: strings.Join(events, ", ")}})
	s.atLeast("Schedules that passed", schedules, 1e6, "")
	return nil
}
