package agent

import (
	"fmt"
	"testing"
	"testing/fstest"
)

func TestNodesHoldOnlyTheCPUsThatMayBeUsed(t *testing.T) {
	sys := fstest.MapFS{
		"node0/cpulist": {Data: []byte("0-2,8-9\n")}, "node2/cpulist": {Data: []byte("3,10\n")},
		"node10/cpulist": {Data: []byte("4-5\n")}, "node3/cpulist": {Data: []byte("\n")}, // memory alone
		"node4/cpulist": {Data: []byte("1\n")},
	}
	got := fmt.Sprint(readNodes(sys, func(cpu int) bool { return cpu != 1 }))
	if want := "[{0 [0 2 8 9]} {2 [3 10]} {10 [4 5]}]"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}
