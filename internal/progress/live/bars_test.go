package live

import (
	"testing"
	"time"
)

func TestAmounts(t *testing.T) {
	for want, c := range map[string]struct{ done, total int64 }{
		"0 B / 205 kB":                       {0, 204_800},
		"100 MB / 1.0 GB  50 MB/s  18s left": {100e6, 1e9},
		"100 MB  50 MB/s":                    {100e6, 0},
	} {
		if got := amounts(c.done, c.total, 2*time.Second); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
