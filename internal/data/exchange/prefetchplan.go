package exchange

import "github.com/dsort/dsort/internal/data/runstore"

// PrefetchPlan decides how much a worker copies from its peers while the runs are being made. A copy is only a cache:
// if it is lost, the run is still with its holder.
type PrefetchPlan struct {
	// Input is what this worker reads in the first pass, and Output what it writes in the second.
	Input, Output int64
	// Incoming is the part of Output that comes from peers.
	Incoming int64
	// Memory is how many bytes of copies may stay in memory. Further copies go to the disks, as far as those have room
	// beyond the job's own DiskNeeds.
	Memory, DiskNeeds int64
}

const (
	// crossingWork is the CPU time of sending a byte and receiving one, as a multiple of that of sorting or merging it.
	crossingWork = 2
	// A pass that needs more than busyThreads of its threads' time is short of cores, since a thread is often half of
	// a core. That is reason enough for a copy in memory. A copy on disk needs threads that would be busy all the time.
	busyThreads = 0.25
	// A first pass that takes fullThreads of its threads' time has none left for copies.
	fullThreads = 0.8
	// Copies of 1/measuringShare of the incoming bytes are enough to measure the link.
	measuringShare = 8
	// fewCopies keep the link busy if they go into memory. The first merges must wait for all that are under way.
	fewCopies = 6
)

// progress is how the first pass has gone so far.
type progress struct {
	seconds, cpuSeconds float64
	threads             int
	linkRate            float64
	// Bytes of input that were read, and of copies that were begun: in all, and on the disks.
	read, copied, copiedToDisk int64
}

// wantsCopy reports whether the second pass would be short of the link or of cores, with what is left to fetch.
// Copies beyond that would gain nothing, and cost fresh memory, or else a write and a read.
func (p PrefetchPlan) wantsCopy(now progress) bool {
	if now.read == 0 {
		return p.Input == 0 // until some input has been read, the disks' rate is unknown
	}
	left := float64(p.Incoming - now.copied)
	secondPass := p.secondPass(now)
	hasMemory := now.copied < p.Memory
	if runstore.WorthCopying(left, now.linkRate, secondPass, hasMemory) > 0 {
		return true
	}
	moved := crossingWork * float64(now.copied)
	firstWork, secondWork := float64(p.Input)+moved, float64(p.Output)+crossingWork*left
	threads := float64(max(now.threads, 1))
	if secondWork <= firstWork || now.cpuSeconds > fullThreads*threads*now.seconds {
		return false
	}
	busy := secondWork * now.cpuSeconds / (float64(now.read) + moved) / secondPass / threads
	return busy > 1 || hasMemory && busy > busyThreads
}

// isBehind reports whether the copies that the link calls for lag behind the input. Each copy on disk has few requests
// in the disks' queues beside the chunks' many, so without help it would get too small a share of their time.
func (p PrefetchPlan) isBehind(now progress) bool {
	if now.copiedToDisk == 0 || now.read == 0 {
		return false
	}
	wanted := runstore.WorthCopying(float64(p.Incoming), now.linkRate, p.secondPass(now), false)
	return float64(now.copied) < wanted*float64(now.read)/float64(p.Input)
}

// secondPass returns the seconds that the disks will need for the second pass.
func (p PrefetchPlan) secondPass(now progress) float64 {
	return now.seconds * float64(p.Output) / float64(now.read+now.copiedToDisk)
}
