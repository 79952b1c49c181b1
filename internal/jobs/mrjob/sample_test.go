package mrjob

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/engine/job"
)

func TestASampleKeepsToItsMemoryAndWeighsWhatItDropped(t *testing.T) {
	const memory, count = 256 << 10, 200_000
	for _, distinct := range []bool{false, true} {
		s := newSample(distinct, memory, 0)
		for i := range 2 * count {
			s.add(fmt.Appendf(nil, "%09d", i%count), nil, 1)
			if s.used > memory {
				t.Fatalf("the sample takes %d bytes", s.used)
			}
		}
		keys, err := joinSamples([]job.Outcome{{Data: s.encode()}, {Data: s.encode()}}, distinct)
		if err != nil {
			t.Fatal(err)
		}
		want := 10.0 * count
		if !distinct {
			want *= 4
		}
		if got := capWeights(keys, 1); math.Abs(got/want-1) > 0.05 {
			t.Errorf("with distinct %t the keys weigh %.0f, want about %.0f", distinct, got, want)
		}
	}
}

func TestAHeavyKeyLeavesTheOtherPartitionsEven(t *testing.T) {
	for heavy, want := range map[int]string{0: "[b e h]", 3: "[d e h]", 9: "[d g j]"} {
		var keys []weighedKey
		for i := range 10 {
			keys = append(keys, weighedKey{[]byte{'a' + byte(i)}, 1})
		}
		keys[heavy].weight = 1e9
		if got := fmt.Sprintf("%s", chooseSplitters(keys, 4)); got != want {
			t.Errorf("with key %d heavy the splitters are %s, want %s", heavy, got, want)
		}
	}
}

func TestProbesStandForAllOfALargeInputAndReadLittle(t *testing.T) {
	compressed := filesOn(100_000, 1e6, oneDevice)
	for i := range compressed {
		compressed[i].Path += ".gz"
	}
	for name, files := range map[string][]input.File{
		"one file": filesOn(1, 1e14, oneDevice), "compressed": compressed,
		"mixed": slices.Concat(filesOn(100_000, 1000, oneDevice), filesOn(3, 1e10, oneDevice)),
	} {
		for _, reducers := range []int{2, 100} {
			probes, total := planProbes(files, cutting{}, reducers), input.TotalSize(files)
			var standFor float64
			for _, p := range probes {
				standFor += p.StandsFor
			}
			if math.Abs(standFor/float64(total)-1) > 1e-6 || probedBytes(probes) > total/10 {
				t.Errorf("%s: %d bytes stand for %.0f of %d", name, probedBytes(probes), standFor, total)
			}
			if tasks := planSamples(probes, reducers); len(tasks) > maxSampleTasks ||
				len(tasks)*tasks[0].Memory > maxSample {
				t.Errorf("%s: %d tasks have %d bytes each", name, len(tasks), tasks[0].Memory)
			}
		}
	}
}

func TestASampleThatIsCutShortIsRefused(t *testing.T) {
	s := newSample(false, maxTaskSample, 0)
	s.add([]byte(strings.Repeat("k", 2*maxSampledKey)), nil, 1)
	for _, size := range []int{1, drawnHeader, drawnHeader + maxSampledKey - 1} {
		if _, err := joinSamples([]job.Outcome{{Data: s.encode()[:size]}}, false); err == nil {
			t.Errorf("%d bytes pass", size)
		}
	}
}
