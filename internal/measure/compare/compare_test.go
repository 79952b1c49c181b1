package compare

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

func with(trials []resultfile.Trial, change func(*resultfile.Trial)) []resultfile.Trial {
	trials = slices.Clone(trials)
	for i := range trials {
		change(&trials[i])
	}
	return trials
}

// timed returns trials with counts and the same times, of whose cores other programs took a share.
func timed(others float64, like []resultfile.Trial) (trials []resultfile.Trial) {
	for _, l := range like {
		t := resulttest.Measured(2)
		t.Seconds = l.Seconds
		for i := range t.Workers[0].Passes {
			pass := &t.Workers[0].Passes[i]
			pass.BusySeconds = pass.CPUSeconds + others*16*pass.Seconds
		}
		trials = append(trials, t)
	}
	return trials
}

func TestPairsCancelALoadThatShifts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for slowdown, want := range map[float64]Outcome{1: Pass, 1.1: Fail} {
		right := 0
		for range 50 {
			file := resultfile.File{Against: &resultfile.Build{}}
			for load := 1.0; len(file.Trials) < 40 && (len(file.Trials) < MinTrials || !Builds(file).IsSettled(5)); {
				for side, trials := range []*[]resultfile.Trial{&file.Against.Trials, &file.Trials} {
					if random.IntN(12) == 0 {
						load = 1 + random.Float64()
					}
					seconds := load * math.Pow(slowdown, float64(side)) * (1 + 0.03*random.NormFloat64())
					*trials = append(*trials, resultfile.Trial{Seconds: seconds, Valid: new(true), Checksum: "1"})
				}
			}
			switch got := Builds(file).Gate(5).Outcome; got {
			case want:
				right++
			case Pass, Fail:
				t.Errorf("%v times as long gave outcome %v", slowdown, got)
			}
		}
		if right < 45 {
			t.Errorf("%v times as long was told %d times in 50", slowdown, right)
		}
	}
}

func TestAnythingCanBeCompared(t *testing.T) {
	show := func(older, newer []resultfile.Trial, phrases ...string) {
		t.Helper()
		var out strings.Builder
		if err := Files(resultfile.New(older...), resultfile.New(newer...)).Doc(5, nil).WriteText(&out); err != nil {
			t.Fatal(err)
		}
		rest := strings.Join(strings.Fields(out.String()), " ")
		for _, phrase := range phrases {
			var found bool
			if _, rest, found = strings.Cut(rest, phrase); !found {
				t.Fatalf("%q is missing or out of order in\n%s", phrase, &out)
			}
		}
	}
	quic := resulttest.Repeats(10, 10.1, 9.9, 10)
	tcp := with(resulttest.Repeats(5, 5.1, 4.9, 5), func(t *resultfile.Trial) { t.Settings.Transport = "tcp" })
	show(quic, tcp, "transport: quic in OLD, tcp in NEW", "total 10.00 5.00 -50.0%", "CPU 34.10", "peak memory 390 MB",
		"Answer: not slower", "(95% interval -51.2% to -48.8%)")
	show(quic, []resultfile.Trial{resulttest.Trial(4)}, "size: 2.00 GB in OLD", "workers: 2 in OLD, 4 in NEW", "hosts:",
		"Disk read 2,000 4,000 +100.0% 1,000 1,000 +0.0%", "per GB 5.00 2.50", "inconclusive")
	worse := resulttest.Probe()
	worse.Workers[1].Limits.TCP /= 2
	show([]resultfile.Trial{resulttest.Probe()}, []resultfile.Trial{worse}, "TCP 2,200 1,650 -25.0% 1,100 550 -50.0%")
	show(timed(0.05, quic), timed(0.3, quic), "5% in OLD and 30% in NEW")
}

func TestGate(t *testing.T) {
	runs, both := resulttest.Repeats, slices.Concat[[]resultfile.Trial]
	base, slower := runs(10, 10.1, 9.9, 10), runs(12, 12.1, 11.9, 12)
	tcp := func(t *resultfile.Trial) { t.Settings.Transport = "tcp" }
	threads := func(n int) func(*resultfile.Trial) { return func(t *resultfile.Trial) { t.Settings.Threads = n } }
	memory := func(n int64) func(*resultfile.Trial) { return func(t *resultfile.Trial) { t.Settings.Memory = n } }
	checksum := func(sum string) func(*resultfile.Trial) { return func(t *resultfile.Trial) { t.Checksum = sum } }
	fingerprint := func(hash string) func(*resultfile.Trial) {
		return func(t *resultfile.Trial) { t.InputFingerprint = hash }
	}
	unchecked := func(t *resultfile.Trial) { t.Valid = nil }
	wc := func(t *resultfile.Trial) { t.Settings.Job = "wc" }
	retried := func(t *resultfile.Trial) { t.Retries = 1 }
	otherCPU := func(t *resultfile.Trial) { t.Workers[0].Host.CPU = "other" }
	failed := with(runs(1), func(t *resultfile.Trial) { t.Fail(errors.New("lost")) })
	for _, c := range []struct {
		name         string
		older, newer []resultfile.Trial
		want         Outcome
		warning      string
	}{
		{"the same", base, base, Pass, ""},
		{"faster", slower, base, Pass, ""},
		{"slower", base, slower, Fail, ""},
		{"all equal", runs(10, 10, 10, 10), runs(10, 10, 10, 10), Pass, ""},
		{"slower, with ties", runs(10, 10, 10, 10), runs(12, 12, 12, 12), Fail, ""},
		{"slower, with uneven ties", runs(10, 10, 10, 10, 10), runs(12, 12, 13, 13), Fail, ""},
		{"slower by just the threshold", runs(10, 10, 10, 10), runs(10.5, 10.5, 10.5, 10.5), Pass, ""},
		{"slower within noise", runs(8, 10, 12, 14), runs(9, 11, 13, 15), Inconclusive, ""},
		{"far slower, but noisy", runs(8, 10, 12, 14), runs(10, 12.5, 15, 17.5), Inconclusive, ""},
		{"slower under more load", timed(0.05, base), timed(0.3, slower), Inconclusive, ""},
		{"slower under the same load", timed(0.3, base), timed(0.3, slower), Fail, ""},
		{"as fast, but under less load", timed(0.3, base), timed(0.05, base), Inconclusive, ""},
		{"three old trials", base[:3], slower, CannotJudge, ""},
		{"three new trials", base, base[:3], CannotJudge, ""},
		{"no times", base, runs(0, 0, 0, 0), CannotJudge, ""},
		{"a new failure", base, both(base, failed), Fail, ""},
		{"a new failure and no pair", base, with(failed, tcp), Fail, ""},
		{"invalid output", base, with(base, func(t *resultfile.Trial) { t.Valid = new(false) }), Fail, ""},
		{"an old failure", both(base, failed), base, Pass, "OLD trial 5 failed"},
		{"an old failure that leaves three", both(base[:3], failed), base, CannotJudge, "OLD trial 4 failed"},
		{"other settings", base, with(base, tcp), CannotJudge, ""},
		{"another size", base, with(base, func(t *resultfile.Trial) { t.Bytes += 100 }), CannotJudge, ""},
		{"one pair of two is short", both(with(base, tcp), base), both(with(base[:1], tcp), base), CannotJudge, ""},
		{"one pair short and one slower", both(with(base, tcp), base), both(with(base[:1], tcp), slower), Fail, ""},
		{"an added setup", base, both(base, with(slower, tcp)), Pass, "only NEW"},
		{"other threads", base, with(slower, threads(8)), Fail, "threads differ"},
		{"as fast with more threads", base, with(base, threads(8)), Inconclusive, "threads differ"},
		{"as fast with fewer threads", base, with(base, threads(1)), Pass, "threads differ"},
		{"a sweep of other threads", both(base, with(base, threads(4))), both(base, with(base, threads(3))),
			CannotJudge, "only OLD"},
		{"memory after a reboot", base, with(base, memory(400.1e6)), Pass, ""},
		{"less memory", base, with(base, memory(200e6)), Pass, "memory differs"},
		{"more memory", base, with(base, memory(800e6)), Inconclusive, "memory differs"},
		{"a missing setup", both(base, with(base, tcp)), base, CannotJudge, "only OLD"},
		{"a missing setup and a slower one", both(base, with(base, tcp)), slower, CannotJudge, "only OLD"},
		{"another input", base, with(base, checksum("1")), CannotJudge, "the inputs differ"},
		{"slower on another input", base, with(slower, checksum("1")), CannotJudge, "the inputs differ"},
		{"two inputs on one side", base, both(base, with(base, checksum("1"))), CannotJudge, "the inputs differ"},
		{"other records", base, with(base, func(t *resultfile.Trial) { t.Records++ }),
			CannotJudge, "the inputs differ"},
		{"another order", with(base, fingerprint("a")), with(base, fingerprint("b")), CannotJudge, "the inputs differ"},
		{"a fingerprint in one file only", base, with(base, fingerprint("b")), Pass, ""},
		{"no checksum", base, with(base, checksum("")), CannotJudge, ""},
		{"one new trial not validated", base, both(base, with(base[:1], unchecked)), CannotJudge, ""},
		{"old trials not validated", with(base, unchecked), base, CannotJudge, ""},
		{"a job that has no validation", with(with(base, unchecked), wc), with(with(base, unchecked), wc), Pass, ""},
		{"old faults", with(base, retried), base, Inconclusive, "in OLD, faults"},
		{"new faults", base, with(base, retried), Pass, "in NEW, faults"},
		{"other threads, two ways", base, both(with(base, threads(4)), with(base, threads(8))),
			CannotJudge, "only NEW"},
		{"other hardware", base, with(runs(10, 10, 10, 10), otherCPU), Inconclusive, "hardware differs"},
		{"slower on other hardware", base, with(runs(12, 12, 12, 12), otherCPU), Fail, "hardware differs"},
	} {
		comparison := Files(resultfile.New(c.older...), resultfile.New(c.newer...))
		warnings := strings.Join(comparison.Warnings, "\n")
		if got := comparison.Gate(5); got.Outcome != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
		if !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s: warned %q, want %q", c.name, warnings, c.warning)
		}
	}
}

func TestGateCannotJudgeAnUnfinishedBenchmark(t *testing.T) {
	whole := resultfile.New(resulttest.Repeats(10, 10, 10, 10, 10)...)
	killed := whole
	killed.Unfinished = true
	interrupted := killed
	interrupted.Trials = slices.Clone(whole.Trials)
	interrupted.Trials[4].Fail(errors.New("interrupted"))
	for _, c := range []struct {
		older, newer resultfile.File
		side         string
	}{{whole, killed, "NEW"}, {whole, interrupted, "NEW"}, {killed, whole, "OLD"}} {
		got := Files(c.older, c.newer).Gate(5)
		if got.Outcome != CannotJudge || !strings.HasPrefix(got.Reason(), c.side+" is from a benchmark that did not") {
			t.Errorf("with %s unfinished: %v", c.side, got)
		}
	}
}

func TestTurnsStopWhenBuildsSortOtherInput(t *testing.T) {
	noisy := resulttest.Repeats(8, 10, 12, 14)
	file := resultfile.New(noisy...)
	file.Against = &resultfile.Build{Trials: resulttest.Repeats(14, 12, 10, 8)}
	if Builds(file).IsSettled(5) {
		t.Fatal("noisy trials are settled")
	}
	file.Trials = with(noisy, func(t *resultfile.Trial) { t.Checksum = "1" })
	if !Builds(file).IsSettled(5) {
		t.Error("more trials are asked for, although the inputs differ")
	}
}

func TestTableNamesThePhaseThatChanged(t *testing.T) {
	newer := resulttest.Repeats(10, 10.1, 9.9, 10)
	for i := range newer {
		newer[i].Phases[2].Seconds += 1
		newer[i].Seconds += 1
	}
	var out strings.Builder
	older := resulttest.Repeats(10, 10.1, 9.9, 10)
	if err := Files(resultfile.New(older...), resultfile.New(newer...)).Doc(5, nil).WriteText(&out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"sort 4.00 5.00 +25.0% +23.4% to +26.6% 0.029 slower",
		"merge 5.60 5.60 +0.0% -1.4% to +1.4% 1.000 within noise",
		"total 10.00 11.00 +10.0%",
	} {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}

func TestGateOnAbsurdValues(t *testing.T) {
	for seed := range uint64(200) {
		comparison := Files(migrate.Upgrade(resulttest.Absurd(seed)), migrate.Upgrade(resulttest.Absurd(seed+seed%2)))
		decision := comparison.Gate(0)
		if decision.Outcome == Pass {
			t.Errorf("seed %d passed on under four trials: %s", seed, decision.Reason())
		}
		err := errors.Join(comparison.Doc(5, nil).WriteText(io.Discard), comparison.WriteCSV(io.Discard, 5, &decision))
		if err != nil {
			t.Error(err)
		}
	}
}

// withCPU returns a copy of the trials in which the workers took factor times the CPU time.
func withCPU(factor float64, like []resultfile.Trial) []resultfile.Trial {
	trials := timed(0, like)
	for i := range trials {
		for j := range trials[i].Phases {
			trials[i].Phases[j].CPUSeconds *= factor
		}
	}
	return trials
}

func TestTheMetricDecidesWhatIsJudged(t *testing.T) {
	base, slower := resulttest.Repeats(10, 10.1, 9.9, 10), resulttest.Repeats(12, 12.1, 11.9, 12)
	for _, c := range []struct {
		name      string
		newer     []resultfile.Trial
		time, cpu Outcome
	}{
		{"longer waits", withCPU(1, slower), Fail, Pass},
		{"more work", withCPU(1.2, base), Pass, Fail},
		{"no CPU time", withCPU(0, base), Pass, CannotJudge},
	} {
		older := withCPU(1, base)
		inTurns := resultfile.New(c.newer...)
		inTurns.Against = &resultfile.Build{Trials: older}
		apart := Files(resultfile.New(older...), resultfile.New(c.newer...))
		for _, comparison := range []Comparison{apart, Builds(inTurns)} {
			for metric, want := range map[Metric]Outcome{Time: c.time, CPU: c.cpu} {
				comparison.Metric = metric
				if got := comparison.Gate(5); got.Outcome != want {
					t.Errorf("%s, by %s: got %v, want %v", c.name, metric, got, want)
				}
			}
		}
	}
}

func TestEveryFormatGivesOneFigure(t *testing.T) {
	// Each new trial takes 1.4 times its partner but for one, which makes the medians differ by 64%.
	file := resultfile.New(resulttest.Repeats(14, 14, 14, 14, 14, 16.4, 28, 28, 28, 28, 28)...)
	file.Against = &resultfile.Build{Trials: resulttest.Repeats(10, 10, 10, 10, 10, 10, 20, 20, 20, 20, 20)}
	c := Builds(file)
	decision := c.Gate(5)
	var page, csv strings.Builder
	if err := errors.Join(c.Doc(5, &decision).WriteText(&page), c.WriteCSV(&csv, 5, &decision)); err != nil {
		t.Fatal(err)
	}
	for _, format := range [][2]string{
		{page.String(), "+40.0% +40.0% to +51.5% slower"},
		{page.String(), "changed by +40.0% (99% interval +40.0% to +51.5%)"},
		{csv.String(), ",total,s,10,16.4,1.4,,slower,1.4,1.515256,"},
		{decision.Reason(), "40.0% slower, past the threshold of 5% (99% interval +40.0% to +51.5%)"},
	} {
		text, want := strings.Join(strings.Fields(format[0]), " "), format[1]
		if !strings.Contains(text, want) || strings.Contains(text, "+64.0%") {
			t.Errorf("want %q and no other figure in\n%s", want, format[0])
		}
	}
}

func TestAHistoryIsGatedAgainstItsFirstResult(t *testing.T) {
	night := func(day int, seconds float64) resultfile.File {
		trials := with(resulttest.Repeats(seconds, seconds, seconds, seconds), func(t *resultfile.Trial) {
			t.Started = fmt.Sprintf("2026-01-%02dT00:00:00Z", day)
		})
		return resultfile.File{Name: fmt.Sprint("night", day), Trials: trials}
	}
	killed := night(1, 5)
	killed.Unfinished = true
	otherInput := night(1, 10)
	otherInput.Trials = with(otherInput.Trials, func(t *resultfile.Trial) { t.Checksum = "1" })
	retired := night(1, 10)
	retired.Trials = append(retired.Trials, with(retired.Trials, func(t *resultfile.Trial) { t.Bytes++ })...)
	for _, c := range []struct {
		name   string
		nights []resultfile.File
		want   Outcome
		reason string
	}{
		{"steady", []resultfile.File{night(1, 10), night(2, 10.1), night(3, 10)}, Pass, "in 2 comparisons"},
		{"drift", []resultfile.File{night(1, 10), night(2, 10.4), night(3, 10.8)}, Fail, "(night1): 8.0% slower"},
		{"drift, out of order", []resultfile.File{night(3, 10.8), night(1, 10), night(2, 10.4)}, Fail, "(night1)"},
		{"a gain that is lost", []resultfile.File{night(1, 10), night(2, 8), night(3, 10)}, Fail, "25.0% slower"},
		{"a first that was killed", []resultfile.File{killed, night(2, 10), night(3, 10), night(4, 10)}, Pass, ""},
		{"a first of other input", []resultfile.File{otherInput, night(2, 10), night(3, 10)}, CannotJudge, "(night1)"},
		{"a retired configuration", []resultfile.File{retired, night(2, 10), night(3, 10)}, Pass, ""},
	} {
		if got := Latest(c.nights).Gate(5); got.Outcome != c.want || !strings.Contains(got.Reason(), c.reason) {
			t.Errorf("%s: got %v, want %v for %q", c.name, got, c.want, c.reason)
		}
	}
}

func TestResultsPairBySorter(t *testing.T) {
	by := func(sorter string, seconds float64) []resultfile.Trial {
		return with(resulttest.Repeats(seconds, seconds, seconds, seconds),
			func(t *resultfile.Trial) { t.Settings.Sorter = sorter })
	}
	file := func(series ...[]resultfile.Trial) resultfile.File { return resultfile.New(slices.Concat(series...)...) }
	first := file(by("", 10), by("spark", 50), by("ours", 20))
	same := file(by("ours", 20), by("", 10), by("spark", 50))
	slower := file(by("spark", 50), by("ours", 25), by("", 10))
	if got := Files(first, same).Gate(5); got.Outcome != Pass {
		t.Errorf("the same sorters in another order: %v", got)
	}
	for _, c := range []Comparison{Files(first, slower), Latest([]resultfile.File{first, slower, slower})} {
		if got := c.Gate(5); got.Outcome != Fail || len(got.Reasons) != 1 || !strings.Contains(got.Reason(), "ours") {
			t.Errorf("one slower sorter: %v", got)
		}
	}
	if c := Files(file(by("spark", 50)), file(by("ours", 20))); c.IsEmpty() || c.Gate(5).Outcome != CannotJudge {
		t.Errorf("two sorters should be shown side by side, and not gated: %v", c.Gate(5))
	}
	if got := len(Histories([]resultfile.File{first, same, slower})); got != 3 {
		t.Errorf("three sorters have %d histories", got)
	}
}
