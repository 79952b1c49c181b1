package hardware

import (
	"cmp"

	"github.com/dsort/dsort/internal/measure/calc"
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

// coreParts returns two parts for each set of cores, which nodes under one kernel share. The first has dsort's own
// work, and the second the work of all programs.
func (c *Cluster) coreParts() (own, crowded []Part) {
	// The kernel does not charge a job for all the work that it does for the job. So if other programs seem to have
	// no more than this share of the CPU time, that time counts as dsort's own.
	const kernelShare = 0.25
	// A job that wants the cores gets at least this share of them, unless very many programs compete.
	const wantingShare = 0.1
	type coreSet struct{ boot, cores string }
	setOf := func(h resultfile.Host) coreSet { return coreSet{cmp.Or(h.Boot, h.Name), h.CoreSet} }
	members := map[coreSet][]int{}
	for i, w := range c.Workers {
		members[setOf(w.Host)] = append(members[setOf(w.Host)], i)
	}
	for i, w := range c.Workers {
		workers := members[setOf(w.Host)]
		if workers[0] != i {
			continue
		}
		used := func(pass int) (job, all float64) {
			job = calc.Sum(workers, func(w int) float64 { return c.counted[w][pass].CPUSeconds })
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
		mine.Work = work
		everyones.Work = work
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
