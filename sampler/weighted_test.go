package sampler

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestASampleKeepsToItsMemoryAndWeighsWhatItDropped(t *testing.T) {
	const memory, count = 256 << 10, 200_000
	for _, distinct := range []bool{false, true} {
		s := NewReservoir(distinct, memory, 0)
		for i := range 2 * count {
			s.Add(fmt.Appendf(nil, "%09d", i%count), 10)
			if s.used > memory {
				t.Fatalf("the sample takes %d bytes", s.used)
			}
		}
		keys, err := joinSamples([][]byte{s.Encode(), s.Encode()}, distinct)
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
		var keys []weightedKey
		for i := range 10 {
			keys = append(keys, weightedKey{[]byte{'a' + byte(i)}, 1})
		}
		keys[heavy].weight = 1e9
		if got := fmt.Sprintf("%s", chooseSplitters(keys, 4)); got != want {
			t.Errorf("with key %d heavy the splitters are %s, want %s", heavy, got, want)
		}
	}
}

func TestProbesStandForAllOfALargeInputAndReadLittle(t *testing.T) {
	repeat := func(count int, f File) []File { return slices.Repeat([]File{f}, count) }
	for name, files := range map[string][]File{
		"one file": {{1e14, true}}, "compressed": repeat(100_000, File{1e6, false}),
		"mixed": slices.Concat(repeat(100_000, File{1000, true}), repeat(3, File{1e10, true})),
	} {
		var total int64
		for _, f := range files {
			total += f.Size
		}
		for _, partitions := range []int{2, 100} {
			tasks := PlanProbes(files, partitions)
			var standFor float64
			var probed int64
			for _, task := range tasks {
				probed += task.Bytes()
				for _, p := range task.Probes {
					standFor += p.StandsFor
				}
			}
			if math.Abs(standFor/float64(total)-1) > 1e-6 || probed > total/10 {
				t.Errorf("%s: %d bytes stand for %.0f of %d", name, probed, standFor, total)
			}
			if len(tasks) > maxProbeTasks || len(tasks)*tasks[0].Memory > maxMemory {
				t.Errorf("%s: %d tasks have %d bytes each", name, len(tasks), tasks[0].Memory)
			}
		}
	}
}

func TestASampleThatIsCutShortIsRefused(t *testing.T) {
	s := NewReservoir(false, MaxTaskMemory, 0)
	s.Add([]byte(strings.Repeat("k", 2*maxSampledKey)), 10)
	for _, size := range []int{1, drawnHeader, drawnHeader + maxSampledKey - 1} {
		if _, err := WeightedSplitters([][]byte{s.Encode()[:size]}, false, 2); err == nil {
			t.Errorf("%d bytes pass", size)
		}
	}
}
