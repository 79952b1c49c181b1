package sizing

import (
	"math"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// goodRead is large enough that a disk or a peer serves it at full speed, even if a stripe's end cuts it short.
	goodRead = 1<<20 + 1<<17
	// indexBytes is the heap that one slice takes in the index of a run.
	indexBytes = 16
	// windowMargin bounds the size of nearly every window, as a multiple of the mean size.
	windowMargin = 1.1
	// Without windows, each merge slot builds minWaves partitions in turn. It builds up to maxWaves as long as their
	// slices still make a fairRead, because smaller partitions let the slots finish closer together.
	minWaves = 2
	maxWaves = 4
	fairRead = goodRead / 4
	// Partitions that are gathered from one chunk are exactly even, so further waves pay only if each partition is this
	// many times the least.
	wholePartitions = 16
	// Beyond fewMerges threads, a thread needs mergeThreadBytes to merge, or its buffers and links do not pay.
	fewMerges        = 8
	mergeThreadBytes = 32 << 20
	// shuffleSlots merges keep the links busy without windows. A single merge stops fetching from all its peers while
	// it waits for one of them.
	shuffleSlots = 4
	// A partition of storePartition bytes fits an object of the smallest parts, even at twice the mean size.
	storePartition = objects.MaxParts * objects.MinPart / 2

	// samplesPerWorker puts a worker's share within about 1% of even.
	samplesPerWorker = 10_000
	// samplesPerWindow keeps nearly every window within windowMargin.
	samplesPerWindow = 1024
	// Beyond samplesPerWorker, a worker draws one sample for each bytesPerSample of input, which costs 3% of a pass.
	bytesPerSample = 8000
	// maxSampleBytes bounds the samples of one worker's share, however wide the keys are.
	maxSampleBytes = 4 << 20
	// maxSentBytes bounds the samples that the master gets, however many workers there are.
	maxSentBytes = 200 << 20
)

// WriteStep returns how much a merge writes at a time when the job is cold.
func (s Shape) WriteStep(w Worker, slots int) int {
	step := disk.MaxWriteStep
	for step > disk.MinWriteStep && int64(slots)*s.writeMemory(step) > s.Allot(w).Merges/8 {
		step /= 2
	}
	return step
}

// OutputMemory returns what all of a worker's merges together have for the writes that are under way.
func (s Shape) OutputMemory(w Worker) int64 {
	if s.ToStore {
		return s.UploadMemory(w)
	}
	if !s.Whole && s.Window == 0 { // each merge has runstore.MergeOutputBytes, which is the least
		return 0
	}
	slots := s.MergeSlots(w)
	step := s.WriteStep(w, slots)
	deepest := int64(max(w.OutputDisks, 1)*disk.MaxDepth+slots) * s.writeMemory(step) / 2
	return max(min(s.Allot(w).Merges/8, deepest), int64(slots)*s.writeMemory(step))
}

func (s Shape) writeMemory(step int) int64 { return disk.WriterMemory(step, s.Layout.Size) }

// FanIn returns how many runs a worker can merge in one pass, without windows.
func (s Shape) FanIn(w Worker) int { return runstore.FanIn(s.Allot(w).Merges, s.format()) }

// mergeThreads returns how many of a worker's threads the job has enough data for.
func (s Shape) mergeThreads(w Worker) int {
	return int(min(int64(w.UsableThreads()), max(s.Share()/mergeThreadBytes, fewMerges)))
}

// MergeSlots returns how many partitions a worker merges at once. There are two even on one thread, so that one
// merge computes while the other waits. There are also enough that every disk has a partition to write.
func (s Shape) MergeSlots(w Worker) int {
	memory := s.Allot(w).Merges
	wanted := max(s.mergeThreads(w), w.OutputDisks, 2)
	fit := memory / 4 / s.writeMemory(disk.MinWriteStep)
	switch {
	case s.Whole:
		wanted = max(wanted, 2*w.OutputDisks)
		fit *= 4
	case s.Window > 0:
		wanted += w.OutputDisks // to fill the gap between one partition's last write and the next one's first
	default:
		// The worker gives up threads before it takes an extra pass over the data.
		fit = memory / runstore.MergeMemory(s.Runs, s.format())
		if w.Networked {
			wanted = max(wanted, min(int(fit/4), shuffleSlots))
		}
	}
	if s.ToStore {
		fit = min(fit, s.UploadMemory(w)/s.writeMemory(objects.MinPart))
	}
	return max(min(wanted, int(fit)), 1)
}

// WindowMemory returns what the merges' own buffers leave for windows.
func (s Shape) WindowMemory(w Worker) int64 {
	if s.ToStore { // the parts of objects have memory of their own
		return s.Allot(w).Merges
	}
	return s.Allot(w).Merges - s.OutputMemory(w)
}

// WindowArena returns the memory that a window of so many bytes takes, with the pages at the ends of its reads.
func (s Shape) WindowArena(bytes int64) int64 {
	return int64(windowMargin*float64(bytes)) + int64(s.Runs)*disk.Align
}

// windowBytes returns the best size for a worker's windows, and the largest. A worker has memory for three windows: one
// being read, one being merged and one to even out their pace. With very many runs it has two, if that makes their
// reads large.
func (s Shape) windowBytes(w Worker) (best, largest int64) {
	sizeOf := func(windows int64) int64 {
		return int64(float64(s.WindowMemory(w)/windows-s.WindowArena(0)) / windowMargin)
	}
	largest = sizeOf(3)
	best = min(largest, s.Share()/steps)
	const fewestWindows = 6
	if large := int64(s.Runs) * goodRead; large/2 <= sizeOf(2) && fewestWindows*large <= s.Share() {
		best = max(best, min(large, sizeOf(2)))
	}
	return best, max(best, largest)
}

// CutPartitions decides Partitions, Window and the samples, once Runs is known. With inOrder, each worker has a
// single partition.
func (s *Shape) CutPartitions(workers []Worker, g Grain, inOrder bool) {
	mostSamples := max(maxSampleBytes/(s.Layout.KeySize+8), 1)
	most := int(min(s.Share()/g.MinPartition, int64(min(maxPartitions/s.Workers, mostSamples, runstore.MaxGroup))))
	if inOrder || most < 1 {
		most = 1
	}
	each := s.cutWindows(workers, g, most, mostSamples)
	samplesEach := 64
	if each == 0 {
		s.Window = 0
		samplesEach = 256
		slots := 1
		for _, w := range workers {
			slots = max(slots, s.MergeSlots(w))
		}
		meanRun := s.Bytes(s.Records) / int64(max(s.Runs, 1))
		each = min(slots*int(min(max(meanRun/int64(fairRead*slots*s.Workers), minWaves), maxWaves)), most)
		if s.Whole {
			each = min(each, max(slots, most/wholePartitions))
		}
	}
	if s.ToStore {
		each = max(each, min(int(parallel.DivideUp(s.Share(), storePartition)), most))
	}
	s.Partitions = each * s.Workers
	if !s.Whole && s.Partitions > 1 {
		s.sizeSamples(samplesEach, mostSamples)
	}
}

// sizeSamples decides Samples and Thinning.
func (s *Shape) sizeSamples(perPartition, most int) {
	each := s.Partitions / s.Workers
	// Few partitions must be more even than many, since a disk or a thread gets few of them.
	drawn := max(each*perPartition, min(each*2048, 4*samplesPerWorker))
	units := each
	if s.Window > 0 {
		units = each / s.Window
		drawn = max(drawn, units*samplesPerWindow)
	}
	drawn = min(drawn, max(int(s.Share()/bytesPerSample), samplesPerWorker, 16*each))
	if s.Workers > 1 {
		drawn = max(drawn, samplesPerWorker)
	}
	s.Samples = int(min(int64(s.Workers*min(drawn, most)), s.Records))
	// All samples cross the master's one link. Thinning moves a boundary by about sqrt(Workers/6) of the samples that
	// are sent. So this many keep a worker's share within 0.4%, a window within 2% and a partition within 6%.
	sent := math.Sqrt(float64(s.Workers)/6+1) * float64(max(256, 50*units, 16*each))
	s.Thinning = max(s.Samples/s.Workers/int(sent), parallel.DivideUp(s.Samples*(s.Layout.KeySize+8), maxSentBytes), 1)
}

// cutWindows sets Window, and returns the number of each worker's partitions. It returns zero if windows do not suit
// the job: a worker must know its partitions beforehand, and they must be so few that their slices are not tiny.
func (s *Shape) cutWindows(workers []Worker, g Grain, most, mostSamples int) int {
	if s.Whole || s.Shared || most == 1 || !slices.ContainsFunc(workers, s.WaitsForDevices) {
		return 0
	}
	for _, w := range workers {
		s.Window = max(s.Window, s.mergeThreads(w), w.OutputDisks, 2)
	}
	windows := int64(1)
	heap := int64(math.MaxInt64)
	for _, w := range workers {
		best, largest := s.windowBytes(w)
		if best <= 0 {
			return 0
		}
		// A small job has fewer windows, and then fewer partitions in each, rather than tiny partitions.
		few := int64(max(most/s.Window, min(most/2, maxWaves)))
		windows = max(windows, min(parallel.DivideUp(s.Share(), best), few), parallel.DivideUp(s.Share(), largest))
		heap = min(heap, w.Memory/32)
	}
	s.Window = int(min(int64(s.Window), int64(most)/windows))
	pieces := int64(s.Runs) * windows * int64(s.Window)
	if s.Window == 0 || pieces*g.MinSlice > s.Share() || pieces*indexBytes > heap ||
		windows*samplesPerWindow > int64(mostSamples) {
		return 0
	}
	return int(windows) * s.Window
}
