package netshuffle

import (
	"testing"
	"time"
)

func TestTheAllowanceShrinksOnlyOnLossWithDelay(t *testing.T) {
	for _, c := range []struct {
		name  string
		took  time.Duration
		lossy bool
		want  int
	}{
		{"a clean link", time.Millisecond, false, MaxRange},
		{"a slow disk", time.Second, false, MaxRange},
		{"a fast link with loss", time.Millisecond, true, MaxRange},
		{"a congested link", 50 * time.Millisecond, true, allowanceStep},
	} {
		th := throttle{size: 4 * allowanceStep}
		for range 2000 {
			th.record(th.limit(), c.took, c.lossy)
		}
		if got := th.limit(); got != c.want {
			t.Errorf("%s: an allowance of %d bytes, want %d", c.name, got, c.want)
		}
	}
}
