package harness

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/perf/benchfmt"

	"github.com/dsort/dsort/internal/measure/report/doc"
)

// Metric is a figure that a Go benchmark prints.
type Metric struct{ Benchmark, Unit string }

// Metrics holds each figure in the unit that its benchmark printed.
type Metrics map[Metric]Figures

func (m Metrics) read(output string) error {
	lines := benchfmt.NewReader(strings.NewReader(output), "go test")
	for lines.Scan() {
		if r, ok := lines.Result().(*benchfmt.Result); ok {
			for _, v := range r.Values {
				if v.OrigUnit != "" {
					v.Value = v.OrigValue
					v.Unit = v.OrigUnit
				}
				key := Metric{procsSuffix.ReplaceAllString(r.Name.String(), ""), v.Unit}
				m[key] = append(m[key], v.Value)
			}
		}
	}
	return lines.Err()
}

var procsSuffix = regexp.MustCompile(`-\d+$`)

// Benchmark runs a package's benchmarks once a round, so that they take turns, and adds a table of the wanted metrics.
func (l *Lab) Benchmark(s *Sheet, pkg, pattern string, wanted ...Metric) (Metrics, error) {
	if _, err := l.InRepository(`go test -c -o "$BIN/benchmarks" ` + pkg); err != nil {
		return nil, err
	}
	flags := fmt.Sprintf("-test.run '^$' -test.bench '%s' -test.benchtime %gs", pattern, l.Scale)
	s.Commands = append(s.Commands, "go test "+pkg+" "+strings.ReplaceAll(flags, "-test.", "-"))
	m := Metrics{}
	for range l.Rounds {
		output, err := l.InRepository("cd " + pkg + ` && "$BIN/benchmarks" ` + flags)
		if err != nil {
			return nil, err
		}
		if err := m.read(output); err != nil {
			return nil, err
		}
	}
	table := NewTable("Benchmark", "Unit", "Runs", "Median", "Range")
	for _, key := range wanted {
		if len(m[key]) == 0 {
			return nil, fmt.Errorf("%s printed no %s for Benchmark%s", pkg, key.Unit, key.Benchmark)
		}
		table.Add("", key.Benchmark, key.Unit, strconv.Itoa(len(m[key])), doc.Number(m[key].Median()), m[key].Span())
	}
	s.Tables = append(s.Tables, table)
	return m, nil
}
