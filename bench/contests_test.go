package bench

import (
	"math"
	"path/filepath"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

func TestSearchComesNearTheMost(t *testing.T) {
	for name, c := range map[string]struct {
		seconds func(gigabytes float64) float64
		most    float64
	}{
		"even":            {func(gb float64) float64 { return gb / 2 }, 120},
		"a slow start":    {func(gb float64) float64 { return 30 + gb/100 }, 3000},
		"too large":       {func(gb float64) float64 { return 600 * gb }, 0.1},
		"a cliff at 40":   {func(gb float64) float64 { return gb + 100*min(math.Floor(gb/40), 1) }, 40},
		"never in time":   {func(float64) float64 { return 61 }, 0},
		"worse than even": {func(gb float64) float64 { return gb * gb }, math.Sqrt(60)},
	} {
		var tried []attempt
		var best float64
		for bytes, more := int64(defaultSize), true; more; bytes, more = nextSize(tried, 60) {
			tried = append(tried, attempt{bytes, c.seconds(float64(bytes) / 1e9)})
			if tried[len(tried)-1].seconds <= 60 {
				best = max(best, float64(bytes)/1e9)
			}
		}
		if best > c.most || best < 0.9*c.most || len(tried) > maxAttempts {
			t.Errorf("%s: found %v GB, not %v, by %v", name, best, c.most, tried)
		}
	}
}

func TestSearchTriesSmallerSizesAndRemovesEach(t *testing.T) {
	dir := t.TempDir()
	got, err := Run(t.Context(), Options{
		Size: 100e3, Within: time.Nanosecond, Workers: 1, Dirs: []string{dir}, NoProbe: true,
		AfterTrial: func(Result) {
			if inputs, _ := filepath.Glob(dir + "/*/input-*"); len(inputs) != 1 {
				t.Errorf("the inputs are %v", inputs)
			}
		},
	})
	if err != nil || len(got.Trials) < 2 || got.Trials[1].Bytes >= got.Trials[0].Bytes ||
		got.file.Trials[0].Within != 1e-9 {
		t.Errorf("got %+v, %v", got.Trials, err)
	}
}

func TestBurnInEndsItsRoundAndMeasuresPower(t *testing.T) {
	got, err := Run(t.Context(), Options{
		Sweep: Sweep{Size: []int64{100e3, 200e3}}, Duration: time.Nanosecond, PowerCommand: "echo 250 W",
		Workers: 1, Dirs: []string{t.TempDir()}, NoProbe: true,
	})
	if err != nil || len(got.Trials) != 2 {
		t.Fatalf("got %+v, %v", got.Trials, err)
	}
	trial := got.file.Trials[1]
	if e := trial.Energy; e == nil || math.Abs(e.Joules/trial.Seconds-250) > 0.01 ||
		e.Source != resultfile.PowerCommand {
		t.Errorf("got %+v for %v s", e, trial.Seconds)
	}
}

func TestEachReadingHoldsUntilTheNext(t *testing.T) {
	m, zero := &powerMeter{first: make(chan struct{})}, time.Now()
	at := func(seconds int) time.Time { return zero.Add(time.Duration(seconds) * time.Second) }
	for i, line := range []string{"\ufeff100", "", " 200.5 W\r", "3e2 Watts", "900"} {
		must(t, m.add(line, at(2*i)))
	}
	if got, err := m.joules(at(1), at(7)); got != 3*100+2*200.5+300 || err != nil {
		t.Errorf("got %v J, %v", got, err)
	}
	if _, err := m.joules(at(7), at(60)); err == nil {
		t.Error("a reading stood for a minute")
	}
	for _, line := range []string{"watts", "412,5", "-1", "NaN", "1.2 kW", "3 4"} {
		if m.add(line, at(9)) == nil {
			t.Errorf("%q was taken", line)
		}
	}
}

func TestBurnInThatEndsEarlyMarksItsLastTrial(t *testing.T) {
	r := newRun(t.Context(), Options{Duration: time.Hour, Sweep: Sweep{Workers: []int{maxBurnInWorkers / 2}}})
	defer r.display.Close()
	for range r.burnIn() {
		r.record(resultfile.Trial{})
	}
	if len(r.trials) != 2 || r.trials[0].BurnInCutShort || !r.trials[1].BurnInCutShort {
		t.Errorf("got %+v", r.trials)
	}
}
