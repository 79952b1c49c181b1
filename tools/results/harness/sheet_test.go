package harness

import (
	"math"
	"strings"
	"testing"
)

func TestTargetRows(t *testing.T) {
	for want, target := range map[string]target{
		"at least 4 x | 4 x | met":          {value: 4, bound: 4, atLeast: true},
		"at least 4 x | 3.90 x | MISSED":    {value: 3.9, bound: 4, atLeast: true},
		"at most 1.1 x | 1.1004 x | MISSED": {value: 1.1004, bound: 1.1},
		"at most 1,000,000 x | 2,000 x":     {value: 2000, bound: 1e6},
		"at most 2 x |  | not measured":     {value: Figures{}.Median(), bound: 2},
		"at least 2 x |  | not measured":    {value: math.Inf(1), bound: 2, atLeast: true},
	} {
		target.unit = " x"
		if got := target.row(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
