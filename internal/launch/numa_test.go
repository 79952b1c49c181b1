package launch

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/dsort/dsort/internal/mem"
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

func TestAHostsWorkersDivideItsCoresAndNodes(t *testing.T) {
	facts := hostFacts{
		Offer: mem.Budget{Memory: 1e9, Threads: 10},
		Nodes: []Node{{0, []int{0, 1, 2, 3, 4, 5}}, {1, []int{6, 7, 8, 9}}},
	}
	for _, test := range []struct {
		workers, threads int
		want             string // threads@node
	}{
		{1, 0, " 10"}, {2, 0, " 5@0 4@1"}, {3, 0, " 4 4 4"}, {4, 0, " 3@0 3@0 2@1 2@1"}, {2, 7, " 7@0 7@1"},
	} {
		c := Cluster{Site: Site{ByNode: true, Threads: test.threads}, Machines: []*Host{localHost()}}
		for range test.workers {
			c.Agents = append(c.Agents, &Agent{Host: c.Machines[0], hostFacts: facts})
		}
		var got string
		for _, w := range c.Workers(test.workers) {
			got += fmt.Sprint(" ", w.Budget.Threads)
			if w.Node != nil {
				got += fmt.Sprint("@", w.Node.ID)
			}
		}
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
