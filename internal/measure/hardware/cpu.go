package hardware

import (
	"cmp"
	"slices"

	"github.com/aclements/go-moremath/vec"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

func processors(h resultfile.Host) float64 { return float64(max(cmp.Or(h.Processors, h.Cores), 1)) }

func cpuSeconds(c resultfile.Counters) float64 { return c.CPUSeconds }

func wireIn(c resultfile.Counters) float64 { return float64(c.WireIn) }

// Quota returns how many cores' time the node may use, or zero if it may use all that it has.
func (n *Node) Quota() float64 {
	if n.CPUQuota >= processors(n.Host) {
		return 0
	}
	return max(n.CPUQuota, 0)
}

// quotaPart has no need on a node without a quota.
func (c *Cluster) quotaPart(n *Node) Part {
	quota := n.Quota()
	// If the node used more than one quota allows, then each of its workers has a quota of its own.
	if n.total(cpuSeconds) > 1.2*quota*c.PassSeconds() {
		quota *= float64(len(n.Workers))
	}
	p := c.newPart(n.Workers, func(pass int) float64 {
		if quota == 0 {
			return 0
		}
		return max(n.Counted[pass].CPUSeconds/quota, n.Counted[pass].StoppedSeconds)
	})
	p.Work = n.total(cpuSeconds)
	return p
}

// coreSet is the workers that may use the same cores of one kernel.
type coreSet struct {
	kernel  string
	cores   []int // in ascending order
	workers []int
}

func (c *Cluster) coreSets() (sets []coreSet) {
	type name struct{ kernel, cores string }
	index := map[name]int{}
	for i, w := range c.Workers {
		key := name{cmp.Or(w.Host.Boot, w.Host.Name), w.Host.CoreSet}
		if _, isKnown := index[key]; !isKnown {
			index[key] = len(sets)
			sets = append(sets, coreSet{kernel: key.kernel, cores: meter.ParseCoreList(key.cores)})
		}
		sets[index[key]].workers = append(sets[index[key]].workers, i)
	}
	return sets
}

func (c *Cluster) cpuSecondsOf(workers []int, pass int) float64 {
	return calc.Sum(workers, func(w int) float64 { return c.counted[w][pass].CPUSeconds })
}

// visitingSeconds returns, by pass, the CPU time that workers of overlapping sets spent on a set's cores. It would
// otherwise pass for that of other programs. Each worker is taken to use its cores evenly.
func (c *Cluster) visitingSeconds(set coreSet, sets []coreSet) []float64 {
	seconds := make([]float64, len(c.Passes))
	for _, other := range sets {
		if other.kernel != set.kernel || other.workers[0] == set.workers[0] {
			continue
		}
		shared := calc.Filter(other.cores, func(core int) bool {
			_, isShared := slices.BinarySearch(set.cores, core)
			return isShared
		})
		share := calc.Ratio(float64(len(shared)), float64(len(other.cores)))
		for pass := range seconds {
			seconds[pass] += share * c.cpuSecondsOf(other.workers, pass)
		}
	}
	return seconds
}

// coreParts returns two parts for each set of cores, which nodes under one kernel share. The first has dsort's own
// work, and the second the work of all programs.
func (c *Cluster) coreParts() (own, crowded []Part) {
	// The kernel does not charge a job for all the work that it does for the job. So if other programs seem to have
	// no more than this share of the CPU time, that time counts as dsort's own.
	const kernelShare = 0.25
	// A job that wants the cores gets at least this share of them, unless very many programs compete.
	const wantingShare = 0.1
	sets := c.coreSets()
	for _, set := range sets {
		workers := set.workers
		w := c.Workers[workers[0]]
		visiting := c.visitingSeconds(set, sets)
		used := func(pass int) (job, all float64) {
			job = c.cpuSecondsOf(workers, pass) + visiting[pass]
			return job, max(job, calc.Sum(workers, func(w int) float64 { return c.counted[w][pass].BusySeconds }))
		}
		var work, busy float64
		mine := c.newPart(workers, func(pass int) float64 {
			job, all := used(pass)
			work += job
			busy += all
			if all-job <= kernelShare*all {
				job = all
			}
			return job / processors(w.Host)
		})
		everyones := c.newPart(workers, func(pass int) float64 {
			job, all := used(pass)
			if job < wantingShare*all {
				all = job
			}
			return all / processors(w.Host)
		})
		mine.Work = work - vec.Sum(visiting)
		everyones.Work = mine.Work
		everyones.Foreign = 1 - calc.Ratio(work, busy)
		own = append(own, mine)
		crowded = append(crowded, everyones)
	}
	return own, crowded
}

// workerParts returns two parts for each worker: its threads, and the time for which it was stopped. The shuffle runs
// outside the worker's threads, so its CPU time is left out of theirs.
func (c *Cluster) workerParts() (threaded, paused []Part) {
	shuffling := c.ShuffleShare()
	for i, w := range c.Workers {
		threads := float64(cmp.Or(w.Threads, c.Settings.Threads))
		p := c.newPart([]int{i}, func(pass int) float64 {
			return calc.Ratio((1-shuffling)*c.counted[i][pass].CPUSeconds, threads)
		})
		p.Work = calc.Sum(c.counted[i], cpuSeconds)
		threaded = append(threaded, p)
		paused = append(paused, c.newPart([]int{i}, func(pass int) float64 {
			if c.NodeOf[i].Quota() > 0 { // the quota's part has these stops
				return 0
			}
			return c.counted[i][pass].StoppedSeconds
		}))
	}
	return threaded, paused
}

// total adds up a count over all nodes and passes.
func (c *Cluster) total(count func(resultfile.Counters) float64) float64 {
	return calc.Sum(c.Nodes, func(n *Node) float64 { return n.total(count) })
}

// CodecShare returns the share of the CPU time that went into the codec.
func (c *Cluster) CodecShare() float64 {
	return min(calc.Ratio(c.Shuffle.CodecSeconds, c.total(cpuSeconds)), 1)
}

// ShuffleShare returns the share of the CPU time that went into the transport and the codec. That time is measured
// only in the last pass. Bytes that crossed earlier are taken to have cost as much as those of the last pass.
func (c *Cluster) ShuffleShare() float64 {
	if len(c.Passes) == 0 {
		return 0
	}
	const maxFactor = 4
	late := calc.Sum(c.Nodes, func(n *Node) float64 { return wireIn(n.Counted[len(c.Passes)-1]) })
	seconds := c.Phase(resultfile.Shuffled).CPUSeconds * min(calc.Ratio(c.total(wireIn), late), maxFactor)
	return min(max(calc.Ratio(seconds, c.total(cpuSeconds)), c.CodecShare()), 1)
}
