package mem

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestThrottleLimit(t *testing.T) {
	for name, c := range map[string]struct {
		groups string
		highs  map[string]string // by directory
		want   uint64
	}{
		"its own":     {"0::/a/b\n", map[string]string{"a/": "max\n", "a/b/": "500\n", "c/": "1\n"}, 500},
		"a parent's":  {"0::/a/b\n", map[string]string{"a/": "300\n", "a/b/": "500\n"}, 300},
		"a container": {"0::/\n", map[string]string{"": "700\n"}, 700},
		"both kinds":  {"4:cpu:/c\n0::/a\n", map[string]string{"a/": "300\n", "c/": "1\n"}, 300},
		"none is set": {"0::/a\n", map[string]string{"a/": "max\n"}, math.MaxUint64},
		"version 1":   {"10:memory:/a\n", nil, math.MaxUint64},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}}
		for dir, high := range c.highs {
			root["sys/fs/cgroup/"+dir+"memory.high"] = &fstest.MapFile{Data: []byte(high)}
		}
		if got := throttleLimit(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
