package peers

import (
	"fmt"
	"slices"
	"testing"
)

func TestEveryWorkerIsTriedByABoundedNumberOfPeers(t *testing.T) {
	for _, present := range []int{1, 2, checkedPeers + 1, 60} {
		addresses := make([]string, 2*present) // every second worker is absent
		for i := range present {
			addresses[2*i] = fmt.Sprint(i)
		}
		tried := map[string]int{}
		for i := range present {
			peers := peersToCheck(addresses, 2*i)
			if slices.Contains(peers, "") || slices.Contains(peers, addresses[2*i]) {
				t.Errorf("worker %d of %d tries %q", i, present, peers)
			}
			for _, peer := range peers {
				tried[peer]++
			}
		}
		for i := range present {
			if got := tried[fmt.Sprint(i)]; got != min(present-1, checkedPeers) {
				t.Errorf("worker %d of %d is tried by %d", i, present, got)
			}
		}
	}
}
