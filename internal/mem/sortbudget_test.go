package mem

import "testing"

func TestMergeSlots(t *testing.T) {
	const runs, blockSize = 100, 64 << 10 // a merge needs 18 MB
	for worker, want := range map[Budget]int{
		{Memory: 1e9, Threads: 1}:                        2,
		{Memory: 1e9, Threads: 8}:                        8,
		{Memory: 1e9, Threads: 2, Networked: true}:       4,
		{Memory: 1e9, Threads: 8, Networked: true}:       8,
		{Memory: 200e6, Threads: 2, Networked: true}:     2,
		{Memory: 100e6, Threads: 8}:                      4,
		{Memory: MinBudget, Threads: 2, Networked: true}: 1,
	} {
		if got := worker.MergeSlots(0, runs, blockSize); got != want {
			t.Errorf("%+v: %d merges at once, want %d", worker, got, want)
		}
	}
}
