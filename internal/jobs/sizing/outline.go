package sizing

import (
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// Setup is a sort on workers that are all alike, each with an even share of the input on its own disks.
type Setup struct {
	Layout         record.Layout
	Records        int64
	Workers, Disks int
	Memory         int64
	Threads        int
}

// Outline is how the planner cuts up a job.
type Outline struct {
	Whole      bool // one worker sorts it as one chunk
	RunsOnDisk bool // rather than in memory
	Runs       int  // of all workers
	Partitions int  // likewise
	Merges     int  // how often a record is merged
	// Read is the mean length of a read from a run, if there are windows. A request to a peer is at least as long.
	Read int64
}

// Passes returns how often a record is read from a file and written to one.
func (o Outline) Passes() int {
	if o.RunsOnDisk {
		return 1 + o.Merges
	}
	return max(o.Merges, 1)
}

// Outline returns what the planner would make of the job.
func (u Setup) Outline() Outline {
	s := Shape{Layout: u.Layout, Records: u.Records, Workers: u.Workers}
	w := Worker{
		Budget: mem.Budget{Memory: u.Memory, Threads: u.Threads, Networked: u.Workers > 1, Peers: u.Workers - 1},
		Input:  s.Share(), InputDisks: u.Disks, OutputDisks: u.Disks,
	}
	if s.FitsWhole(w, DefaultGrain) {
		return Outline{Whole: true, Runs: 1}
	}
	recordsEach := parallel.DivideUp(u.Records, int64(u.Workers))
	s.Runs = u.Workers * int(parallel.DivideUp(recordsEach, s.ChunkRecords(w, DefaultGrain)))
	s.CutPartitions([]Worker{w}, DefaultGrain, false)
	o := Outline{RunsOnDisk: s.Allot(w).Runs == 0, Runs: s.Runs, Partitions: s.Partitions, Merges: 1}
	if s.Window > 0 {
		o.Read = s.Share() / int64(s.Partitions/s.Workers/s.Window) / int64(s.Runs)
		return o
	}
	fanIn := s.FanIn(w)
	for runs := s.Runs; runs > fanIn; runs = parallel.DivideUp(runs, fanIn) {
		o.Merges++
	}
	return o
}
