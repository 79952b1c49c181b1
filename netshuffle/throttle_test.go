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
		var now time.Time
		for range 2000 {
			th.record(th.limit(), now, now.Add(c.took), c.lossy)
			now = now.Add(c.took)
		}
		if got := th.limit(); got != c.want {
			t.Errorf("%s: an allowance of %d bytes, want %d", c.name, got, c.want)
		}
	}
}

func TestTheAllowanceKeepsUpWithAFastPathWhoseRepliesAreLate(t *testing.T) {
	const rate = 100 << 20
	th := throttle{size: allowanceStep}
	var now time.Time
	for range 2000 {
		now = now.Add(time.Duration(th.limit()) * time.Second / rate)
		th.record(th.limit(), now.Add(-3*slowReply), now, true)
	}
	if got := th.limit(); got < rate/50*3/4 || got > rate/50 {
		t.Errorf("an allowance of %d bytes, where 20 ms bring %d", got, rate/50)
	}
}
