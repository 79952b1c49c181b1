// Package analysis draws conclusions from a result: the least time that its hardware allows, what held it back,
// and what another job would take. All are pure functions of the result file.
package analysis

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// cluster is a trial arranged by its hardware.
type cluster struct {
	*resultfile.Trial
	passes    []pass
	hosts     []*host
	hostOf    []*host // by worker
	byAddress map[string]*host
	// counted is by worker, and then by pass.
	counted [][]resultfile.Counters
	raised  []Raise
}

// pass is a stretch of the job in which all workers were in one phase.
type pass struct {
	phase   resultfile.PhaseName
	seconds float64
}

// host is the workers that share a link, with the sums of their counts and limits.
type host struct {
	resultfile.Host
	workers []int
	limits  resultfile.Limits // all zero unless every worker was probed
	// link is what it was probed to bring in, whatever the transport, or zero.
	link    float64
	disks   []*disk
	counted []resultfile.Counters // by pass, without the disks
}

// place is the same for the workers of a host.
type place struct{ name, address string }

func placeOf(h resultfile.Host) place { return place{h.Name, h.Address} }

type disk struct {
	resultfile.Disk
	rates   resultfile.DiskRates
	counted []meter.DiskCounters // by pass
}

func newCluster(t *resultfile.Trial) *cluster {
	c, workers := &cluster{Trial: t, byAddress: map[string]*host{}}, withPasses(t)
	c.findPasses(workers)
	byPlace := map[place]*host{}
	for i, w := range workers {
		at := placeOf(w.Host)
		if byPlace[at] == nil {
			byPlace[at] = &host{Host: w.Host, counted: make([]resultfile.Counters, len(c.passes))}
			c.hosts = append(c.hosts, byPlace[at])
		}
		counted := make([]resultfile.Counters, len(c.passes))
		for _, p := range w.Passes {
			if index := c.passIndex(p.Phase); index >= 0 {
				counted[index] = p.Counters
			}
		}
		c.hostOf, c.counted = append(c.hostOf, byPlace[at]), append(c.counted, counted)
		byPlace[at].add(i, w, counted)
	}
	named := map[string]int{}
	for _, h := range c.hosts {
		named[h.Name]++
	}
	for _, h := range c.hosts {
		if named[h.Name] > 1 {
			h.Name += " " + h.Address
		}
		h.addLimits(t.Workers)
		c.estimateTraffic(h)
		c.raise(h)
		c.byAddress[h.Address] = h
	}
	return c
}

func (c *cluster) findPasses(workers []resultfile.Worker) {
	for _, phase := range append(slices.Clone(PhaseOrder), resultfile.Validate) {
		p := pass{phase: phase}
		for _, w := range workers {
			if i := slices.IndexFunc(w.Passes, func(p resultfile.Pass) bool { return p.Phase == phase }); i >= 0 {
				p.seconds = max(p.seconds, w.Passes[i].Seconds)
			}
		}
		if p.seconds > 0 {
			c.passes = append(c.passes, p)
		}
	}
}

// passIndex returns the index of the pass with one of the names, or -1.
func (c *cluster) passIndex(phases ...resultfile.PhaseName) int {
	return slices.IndexFunc(c.passes, func(p pass) bool { return slices.Contains(phases, p.phase) })
}

// seconds returns the length of all passes.
func (c *cluster) seconds() float64 { return sum(c.passes, func(p pass) float64 { return p.seconds }) }

func (h *host) add(index int, w resultfile.Worker, counted []resultfile.Counters) {
	h.workers = append(h.workers, index)
	for i, described := range w.Disks[:min(len(w.Disks), maxDisks)] {
		d := h.disk(described.ID)
		if d == nil {
			d = &disk{Disk: described, counted: make([]meter.DiskCounters, len(counted))}
			h.disks = append(h.disks, d)
		}
		for pass, c := range counted {
			if i < len(c.Disks) {
				// Waits for one disk overlap.
				wait := max(d.counted[pass].WaitSeconds, c.Disks[i].WaitSeconds)
				d.counted[pass].Add(c.Disks[i], 1)
				d.counted[pass].WaitSeconds = wait
			}
		}
	}
	for pass, c := range counted {
		total := &h.counted[pass]
		fetch, stopped := max(total.FetchSeconds, c.FetchSeconds), max(total.StoppedSeconds, c.StoppedSeconds)
		c.Disks = nil
		total.Add(c, 1)
		total.FetchSeconds, total.StoppedSeconds = fetch, stopped
	}
}

// maxDisks is above what a worker reports.
const maxDisks = 1024

func (h *host) disk(id string) *disk {
	if i := slices.IndexFunc(h.disks, func(d *disk) bool { return d.ID == id }); i >= 0 {
		return h.disks[i]
	}
	return nil
}

func (h *host) addLimits(all []resultfile.Worker) {
	workers := make([]resultfile.Worker, len(h.workers))
	for i, index := range h.workers {
		workers[i] = all[index]
	}
	h.limits = ClusterLimits(workers)
	h.link = h.limits.Link()
	for _, w := range workers {
		h.limits.Paths = append(h.limits.Paths, w.Probed().Paths...)
		for _, probed := range w.Probed().Disks {
			if d := h.disk(probed.ID); d != nil {
				d.rates.Add(probed.DiskRates)
			}
		}
	}
	if len(h.disks) == 1 && h.disks[0].ID == "" {
		h.disks[0].rates = h.limits.DiskRates
	}
}

// hasLink reports whether the shuffle passed between hosts.
func (c *cluster) hasLink() bool { return len(c.hosts) > 1 && !OnLoopback(c.Workers) }

// crossing returns the share of a host's shuffle that is with other hosts.
func (c *cluster) crossing(h *host) float64 {
	return over(float64(len(c.Workers)-len(h.workers)), float64(len(c.Workers)-1))
}

// quota returns how many cores' time a host may use, if that is less than it has, or else zero.
func (h *host) quota() float64 {
	if h.CPUQuota >= h.processors() {
		return 0
	}
	return max(h.CPUQuota, 0)
}

func (h *host) processors() float64 { return float64(max(cmp.Or(h.Processors, h.Cores), 1)) }

// estimateTraffic fills in the disks whose devices the kernel does not count, such as a file server. Reads passed
// the device as far as the workers' processes were charged for them, and writes if they had to.
func (c *cluster) estimateTraffic(h *host) {
	read := sum(h.disks, func(d *disk) float64 {
		return sum(d.counted, func(c meter.DiskCounters) float64 { return float64(c.Read) })
	})
	uncached := min(over(sum(h.workers, func(i int) float64 { return float64(c.Workers[i].DiskReadBytes) }), read), 1)
	if c.Settings.Cold {
		uncached = 1
	}
	for _, d := range filter(h.disks, func(d *disk) bool { return !d.Counted && !d.InMemory }) {
		for pass, p := range c.passes {
			counted := &d.counted[pass]
			counted.DeviceRead = int64(uncached * float64(counted.Read))
			if uncached > 0.5 || c.Settings.Sync && makesOutput(resultfile.Phase{Name: p.phase}) {
				counted.DeviceWritten = counted.Written
			}
		}
	}
}

// ownBytes returns the bytes of dsort's that passed the device.
func ownBytes(c meter.DiskCounters) (read, written float64) {
	return float64(min(c.DeviceRead, c.Read)), float64(min(c.DeviceWritten, c.Written))
}

// withPasses returns the trial's workers. In a file whose workers counted nothing, they get passes that are
// made up of the phases, with one disk each.
func withPasses(t *resultfile.Trial) []resultfile.Worker {
	if slices.ContainsFunc(t.Workers, func(w resultfile.Worker) bool { return len(w.Passes) > 0 }) {
		return t.Workers
	}
	workers := slices.Clone(t.Workers)
	for _, s := range Stages(t) {
		phase := slices.IndexFunc(s.Phases, func(p resultfile.Phase) bool { return p.Name != resultfile.Shuffled })
		if work := s.Work(); work.CPUSeconds+waits(work) <= 0 || phase < 0 {
			continue
		}
		for i, part := range s.Parts(len(workers)) {
			waited := func(seconds float64) float64 {
				return (part.End - s.Start) * over(seconds, TaskSeconds(part.Work))
			}
			counted := resultfile.Counters{
				Seconds: s.Seconds(), CPUSeconds: part.CPUSeconds, FetchSeconds: waited(waits(part.Work)),
				Disks: []meter.DiskCounters{{
					Read: part.ReadBytes, Written: part.WriteBytes,
					WaitSeconds: waited(part.ReadWait + part.WriteWait),
				}},
			}
			if s.Has(resultfile.Shuffled) {
				counted.WireIn, counted.WireOut = workers[i].WireInBytes, workers[i].WireOutBytes
			}
			workers[i].Disks = []resultfile.Disk{{}}
			workers[i].Passes = append(workers[i].Passes,
				resultfile.Pass{Phase: s.Phases[phase].Name, Counters: counted})
		}
	}
	return workers
}
