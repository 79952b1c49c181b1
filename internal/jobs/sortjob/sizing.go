package sortjob

import (
	"math"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// This file has every rule for the sizes of a sort's pieces. The master, the workers and Outline all use it.

const (
	// The radix sort takes entryBytes for each record and scratchBytes for each thread.
	entryBytes, scratchBytes = 16, 512 << 10
	// maxChunkRecords is what an entry's index can count, with a margin.
	maxChunkRecords = 1 << 31
	// minWork is the least that runs in memory must leave for chunks and merges.
	minWork = 12 << 20
	// steps is how many pieces a pass has on each disk, at least. Nothing overlaps the first and the last.
	steps = 16
	// maxStepRuns is how many runs the whole job may get for the sake of steps alone.
	maxStepRuns = 512
	// sharedChunksPerWorker leaves work for a fast or late worker to take over.
	sharedChunksPerWorker = 4

	// goodRead is large enough that a disk or a peer serves it at full speed, even if a stripe's end cuts some.
	goodRead = 1<<20 + 1<<17
	// minSlice is worth its place in an index, which takes indexBytes of heap.
	minSlice, indexBytes = 2 << 10, 16
	// windowMargin is how much larger than the mean nearly every window is at most.
	windowMargin = 1.1
	// A merge without windows builds minWaves partitions in turn, or up to maxWaves while their slices are a fairRead.
	// Small ones even out the end.
	minWaves, maxWaves, fairRead = 2, 4, goodRead / 4
	// Beyond fewMerges threads, each needs mergeThreadBytes to merge, or its buffers and links do not pay.
	fewMerges, mergeThreadBytes = 8, 32 << 20
	// shuffleSlots keep the links busy without windows: a merge stops fetching from all peers while it waits for one.
	shuffleSlots = 4

	// The parts of objects take a quarter of a worker's memory, up to maxUploads.
	maxUploads = 16 << 30
	// A partition of storePartition fits an object of the smallest parts, even if it is twice the mean.
	storePartition = objects.MaxParts * objects.MinPart / 2

	// samplesPerWorker puts a worker's share within about 1% of even.
	samplesPerWorker = 10_000
	// bytesPerSample of input keep the reads for more samples than those to 3% of a pass.
	bytesPerSample = 8000
	// maxSampleBytes bounds the samples of one worker's share, however wide the keys are.
	maxSampleBytes = 4 << 20
	// maxSentBytes bounds the samples that the master gets, however many workers there are.
	maxSentBytes = 200 << 20
)

// grain bounds a job's pieces, whatever the workers' memory. Tests use it to make small jobs act like large.
type grain struct {
	// These keep a small job from being cut too fine, and are in bytes.
	minChunk, minPartition, minSlice int64
	// maxChunk is in records.
	maxChunk int64
	// hostsApart treats workers on one host as if each had its own.
	hostsApart bool
}

var defaultGrain = grain{minChunk: 2 << 20, minPartition: 1 << 20, minSlice: minSlice, maxChunk: math.MaxInt64}

// host is what the rules know of a worker.
type host struct {
	mem.Budget
	input                   int64 // bytes, on local storage
	inputDisks, outputDisks int
	fromStore               bool // some of the input is objects
}

// shape is the plan's body: what every worker must know of the job.
type shape struct {
	Layout  record.Layout `json:"-"`
	Records int64
	Workers int
	Shared  bool
	// ToStore says that the output is objects.
	ToStore bool `json:",omitempty"`
	// WarmHost says that all workers are on one host, and use its page cache.
	WarmHost bool
	// Whole says that one worker holds all the input at once, so there are no runs to merge.
	Whole bool
	// SharedChunk is the most records in a chunk that any worker may be given.
	SharedChunk int64
	Runs        int
	Partitions  int
	// Window is how many partitions are read at once, or zero if each merge reads for itself.
	Window int
	// Samples is how many keys are drawn in all. Of every Thinning that are next in key order, the master gets one.
	Samples, Thinning int
	// Digests says that a worker may be lost, so a chunk that is sorted again must prove to be the same.
	Digests bool
	// Origin says that the validation looks whether the input is gensort's.
	Origin bool `json:",omitempty"`
}

func (s shape) bytes(records int64) int64 { return records * int64(s.Layout.Size) }
func (s shape) format() runstore.Format   { return runstore.FormatFor(s.Layout.Size) }

// share returns the bytes that one worker merges.
func (s shape) share() int64 { return parallel.DivideUp(s.bytes(s.Records), int64(s.Workers)) }

// incoming returns about how much of a worker's share comes from its peers.
func (s shape) incoming(h host) int64 { return max(s.share()-h.input/int64(s.Workers), 0) }

// allotment is how a worker divides its memory.
type allotment struct {
	// Runs, and copies of peers' runs, stay in memory as far as these go.
	runs, copies int64
	// The chunks of the first pass and the merges of the second each have the rest.
	chunks, merges int64
}

// uploadMemory returns what a worker keeps for the parts of objects.
func (s shape) uploadMemory(h host) int64 {
	if !s.ToStore {
		return 0
	}
	return max(min(h.Work()/4, maxUploads), output.UploadMemory(0, s.Layout.Size))
}

func (s shape) allot(h host) allotment {
	threads, all := int64(h.UsableThreads()), h.Work()-s.uploadMemory(h)
	if s.Whole {
		least := (threads + 2) * mem.ThreadBytes
		return allotment{chunks: all - least, merges: max(all-s.keptMemory(s.Records), least)}
	}
	writing := runstore.WriteMemory(h.Budget, s.format())
	firstPassOnly := threads * scratchBytes
	copying := s.Workers > 1 && !s.Shared
	if copying {
		firstPassOnly += writing
	}
	a := allotment{chunks: all - writing - firstPassOnly}
	made := h.input
	if s.Shared {
		made = s.share() * 5 / 4 // a fast worker makes more than its share
	}
	made = s.keptMemory(made / int64(s.Layout.Size))
	work := max(a.chunks/8, minWork, s.bytes(s.SharedChunk)+s.SharedChunk*entryBytes)
	if spare := a.chunks - work - made; spare >= 0 && !h.RunsOnDisk {
		a.runs = made
		if copying {
			a.copies = min(spare/2, s.incoming(h))
		}
	}
	a.chunks -= a.runs + a.copies
	a.merges = a.chunks + firstPassOnly
	return a
}

// waitsForDevices reports whether a worker may have a disk or a link to keep busy while it uses its runs.
// If not, small chunks, copies of peers' runs and windows would only add work.
func (s shape) waitsForDevices(h host) bool { return !s.WarmHost || s.allot(h).runs == 0 }

// keptMemory returns what so many records take as runs in memory: themselves, and their order.
func (s shape) keptMemory(records int64) int64 { return records * int64(s.Layout.Size+entryBytes/2) }

// recordsIn returns how many records a chunk can have in so much memory.
func (s shape) recordsIn(memory int64) int64 {
	return min(max(memory/int64(s.Layout.Size+entryBytes), 0), maxChunkRecords)
}

// fitsWhole reports whether the job can be sorted as one chunk, with no runs and no merge.
func (s shape) fitsWhole(h host, g grain) bool {
	s.Whole = true
	return s.Workers == 1 && !s.Shared && s.Records <= min(g.maxChunk, s.recordsIn(s.allot(h).chunks))
}

// sortSlots returns how many chunks a worker has in hand: one being read from each disk, and some being
// sorted or written. A worker that joins shared storage late may have memory for fewer.
func (s shape) sortSlots(h host) int {
	if s.Whole {
		return 1
	}
	memory := s.allot(h).chunks
	fit := s.recordsIn(memory) / max(s.SharedChunk, defaultGrain.minChunk/int64(s.Layout.Size), 1)
	return int(max(min(int64(h.inputDisks+max(h.inputDisks/2, 2)), fit), 1))
}

// chunkRecords returns the most records in one of a worker's chunks.
func (s shape) chunkRecords(h host, g grain) int64 {
	most := s.recordsIn(s.allot(h).chunks / int64(s.sortSlots(h)))
	switch {
	case s.Whole:
	case s.Shared:
		each := int64(sharedChunksPerWorker)
		if h.fromStore { // a worker reads two at once, and may so get two more than another
			each = max(each, min(steps, int64(maxStepRuns/s.Workers), s.share()/g.minChunk))
		}
		most = min(most, parallel.DivideUp(s.Records, each*int64(s.Workers)))
	default:
		chunks := int64(max(min(steps*h.inputDisks, maxStepRuns/s.Workers), 1))
		if !s.waitsForDevices(h) {
			chunks = int64(h.inputDisks)
		}
		least := g.minChunk * int64(max(h.UsableThreads()/2, 1)) // that has work for every thread
		most = min(most, parallel.DivideUp(max(h.input/chunks, least), int64(s.Layout.Size)))
	}
	return max(min(most, g.maxChunk), 1)
}

// writeStep returns how much a merge writes at a time when the job is cold.
func (s shape) writeStep(h host, slots int) int {
	step := disk.MaxWriteStep
	for step > disk.MinWriteStep && int64(slots)*s.writeMemory(step) > s.allot(h).merges/8 {
		step /= 2
	}
	return step
}

func (s shape) writeMemory(step int) int64 { return disk.WriterMemory(step, s.Layout.Size) }

// mergeThreads returns how many of a worker's threads the job has merging for.
func (s shape) mergeThreads(h host) int {
	return int(min(int64(h.UsableThreads()), max(s.share()/mergeThreadBytes, fewMerges)))
}

// mergeSlots returns how many partitions a worker merges at once. There are two even on one thread,
// so that one computes while the other waits, and enough that every disk has one to write.
func (s shape) mergeSlots(h host) int {
	memory, wanted := s.allot(h).merges, max(s.mergeThreads(h), h.outputDisks, 2)
	fit := memory / 4 / s.writeMemory(disk.MinWriteStep)
	switch {
	case s.Whole:
		wanted, fit = max(wanted, 2*h.outputDisks), 4*fit
	case s.Window > 0:
		wanted += h.outputDisks // for the time from one partition's last write to the next one's first
	default:
		// It gives up threads before it takes an extra pass over the data.
		fit = memory / runstore.MergeMemory(s.Runs, s.format())
		if h.Networked {
			wanted = max(wanted, min(int(fit/4), shuffleSlots))
		}
	}
	if s.ToStore {
		fit = min(fit, s.uploadMemory(h)/output.UploadMemory(0, s.Layout.Size))
	}
	return max(min(wanted, int(fit)), 1)
}

// windowMemory returns what the merges' own buffers leave for windows.
func (s shape) windowMemory(h host) int64 {
	slots := s.mergeSlots(h)
	return s.allot(h).merges - int64(slots)*s.writeMemory(s.writeStep(h, slots))
}

// windowArena returns the memory that a window of so many bytes takes, with the pages at the ends of its reads.
func (s shape) windowArena(bytes int64) int64 {
	return int64(windowMargin*float64(bytes)) + int64(s.Runs)*disk.Align
}

// windowBytes returns the best size for a worker's windows, and the largest. It has memory for three: one
// being read, one being merged and one to even out their pace. With very many runs it has two, if that
// makes their reads large.
func (s shape) windowBytes(h host) (best, largest int64) {
	sizeOf := func(windows int64) int64 {
		return int64(float64(s.windowMemory(h)/windows-s.windowArena(0)) / windowMargin)
	}
	best, largest = min(sizeOf(3), s.share()/steps), sizeOf(3)
	const fewestWindows = 6
	if large := int64(s.Runs) * goodRead; large/2 <= sizeOf(2) && fewestWindows*large <= s.share() {
		best = max(best, min(large, sizeOf(2)))
	}
	return best, max(best, largest)
}

// cutPartitions decides Partitions, Window and the samples, once Runs is known.
func (s *shape) cutPartitions(hosts []host, g grain, inOrder bool) {
	mostSamples := max(maxSampleBytes/(s.Layout.KeySize+8), 1)
	most := int(min(s.share()/g.minPartition, int64(min(maxPartitions/s.Workers, mostSamples, runstore.MaxGroup))))
	if inOrder || most < 1 {
		most = 1
	}
	each, samplesEach := s.cutWindows(hosts, g, most, mostSamples), 64
	if each == 0 {
		s.Window, samplesEach = 0, 256
		slots := 1
		for _, h := range hosts {
			slots = max(slots, s.mergeSlots(h))
		}
		meanRun := s.bytes(s.Records) / int64(max(s.Runs, 1))
		each = min(slots*int(min(max(meanRun/int64(fairRead*slots*s.Workers), minWaves), maxWaves)), most)
	}
	if s.ToStore {
		each = max(each, min(int(parallel.DivideUp(s.share(), storePartition)), most))
	}
	s.Partitions = each * s.Workers
	if !s.Whole && s.Partitions > 1 {
		s.sizeSamples(samplesEach, mostSamples)
	}
}

// sizeSamples decides Samples and Thinning.
func (s *shape) sizeSamples(perPartition, most int) {
	each := s.Partitions / s.Workers
	// Few partitions must be more even than many, since a disk or a thread gets few of them.
	drawn, units := max(each*perPartition, min(each*2048, 4*samplesPerWorker)), each
	if s.Window > 0 {
		units = each / s.Window
		drawn = max(drawn, units*samplesPerWindow)
	}
	drawn = min(drawn, max(int(s.share()/bytesPerSample), samplesPerWorker, 16*each))
	if s.Workers > 1 {
		drawn = max(drawn, samplesPerWorker)
	}
	s.Samples = int(min(int64(s.Workers*min(drawn, most)), s.Records))
	// All samples cross the master's one link. Thinning moves a share by about sqrt(Workers/6) of those that
	// are sent, so this many keep a worker's within 0.4%, a window's within 2% and a partition's within 6%.
	sent := math.Sqrt(float64(s.Workers)/6+1) * float64(max(256, 50*units, 16*each))
	s.Thinning = max(s.Samples/s.Workers/int(sent), parallel.DivideUp(s.Samples*(s.Layout.KeySize+8), maxSentBytes), 1)
}

// samplesPerWindow keeps nearly every window within windowMargin.
const samplesPerWindow = 1024

// cutWindows sets Window and returns a worker's partitions, or zero if windows do not suit the job: a worker
// must know its partitions beforehand, and they must be so few that their slices are not tiny.
func (s *shape) cutWindows(hosts []host, g grain, most, mostSamples int) int {
	if s.Whole || s.Shared || most == 1 || !slices.ContainsFunc(hosts, s.waitsForDevices) {
		return 0
	}
	for _, h := range hosts {
		s.Window = max(s.Window, s.mergeThreads(h), h.outputDisks, 2)
	}
	windows, heap := int64(1), int64(math.MaxInt64)
	for _, h := range hosts {
		best, largest := s.windowBytes(h)
		if best <= 0 {
			return 0
		}
		// A small job has fewer windows, and then fewer partitions in each, rather than tiny partitions.
		few := int64(max(most/s.Window, min(most/2, maxWaves)))
		windows = max(windows, min(parallel.DivideUp(s.share(), best), few), parallel.DivideUp(s.share(), largest))
		heap = min(heap, h.Memory/32)
	}
	s.Window = int(min(int64(s.Window), int64(most)/windows))
	pieces := int64(s.Runs) * windows * int64(s.Window)
	if s.Window == 0 || pieces*g.minSlice > s.share() || pieces*indexBytes > heap ||
		windows*samplesPerWindow > int64(mostSamples) {
		return 0
	}
	return int(windows) * s.Window
}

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
	// Read is the mean length of a read from a run, and the least of a request to a peer, if there are windows.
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
	s := shape{Layout: u.Layout, Records: u.Records, Workers: u.Workers}
	h := host{
		Budget: mem.Budget{Memory: u.Memory, Threads: u.Threads, Networked: u.Workers > 1},
		input:  s.share(), inputDisks: u.Disks, outputDisks: u.Disks,
	}
	if s.fitsWhole(h, defaultGrain) {
		return Outline{Whole: true, Runs: 1}
	}
	recordsEach := parallel.DivideUp(u.Records, int64(u.Workers))
	s.Runs = u.Workers * int(parallel.DivideUp(recordsEach, s.chunkRecords(h, defaultGrain)))
	s.cutPartitions([]host{h}, defaultGrain, false)
	o := Outline{RunsOnDisk: s.allot(h).runs == 0, Runs: s.Runs, Partitions: s.Partitions, Merges: 1}
	if s.Window > 0 {
		o.Read = s.share() / int64(s.Partitions/s.Workers/s.Window) / int64(s.Runs)
		return o
	}
	fanIn := runstore.FanIn(s.allot(h).merges, s.format())
	for runs := s.Runs; runs > fanIn; runs = parallel.DivideUp(runs, fanIn) {
		o.Merges++
	}
	return o
}
