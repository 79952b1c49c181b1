// Package testsize chooses how much data an acceptance sorts.
package testsize

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// No cache can hold timesMemory times a host's memory.
	timesMemory = 2
	// The input, the runs and the output are on the disks at once, with slices that are copied early. They take at most
	// usedShare of the free space, since a file system that is nearly full is slow.
	copies    = 3.5
	usedShare = 0.8
	// The slowest host moves its share once in longestPass seconds at most. The whole test takes about five such
	// passes.
	longestPass = 600
	least       = 1e6
)

// Choose returns the bytes that some probed workers are to sort together, so that the sort takes leastTime or more. If
// memory could hide that many, the caveat says why they are not more.
func Choose(workers []resultfile.Worker, leastTime time.Duration) (bytes int64, caveat string) {
	// Workers with the same file system share its room.
	sharers := map[string]float64{}
	for _, w := range workers {
		for _, dir := range w.Dirs {
			sharers[dir.ID] += 1 / float64(len(w.Dirs))
		}
	}
	wanted := wantedOfEach(workers)
	room, inTime := math.Inf(1), math.Inf(1)
	var fullest, slowest string
	for _, w := range workers {
		for _, dir := range w.Dirs {
			if own := usedShare * float64(dir.Free) / copies / sharers[dir.ID]; dir.Size > 0 && own < room {
				room = own
				fullest = doc.Join(" ", cmp.Or(w.Host.Given, w.Host.Name), dir.Given)
			}
		}
		l := w.Probed()
		for _, rate := range []float64{l.DiskRead, l.DiskWrite, l.TCPEven} {
			if rate > 0 && longestPass*rate < inTime {
				inTime = longestPass * rate
				slowest = cmp.Or(w.Host.Given, w.Host.Name)
			}
		}
	}
	// A sort takes no less than reading and writing its data once, on the fastest host.
	lasting := leastTime.Seconds() * calc.Max(workers, func(w resultfile.Worker) float64 {
		l := w.Probed()
		return calc.Ratio(l.DiskRead*l.DiskWrite, l.DiskRead+l.DiskWrite)
	})
	each := max(min(max(min(wanted, inTime), lasting), room), least)
	bytes = int64(each/least) * least * int64(len(workers))
	if each >= wanted {
		return bytes, ""
	}
	reason := fullest + " has no room for more"
	if inTime < room {
		reason = "more would take hours on " + slowest
	}
	return bytes, Caveat(workers, bytes, reason)
}

// Caveat says that a sort of so many bytes is too small for some workers, and why. It is empty for one that is not.
func Caveat(workers []resultfile.Worker, bytes int64, reason string) string {
	wanted := wantedOfEach(workers) * float64(len(workers))
	if float64(bytes) >= wanted {
		return ""
	}
	return fmt.Sprintf("the sort has %s and not %s, twice the hosts' memory, as %s; it bypasses the page cache, "+
		"but perhaps not that of a controller", doc.Bytes(bytes), doc.Bytes(wanted), reason)
}

// wantedOfEach returns the bytes that no worker's memory can hold. Workers under one kernel share its memory.
func wantedOfEach(workers []resultfile.Worker) float64 {
	sharers := map[string]float64{}
	for _, w := range workers {
		sharers[w.Host.KernelID()]++
	}
	return timesMemory * calc.Max(workers, func(w resultfile.Worker) float64 {
		shareOfHost := float64(w.Host.Memory) / sharers[w.Host.KernelID()]
		return min(shareOfHost, cmp.Or(float64(w.Host.UsableMemory), shareOfHost))
	})
}
