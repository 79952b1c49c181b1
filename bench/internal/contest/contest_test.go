package contest

import (
	"math"
	"testing"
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
		var tried []Attempt
		var best float64
		for bytes, more := int64(1e9), true; more; bytes, more = NextSize(tried, 60) {
			tried = append(tried, Attempt{bytes, c.seconds(float64(bytes) / 1e9)})
			if tried[len(tried)-1].Seconds <= 60 {
				best = max(best, float64(bytes)/1e9)
			}
		}
		if best > c.most || best < 0.9*c.most || len(tried) > maxAttempts {
			t.Errorf("%s: found %v GB, not %v, by %v", name, best, c.most, tried)
		}
	}
}
