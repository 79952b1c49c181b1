package flagvalue

import (
	"fmt"
	"testing"
)

func TestSizesAreExact(t *testing.T) {
	sizes := map[string]int64{"010MB": 10e6, "08kb": 8000, ".5GB": 5e8, "2.GB": 2e9, "1.5 KiB": 1536, "1.9B": 1}
	for tenths := range int64(1000) {
		sizes[fmt.Sprintf("%d.%dMB", tenths/10, tenths%10)] = tenths * 1e5
	}
	for text, want := range sizes {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%s = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "MB", ".MB", "1.2.3MB", "10EB", "1ZB", "-1MB"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q = %d", text, got)
		}
	}
}
