package report_test

import (
	"encoding/csv"
	"errors"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/perf/benchfmt"

	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/report/html"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

var formats = map[string]func(io.Writer, ...resultfile.File) error{
	"table": report.Table, "markdown": report.Markdown, "csv": report.CSV, "benchstat": report.Benchstat,
	"html": html.Write,
}

// named returns files in which every free text is name.
func named(name string) []resultfile.File {
	trial := resulttest.Measured(2)
	trial.Settings.Data = name
	trial.Settings.Compress = name
	trial.Checksum = name
	trial.Started = name
	trial.Phases[1].Name = resultfile.PhaseName(name)
	trial.Tasks[0].Phase = resultfile.PhaseName(name)
	resulttest.EachWorker(&trial, func(w *resultfile.Worker) {
		w.Name = name
		w.Host.Name = name
		w.Host.CPU = name
		w.Host.Interface = name
		w.Disks[0].Path = name
		w.Limits.Disks[0].Path = name
	})
	failed, limits := trial, resulttest.Probe()
	failed.Settings.Job = name
	failed.Error = &name
	limits.Workers = trial.Workers
	var files []resultfile.File
	for _, trials := range [][]resultfile.Trial{{trial}, {trial, failed}, {limits}} {
		files = append(files, resultfile.File{Version: name, Label: name, Trials: trials})
	}
	return files
}

func TestNoControlCharacters(t *testing.T) {
	for _, f := range named("a\x1b[2J\r\u009b\u202e\x07\nBenchmarkX 1 1 ns/op") {
		for format, write := range formats {
			text := report.Render(t, write, f)
			if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) ||
				strings.Contains(text, "\nBenchmarkX") {
				t.Errorf("%s: %q", format, text)
			}
		}
	}
}

func TestMarkupStaysText(t *testing.T) {
	for _, f := range named("<img src=x>|[a](b)") {
		page, markdown := report.Render(t, html.Write, f), report.Render(t, report.Markdown, f)
		if strings.Contains(page, "<img") || !strings.Contains(page, "&lt;img src=x&gt;") {
			t.Errorf("HTML: %s", page)
		}
		if strings.Contains(markdown, "<img") || strings.Contains(markdown, "[a](") ||
			!strings.Contains(markdown, `&lt;img src=x&gt;\|\[a\](b)`) {
			t.Errorf("Markdown: %s", markdown)
		}
	}
}

func readCSV(t *testing.T, f resultfile.File) [][]string {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(report.Render(t, report.CSV, f))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestCSVHasNoFormulas(t *testing.T) {
	for _, name := range []string{"=1+1", "+1", "-1", "@SUM(1)", " =1", "\t=1", "a;=1", `a,"=1`} {
		for _, f := range named(name) {
			for _, cell := range slices.Concat(readCSV(t, f)...) {
				for part := range strings.SplitSeq(cell, ";") {
					if strings.IndexAny(strings.TrimSpace(part), "=+-@") == 0 {
						t.Errorf("%q gave the cell %q", name, cell)
					}
				}
			}
		}
	}
}

func TestCSV(t *testing.T) {
	trials := resulttest.Repeats(10, 20)
	trials[1].Fail(errors.New("a, b"))
	rows := readCSV(t, resultfile.New(trials...))
	for column, want := range map[string][2]string{
		"seconds": {"10", "20"}, "mb_per_second": {"200", ""}, "sort_seconds": {"4", "8"}, "error": {"", "a, b"},
	} {
		if i := slices.Index(rows[0], column); [2]string{rows[1][i], rows[2][i]} != want {
			t.Errorf("%s = %q, %q; want %q", column, rows[1][i], rows[2][i], want)
		}
	}
	rows = readCSV(t, resultfile.New(resulttest.Probe()))
	if rows[2][slices.Index(rows[0], "disk_mixed_mb_per_second")] != "1000" {
		t.Errorf("a probe gave %q", rows)
	}
}

func readBenchmarks(t *testing.T, f resultfile.File) []*benchfmt.Result {
	t.Helper()
	var results []*benchfmt.Result
	reader := benchfmt.NewReader(strings.NewReader(report.Render(t, report.Benchstat, f)), "report")
	for reader.Scan() {
		r, ok := reader.Result().(*benchfmt.Result)
		if !ok || len(r.Config) > 0 {
			t.Fatalf("got %+v", reader.Result())
		}
		results = append(results, r.Clone())
	}
	return results
}

func TestBenchstatParses(t *testing.T) {
	trials := resulttest.Repeats(10, 20, 30)
	trials[1].Settings.Data = "two words/x"
	trials[2].Valid = new(false)
	results := readBenchmarks(t, resultfile.New(trials...))
	const settings = "/size=2.00GB/workers=2/data=binary/transport=quic/"
	if len(results) != 2 || !strings.Contains(results[0].Name.String(), settings) {
		t.Fatalf("got %v", results)
	}
	for unit, want := range map[string]float64{"sec/op": 20, "B/s": 100e6, "sort-sec/op": 8, "peak-RSS-B": 390e6} {
		if got, _ := results[1].Value(unit); math.Abs(got/want-1) > 1e-9 {
			t.Errorf("%s = %v, want %v", unit, got, want)
		}
	}
	if report.Benchstat(io.Discard, resultfile.New(trials[2])) == nil {
		t.Error("no error without a good trial")
	}
	trials = resulttest.Repeats(10, 20)
	trials[1].Settings.Threads++
	if results = readBenchmarks(t, resultfile.New(trials...)); results[0].Name.String() == results[1].Name.String() {
		t.Errorf("two setups have the name %s", results[0].Name)
	}
	if results = readBenchmarks(t, resultfile.New(resulttest.Probe())); len(results) != 7 {
		t.Errorf("a probe gave %v", results)
	}
}

func TestBenchmarkNamesStayAsReleased(t *testing.T) {
	const usual = "Dsort/job=sort/size=2.00GB/workers=2/data=binary/transport=quic/compress=auto/sync=true/cold=true" +
		"/rules=false"
	const rest = "/shared=false/layout=100:10:0/memory=400MB/threads=2"
	for _, c := range []struct {
		change func(*resultfile.Settings)
		want   string
	}{
		{func(*resultfile.Settings) {}, usual},
		{func(s *resultfile.Settings) { s.Threads++ }, usual + rest},
		{func(s *resultfile.Settings) { s.InStore = true }, usual + "/store=false"},
	} {
		trials := resulttest.Repeats(10, 20)
		c.change(&trials[1].Settings)
		if got := readBenchmarks(t, resultfile.New(trials...))[0].Name.String(); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestWriteErrorsAreReturned(t *testing.T) {
	reader, writer := io.Pipe()
	reader.CloseWithError(io.ErrShortWrite)
	for format, write := range formats {
		if err := write(writer, resultfile.New(resulttest.Trial(1))); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("%s: %v", format, err)
		}
	}
}

func TestAbsurdValues(t *testing.T) {
	if testing.Short() {
		t.Skip("left to make test-long")
	}
	nonsense := regexp.MustCompile(`NaN|Inf\b|%!`)
	for seed := range uint64(120) {
		for format, write := range formats {
			if text := report.Render(t, write, resulttest.Absurd(seed)); nonsense.MatchString(text) {
				at := nonsense.FindStringIndex(text)[0]
				t.Fatalf("seed %d, %s: %s", seed, format, text[max(at-100, 0):at+3])
			}
		}
	}
}

func TestHistoryOfAbsurdValues(t *testing.T) {
	for seed := range uint64(40) {
		older, newer := migrate.Upgrade(resulttest.Absurd(seed)), migrate.Upgrade(resulttest.Absurd(seed+1))
		for format, write := range formats {
			if err := write(io.Discard, older, newer); err != nil {
				t.Errorf("seed %d, %s: %v", seed, format, err)
			}
		}
	}
}
