package bench

import (
	"math"
	"path/filepath"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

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

func TestBurnInThatEndsEarlyMarksItsLastTrial(t *testing.T) {
	b := newBenchmark(t.Context(), Options{Duration: time.Hour, Sweep: Sweep{Workers: []int{maxBurnInWorkers / 2}}})
	defer b.display.Close()
	for range b.burnIn() {
		b.record(resultfile.Trial{})
	}
	if len(b.trials) != 2 || b.trials[0].BurnInCutShort || !b.trials[1].BurnInCutShort {
		t.Errorf("got %+v", b.trials)
	}
}
