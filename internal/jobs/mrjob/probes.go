package mrjob

import (
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/parallel"
)

// For output in total order, Map first runs on probes of the input. The input is divided into even stretches, and
// the start of each stands for all of it. Nothing here depends on the workers, so neither do the splitters.

const (
	probeSize = 32 << 10
	// Input that is in key order already can be parted only at a probe, so each reducer needs many.
	stretchesEach, minStretches, maxStretches = 64, 512, 1 << 16

	// A sample task reads at least sampleTaskSize, where there is that much.
	sampleTaskSize, maxSampleTasks = 1 << 20, 256
	// The samples of all tasks together have sampleEach bytes for each reducer, within these bounds.
	sampleEach, minSample, maxSample = 32 << 10, 8 << 20, 16 << 20
	maxTaskSample                    = 1 << 20
)

// probe is a split that is mapped for the sample.
type probe struct {
	File       int
	Start, End int64
	StandsFor  float64 // bytes of input
}

func (p probe) split() split { return split{p.File, p.Start, p.End} }
func (p probe) size() int64  { return p.End - p.Start }

// sampleSpec is a sample task.
type sampleSpec struct {
	Probes []probe
	Memory int // for its sample
}

// planProbes returns the probes in input order. A file that cannot be cut is read whole, since its start says
// nothing of the rest.
func planProbes(files []input.File, c cutting, reducers int) (probes []probe) {
	stretches := min(max(stretchesEach*reducers, minStretches), maxStretches)
	stretch := max(input.TotalSize(files)/int64(stretches), probeSize)
	var small fileGroup
	for file, f := range files {
		switch {
		case f.Size == 0:
		case f.Size < stretch:
			small.add(file, f.Size, c.canCut(f))
			if small.bytes >= stretch {
				probes = append(probes, small.take()...)
			}
		case c.canCut(f):
			probes = append(probes, small.take()...)
			count := int(parallel.DivideUp(f.Size, stretch))
			for i := range count {
				start, end := parallel.Share(f.Size, count, i)
				probes = append(probes, probe{file, start, min(start+probeSize, end), float64(end - start)})
			}
		default:
			probes = append(append(probes, small.take()...), probe{file, 0, f.Size, float64(f.Size)})
		}
	}
	return append(probes, small.take()...)
}

// fileGroup is a stretch of small files, of which the first few stand for all.
type fileGroup struct {
	probes        []probe
	bytes, probed int64
}

func (g *fileGroup) add(file int, size int64, canCut bool) {
	g.bytes += size
	if g.probed >= probeSize {
		return
	}
	if canCut {
		size = min(size, probeSize)
	}
	g.probes, g.probed = append(g.probes, probe{File: file, End: size}), g.probed+size
}

// take returns the group's probes, and starts the next group.
func (g *fileGroup) take() []probe {
	probes := g.probes
	for i, p := range probes {
		probes[i].StandsFor = float64(g.bytes) * float64(p.size()) / float64(g.probed)
	}
	*g = fileGroup{}
	return probes
}

func probedBytes(probes []probe) (total int64) {
	for _, p := range probes {
		total += p.size()
	}
	return total
}

// planSamples divides probes among tasks. There is one even for no probes.
func planSamples(probes []probe, reducers int) []sampleSpec {
	each := max(parallel.DivideUp(probedBytes(probes), maxSampleTasks), sampleTaskSize)
	tasks, filled := make([]sampleSpec, 1), int64(0)
	for _, p := range probes {
		if filled >= each {
			tasks, filled = append(tasks, sampleSpec{}), 0
		}
		last := &tasks[len(tasks)-1]
		last.Probes, filled = append(last.Probes, p), filled+p.size()
	}
	memory := min(max(sampleEach*reducers, minSample), maxSample)
	for i := range tasks {
		tasks[i].Memory = min(memory/len(tasks), maxTaskSample)
	}
	return tasks
}
