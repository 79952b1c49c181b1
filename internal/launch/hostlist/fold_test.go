package hostlist

import (
	"slices"
	"testing"
)

func TestFoldIsTheReverseOfParse(t *testing.T) {
	for _, list := range []string{
		"node[01-20,25],other", "node[8-12]", "10.0.0.[8-11,200]", "a1,b[1,3].example,root@c[099-100]",
		"fd71::1,fd71::2",
		"rack1-n[1-2],rack2-n1",
	} {
		names, err := Parse(list)
		slices.Reverse(names)
		if got := Fold(names); err != nil || got != list {
			t.Errorf("%s became %s: %v", list, got, err)
		}
	}
}
