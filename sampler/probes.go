package sampler

import "github.com/dsort/dsort/internal/parallel"

const (
	probeSize = 32 << 10
	// Input that is already in key order can be cut only at a probe, so each partition needs many stretches.
	stretchesEach = 64
	minStretches  = 512
	maxStretches  = 1 << 16

	// A task reads at least probeTaskSize bytes, if the probes have that many.
	probeTaskSize = 1 << 20
	maxProbeTasks = 256
	// The reservoirs of all tasks together have memoryEach bytes for each partition, within these bounds.
	memoryEach = 32 << 10
	minMemory  = 8 << 20
	maxMemory  = 16 << 20
	// MaxTaskMemory is the most Memory that PlanProbes gives a task.
	MaxTaskMemory = 1 << 20
)

// File is one file of a MapReduce job's input.
type File struct {
	Size   int64
	CanCut bool // a part of it can be read without the rest
}

// Probe is a range of a file that is mapped for the sample.
type Probe struct {
	File       int
	Start, End int64
	StandsFor  float64 // bytes of input
}

func (p Probe) size() int64 { return p.End - p.Start }

// Multiplier returns how many pairs of the whole job one pair from the probe stands for, once the file has been read
// up to an offset. That is beyond End for a long line or a file in UTF-16, whose pairs then stand for fewer others.
func (p Probe) Multiplier(offset int64) float64 { return max(p.StandsFor/float64(offset-p.Start), 1) }

// ProbeTask is the probes whose pairs go into one Reservoir.
type ProbeTask struct {
	Probes []Probe
	Memory int // for the reservoir
}

// Bytes returns the size of the task's probes.
func (t ProbeTask) Bytes() (total int64) {
	for _, p := range t.Probes {
		total += p.size()
	}
	return total
}

// PlanProbes divides the input into even stretches, and takes a probe from the start of each. It returns at least one
// task. The plan does not depend on the workers, so neither do the splitters.
func PlanProbes(files []File, partitions int) []ProbeTask {
	all := ProbeTask{Probes: placeProbes(files, partitions)}
	each := max(parallel.DivideUp(all.Bytes(), maxProbeTasks), probeTaskSize)
	tasks := make([]ProbeTask, 1)
	var filled int64
	for _, p := range all.Probes {
		if filled >= each {
			tasks = append(tasks, ProbeTask{})
			filled = 0
		}
		last := &tasks[len(tasks)-1]
		last.Probes = append(last.Probes, p)
		filled += p.size()
	}
	memory := min(max(memoryEach*partitions, minMemory), maxMemory)
	for i := range tasks {
		tasks[i].Memory = min(memory/len(tasks), MaxTaskMemory)
	}
	return tasks
}

// placeProbes returns the probes in input order. A file that cannot be cut is read whole, since its start says
// nothing of the rest.
func placeProbes(files []File, partitions int) (probes []Probe) {
	stretches := min(max(stretchesEach*partitions, minStretches), maxStretches)
	var total int64
	for _, f := range files {
		total += f.Size
	}
	stretch := max(total/int64(stretches), probeSize)
	var small fileGroup
	for file, f := range files {
		switch {
		case f.Size == 0:
		case f.Size < stretch:
			small.add(file, f.Size, f.CanCut)
			if small.bytes >= stretch {
				probes = append(probes, small.take()...)
			}
		case f.CanCut:
			probes = append(probes, small.take()...)
			count := int(parallel.DivideUp(f.Size, stretch))
			for i := range count {
				start, end := parallel.Share(f.Size, count, i)
				probes = append(probes, Probe{file, start, min(start+probeSize, end), float64(end - start)})
			}
		default:
			probes = append(probes, small.take()...)
			probes = append(probes, Probe{file, 0, f.Size, float64(f.Size)})
		}
	}
	return append(probes, small.take()...)
}

// fileGroup is a stretch of small files, of which the first few stand for all.
type fileGroup struct {
	probes        []Probe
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
	g.probes = append(g.probes, Probe{File: file, End: size})
	g.probed += size
}

// take returns the group's probes, and starts the next group.
func (g *fileGroup) take() []Probe {
	probes := g.probes
	for i, p := range probes {
		probes[i].StandsFor = float64(g.bytes) * float64(p.size()) / float64(g.probed)
	}
	*g = fileGroup{}
	return probes
}
