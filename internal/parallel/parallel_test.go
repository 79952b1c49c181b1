package parallel

import (
	"math"
	"testing"
)

func TestDivideUp(t *testing.T) {
	for _, c := range []struct{ total, size, want int64 }{
		{0, 4, 0}, {1, 4, 1}, {4, 4, 1}, {5, 4, 2}, {7, 1, 7}, {math.MaxInt64, 2, 1 << 62}, {9, math.MaxInt64, 1},
	} {
		if got := DivideUp(c.total, c.size); got != c.want {
			t.Errorf("%d in pieces of %d: got %d, want %d", c.total, c.size, got, c.want)
		}
	}
}
