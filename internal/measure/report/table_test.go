package report

import (
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"

	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

// Render returns f in a format.
func Render(t *testing.T, format func(io.Writer, ...resultfile.File) error, f resultfile.File) string {
	t.Helper()
	var out strings.Builder
	if err := format(&out, migrate.Upgrade(f)); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// expect checks the table of the trials, with each run of spaces and line breaks as one space.
// A phrase that starts with ! must be absent.
func expect(t *testing.T, trials []resultfile.Trial, phrases ...string) {
	t.Helper()
	text := Render(t, Table, resultfile.New(trials...))
	for _, phrase := range phrases {
		phrase, absent := strings.CutPrefix(phrase, "!")
		if strings.Contains(strings.Join(strings.Fields(text), " "), phrase) == absent {
			t.Errorf("%q: want present = %v in\n%s", phrase, !absent, text)
		}
	}
	for line := range strings.Lines(text) {
		if new(runewidth.Condition).StringWidth(line) > doc.Width {
			t.Errorf("too wide: %s", line)
		}
	}
}

func changed(workers int, change func(*resultfile.Trial)) []resultfile.Trial {
	trial := resulttest.Trial(workers)
	change(&trial)
	return []resultfile.Trial{trial}
}

func TestOneTrial(t *testing.T) {
	expect(t, changed(2, func(t *resultfile.Trial) {
		t.Shuffle.WireBytes /= 4
		t.Workers[0].RecordsOut = 11e6
		t.Workers[1].RecordsOut = 9e6
		t.Phase(resultfile.Sort).Workers[0].End = 3.5
	}),
		"Sorted 2.00 GB in 10.0 s: 200 MB/s, 2,000,000 records/s",
		"(generate) 2.50 6.00 2.00 GB 800 400 sample",
		"sort 4.00 14.00 2.00 GB 500 250 3.50 4.10 50% disk r+w",
		"together 5.80 20.00 2.00 GB 345 172 34% disk r+w",
		"├ shuffle 5.50 4.00 1.00 GB 182 90.9 9.60 9.60 2% link",
		"└ sync 3.10 9.90 9.90 other 0.10 total 10.00 34.10 2.00 GB 200 100 (validate)",
		"0 node0:/data/out 9.30 17.00 108 10,000,000 11,000,000 390 MB 2.00 GB 2.00 GB",
		"1 node1:/data/out 500 MB 500 MB 1 eth0 10 Gbit/s",
		"compression ratio 4.00", "10.0% in output", "valid: 20,000,000 records",
		"!Rules", "fsync Verdict: took 10.0 s;", "(22%)", "!TB/min")
}

func TestRowsAddUpToTheTotal(t *testing.T) {
	for name, change := range map[string]func(*resultfile.Trial){
		"plain":            func(*resultfile.Trial) {},
		"a sliver":         func(t *resultfile.Trial) { t.Phases[1].Seconds += 0.05 },
		"sorting again":    func(t *resultfile.Trial) { t.Phases[2].Seconds += 3 },
		"start-up counted": func(t *resultfile.Trial) { t.Seconds += 2 },
		"an early shuffle": shuffleEarly,
		"no starts": func(t *resultfile.Trial) {
			for i := range t.Phases {
				t.Phases[i].Start = 0
			}
		},
	} {
		trial := &migrate.Upgrade(resultfile.New(changed(2, change)...)).Trials[0]
		var sum float64
		for _, row := range phaseTable(trial).Rows {
			if seconds, _ := strconv.ParseFloat(row.Cells[1], 64); row.Tone == "" {
				sum += seconds
			}
		}
		if math.Abs(sum-trial.Seconds) > 0.011 {
			t.Errorf("%s: the rows add up to %v, not %v", name, sum, trial.Seconds)
		}
	}
}

// shuffleEarly starts the shuffle three seconds before the sort ends.
func shuffleEarly(t *resultfile.Trial) {
	shuffle := &t.Phases[3]
	shuffle.Start -= 3
	shuffle.Seconds += 3
}

func TestEarlyShuffleKeepsThePassesApart(t *testing.T) {
	expect(t, changed(2, shuffleEarly),
		"sort 4.00 14.00 2.00 GB 500 250 4.10 4.10 50% disk r+w together 5.80 20.00 2.00 GB 345 172 34% disk r+w",
		"├ shuffle 8.50 4.00 1.00 GB 118", "The shuffle's first 3.00 s overlap the sort.")
	expect(t, changed(2, func(*resultfile.Trial) {}), "!shuffle's first")
}

func TestOnlyLimitsThatApply(t *testing.T) {
	cached := func(t *resultfile.Trial) {
		t.Settings.Cold = false
		resulttest.EachWorker(t, func(w *resultfile.Worker) { w.DiskReadBytes = 0 })
	}
	expect(t, changed(2, cached), "4.10 13% cache copy", "172 22% disk write", "!disk r+w")
	expect(t, changed(2, func(t *resultfile.Trial) { cached(t); t.Settings.Sync = false }),
		"172 9% cache copy", "!% disk")
	expect(t, changed(2, func(t *resultfile.Trial) { t.Settings.Cold = false }), "50% disk r+w")
	expect(t, changed(1, func(t *resultfile.Trial) { t.Phases[2].WriteBytes = 0 }),
		"25% disk read", "!% link", "!Wire in")
	expect(t, changed(1, func(t *resultfile.Trial) { cached(t); t.Phases[2].WriteBytes = 0 }), "3% memory copy")
	expect(t, changed(2, func(t *resultfile.Trial) { t.Workers[1].Limits = nil }), "!Share of")
}

func TestRules(t *testing.T) {
	byRules := func(t *resultfile.Trial) {
		t.Settings.Rules = true
		t.Settings.Compress = "none"
		t.Settings.PricePerHour = 3.6
	}
	expect(t, changed(2, byRules), "met: 0.0120 TB/min, 2,000,000 records/s, cost 5.00 per TB", "!not met")
	expect(t, changed(2, func(t *resultfile.Trial) { byRules(t); t.Valid = nil }),
		"not met: the output was not validated", "!TB/min")
	expect(t, changed(2, func(t *resultfile.Trial) { byRules(t); t.Valid = new(false) }),
		"INVALID", "!TB/min", "!Sorted")
	expect(t, changed(2, func(t *resultfile.Trial) { t.Settings.Job = "wc" }), "Ran wc on 2.00 GB", "!Rules")
}

func TestFailedTrial(t *testing.T) {
	expect(t, changed(2, func(t *resultfile.Trial) { t.Fail(errors.New("disk full;\nfree some")) }),
		"Failed after 10.0 s", "total 10.00 34.10 (validate)", "Error: disk full; free some", "!Bottleneck")
}

func TestTrialsAndSweeps(t *testing.T) {
	expect(t, resulttest.Repeats(10, 15, 9.9, 10.2), "4 trials on 2.00 GB", "4 10.1 9.90–15.0 198 22% cpu",
		"Outlier: trial 2 took 15.0 s", "Median trial. Sorted 2.00 GB in 10.2 s")
	expect(t, resulttest.Repeats(10, 10, 10, 10.5), "!Outlier")
	expect(t, resulttest.Repeats(6, 8, 10, 12, 14), "!Outlier")

	sweep := resulttest.Repeats(10, 5, 12, 7, 1)
	sweep[1].Settings.Transport = "tcp"
	sweep[3].Settings.Transport = "tcp"
	sweep[4].Settings.Compress = "zstd"
	sweep[4].Fail(errors.New("lost a worker"))
	expect(t, sweep, "5 trials of 3 configurations", "1 quic auto 2 11.0 10.0–12.0 182",
		"2 best tcp auto 2 6.00 5.00–7.00 333", "Best: row 2, at 1.83 times the MB/s of row 1;",
		"3 quic zstd 0 of 1 failed", "trial 5 failed: lost a worker", "!Median trial")
}

func TestHundredsOfWorkers(t *testing.T) {
	trials := changed(500, func(t *resultfile.Trial) {
		resulttest.EachWorker(t, func(w *resultfile.Worker) {
			w.Name = w.Host.Name + strings.Repeat("/长い", 30) + "/out"
			w.RecordsIn = 2e12
			w.RecordsOut = 2e12
			w.Restarts = 1
		})
		t.Workers[321].Retries = 2
	})
	expect(t, trials, "8 of 500 workers", "321 node321", "2,000,000,000,000", "Restarts")
	if lines := strings.Count(Render(t, Table, resultfile.New(trials...)), "\n"); lines > 90 {
		t.Errorf("%d lines", lines)
	}
}

func TestProbe(t *testing.T) {
	expect(t, []resultfile.Trial{resulttest.Probe()}, "total 2,000 1,600 2,000 4,000 16,000 400 2,200",
		"QUIC reaches 18% of TCP's rate", "!Phase")
}

func TestVerdict(t *testing.T) {
	trial := resulttest.Measured(2)
	trial.SetEnergy(4000, resultfile.RAPL)
	expect(t, []resultfile.Trial{trial}, "Verdict: took 10.0 s; the hardware's limit is 9.40 s (94%). "+
		"Bottleneck: the disks", "4,000 J, 5,000 records per joule; processors and memory only", "!Raised")
	limits := trial.Workers[1].Limits
	limits.DiskWrite = 100e6
	limits.Disks[0].DiskWrite = 10e6
	limits.Unsteady = []resultfile.Unsteady{{Measure: "disk write", First: 300e6, Last: 100e6, Burst: true}}
	expect(t, []resultfile.Trial{trial}, "began at 300 MB/s and fell to 100",
		"the job beat the probe in writing the disk of /data/a on node1, with 86.2 MB/s against 10.0")
	resulttest.EachWorker(&trial, func(w *resultfile.Worker) { w.Limits.DiskWrite = 10e6 })
	expect(t, []resultfile.Trial{trial}, "100% disk write")
}

func TestSearchAndBurnIn(t *testing.T) {
	search := resulttest.Repeats(10, 70, 58, 61)
	for i, bytes := range []int64{2e9, 12e9, 10e9, 11e9} {
		search[i].Bytes = bytes
		search[i].Within = 60
	}
	expect(t, search, "Most data: 10.0 GB is the most that sorted within 60.0 s; it took 58.0 s.", "!Drift", "!best")
	expect(t, search[1:2], "no size that was tried")

	burnIn := resulttest.Repeats(10, 10, 10, 10, 11, 11)
	for i := range burnIn {
		burnIn[i].BurnIn = 60
	}
	for i := range burnIn {
		burnIn[i].Phase(resultfile.Sort).Workers[1].End = 2.1
	}
	burnIn[2].Phase(resultfile.Sort).Workers[1].End = 4.1
	expect(t, burnIn, "the time grew by 10%, from a median of 10.0 s", "node1 3 9.90 7.90 25%", "!Most data")

	// A host fails after the second of eight trials, so that the median is a failing trial's.
	failing := resulttest.Repeats(10, 10, 20, 20, 20, 20, 20, 20)
	for i := range failing {
		failing[i].BurnIn = 60
		failing[i].Phase(resultfile.Sort).Workers[1].End = 2.1 + 6*min(float64(i/2), 1)
	}
	expect(t, failing, "─ node1 3", "trial 3 took 20.0 s, where the first trials took 10.0 s", "!trial 1 took")
}

func TestHostsOfOneNameAreStillApart(t *testing.T) {
	trial := resulttest.Measured(2)
	trial.BurnIn = 60
	resulttest.EachWorker(&trial, func(w *resultfile.Worker) { w.Host.Name = "localhost" })
	expect(t, []resultfile.Trial{trial, trial}, "2 hosts: Example 9000", "localhost 10.0.0.0", "localhost 10.0.0.1")
}

func TestSpeedUpOverWorkers(t *testing.T) {
	var sweep []resultfile.Trial
	for i, workers := range []int{1, 2, 4, 4} {
		trial := resulttest.Trial(workers)
		trial.Bytes = 4e9
		trial.Seconds = []float64{40, 25, 20, 10}[i]
		trial.Settings.Memory = 8e9 / int64(workers)
		sweep = append(sweep, trial)
	}
	sweep[3].Settings.Transport = "tcp"
	expect(t, sweep, "25.0 160 1.60 80%", "20.0 200 2.00 50%", "4 best 4 tcp 1 10.0 400 4.00 100%", "!Memory")
}

func TestHistoryIsInOrderOfTime(t *testing.T) {
	file := func(name, day string, seconds ...float64) resultfile.File {
		f := resultfile.New(resulttest.Repeats(seconds...)...)
		f.Name = "nightly/" + name
		f.Version = "v1"
		f.Trials[0].Started = day + "T01:00:00Z"
		return f
	}
	var out strings.Builder
	err := Table(&out, file("b", "2026-02-01", 12, 12, 12.1, 11.9), file("a", "2026-01-01", 10, 10, 10.1, 9.9))
	const want = "a 2026-01-01 v1 4 10.0 200 b 2026-02-01 v1 4 12.0 167 +20.0% slower"
	if err != nil || !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
		t.Errorf("%v\n%s", err, &out)
	}
}

func TestTheVerdictShownIsTheStoredOne(t *testing.T) {
	trial := resulttest.Measured(2)
	trial.Verdict = &resultfile.Verdict{Cause: "weather", Reason: "the heat", Advice: "open a window"}
	trial.BoundSeconds = 3
	expect(t, []resultfile.Trial{trial, trial}, "30% weather", "(30%)", "Bottleneck: the heat; open a window.")
}
