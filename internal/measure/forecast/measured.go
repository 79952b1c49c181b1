package forecast

import (
	"cmp"

	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// measured is a trial, reduced to one average worker.
type measured struct {
	workers int     // of the trial
	share   float64 // the worker's bytes of input
	crossed float64 // the worker's bytes that came from peers
	whole   bool    // the input was one chunk, and there was no merge
	runs    int     // as outlined, so that they compare with the target's
	loads   [passes]load
	seconds [passes]float64 // without the waits for the link
	fixed   float64         // seconds that do not grow with the input
	rates   Rates
	// apart is the share of the contested seconds in which the passes and the shuffle did not overlap.
	apart float64
	// fetchesAhead says that the shuffle runs in both passes.
	fetchesAhead bool
	hasTimes     bool // the file has CPU times
	stored       Stored
	// transportCost is the CPU time of the target's transport, against that of the measured one.
	transportCost float64
	// heldByStore says that an object store, or the link to it, was the limit.
	heldByStore bool
	network     network
	hosts
}

// hosts is what the measured workers had of their machines.
type hosts struct {
	cache       float64 // each worker's share of its machine's memory, or zero
	cores       float64 // that all workers together could keep busy
	sharesHosts bool
}

func hostsOf(t *resultfile.Trial) (h hosts) {
	cores := map[resultfile.Machine]int{}
	threads := map[resultfile.Machine]int{}
	for _, w := range t.Workers {
		machine := w.Host.Machine()
		if _, isKnown := cores[machine]; !isKnown {
			h.cache += float64(w.Host.Memory) / float64(t.WorkerCount())
		} else if w.Host.Name != "" {
			h.sharesHosts = true
		}
		cores[machine] = max(cores[machine], w.Host.Cores)
		threads[machine] += cmp.Or(w.Threads, t.Settings.Threads)
	}
	for machine := range cores {
		// If the file lacks one of the two numbers, the other stands for it.
		usable := min(cmp.Or(cores[machine], threads[machine]), cmp.Or(threads[machine], cores[machine]))
		h.cores += float64(max(usable, 0))
	}
	h.cores = cmp.Or(h.cores, float64(t.WorkerCount()))
	return h
}

func measure(t *resultfile.Trial) measured {
	workers := float64(t.WorkerCount())
	cause := t.Judged().Cause
	m := measured{
		workers: t.WorkerCount(), share: float64(t.Bytes) / workers, crossed: float64(t.Shuffle.Bytes) / workers,
		whole: t.Runs == 1 && workers == 1, fetchesAhead: !t.Settings.Shared, hosts: hostsOf(t), rates: ratesOf(t),
		stored:        Stored{Input: t.Store.Read > t.Bytes/2, Output: t.Store.Written > t.Bytes/2},
		transportCost: 1,
		heldByStore:   t.Settings.InStore && (cause == resultfile.CauseStore || cause == resultfile.CauseLink),
	}
	m.network = network{m.rates.Link, hardware.New(t).Racks()}
	m.rates.Link = m.network.rateFor(m.workers)
	own := t.Setup()
	own.Workers = m.workers
	own.Memory = max(own.Memory, mem.MinBudget)
	if setup, isPossible := sizing.SetupOf(own, hardware.DisksEach(t)); isPossible {
		outline := setup.Outline()
		m.runs = outline.Runs
		if outline.RunsOnDisk {
			m.loads[merging].ahead = mergeAhead(own.Memory)
		}
	}
	m.addPasses(t)
	if m.seconds[sorting] <= 0 || m.seconds[merging] <= 0 {
		m.seconds = [passes]float64{t.Seconds / 2, t.Seconds / 2}
		m.hasTimes = false
	}
	m.fixed = max(t.Seconds-m.seconds[sorting]-m.seconds[merging], 0)
	if !m.hasTimes {
		// With nothing to say where the time went, all of it is taken to grow with the bytes.
		m.loads = [passes]load{{cpu: m.seconds[sorting]}, {cpu: m.seconds[merging]}}
	}
	output := &m.loads[merging]
	output.shuffleCPU = min(t.Phase(resultfile.Shuffled).CPUSeconds/m.cores, output.cpu)
	output.cpu -= output.shuffleCPU
	output.wire = float64(t.Shuffle.WireBytes) / workers
	m.separateLink()
	return m
}

// addPasses takes the time and the load of each pass from the trial's phases.
func (m *measured) addPasses(t *resultfile.Trial) {
	evidence := t.DeviceEvidence()
	for _, s := range phases.Spans(t) {
		pass := merging
		if s.Has(resultfile.Sort) {
			pass = sorting
		} else if !s.Has(resultfile.Shuffled, resultfile.Merge, resultfile.Sync) {
			continue
		}
		// Writes go out close behind the merge, so what is left to sync after it does not grow with the input.
		if merge := t.Phase(resultfile.Merge); s.Has(resultfile.Merge) && merge.Start > 0 {
			s.End = min(s.End, merge.Start+merge.Seconds)
		}
		read, written := s.DeviceBytes(evidence)
		cpuSeconds := s.Work().CPUSeconds
		m.loads[pass].read += float64(read) / float64(m.workers)
		m.loads[pass].written += float64(written) / float64(m.workers)
		m.loads[pass].cpu += cpuSeconds / m.cores
		m.seconds[pass] += s.Seconds()
		m.hasTimes = m.hasTimes || cpuSeconds > 0
	}
	m.stored.spare(&m.loads, m.share)
}

// ratesOf returns a worker's probed rates or, without a probe, the rates that it saw while it waited. The disks' rates
// are unknown unless their bytes passed a device, since the page cache and tmpfs have memory's rate.
func ratesOf(t *resultfile.Trial) Rates {
	c := hardware.New(t)
	workers := float64(t.WorkerCount())
	r := Rates{Link: linkRate(c) / workers}
	if c.Limits.DiskRead > 0 && !c.Limits.NoDevice {
		for _, n := range c.Nodes {
			r.DiskRead += n.Limits.DiskRead / workers
			r.DiskWrite += n.Limits.DiskWrite / workers
			r.DiskMixed += n.Limits.DiskMixed / workers
		}
	} else if t.Settings.Cold || t.DeviceEvidence().Lack() == "" {
		r.DiskRates = observedDiskRates(c)
	}
	return r
}

// observedDiskRates returns the bytes that a worker moved for each second that it waited for its disks.
func observedDiskRates(c *hardware.Cluster) (r resultfile.DiskRates) {
	for pass, p := range c.Passes {
		var read, written, waited float64
		for _, n := range c.Nodes {
			for _, d := range n.Drives {
				r, w := d.OwnBytes(pass)
				read += r
				written += w
			}
			longest := calc.Max(n.Drives, func(d *hardware.Drive) float64 { return d.Waited(pass) })
			waited += float64(len(n.Workers)) * longest
		}
		switch rate := calc.Ratio(read+written, waited); {
		case p.Phase == resultfile.Sample:
		case written < read/10:
			r.DiskRead = rate
		case read < written/10:
			r.DiskWrite = rate
		default:
			r.DiskMixed = rate
		}
	}
	r.DiskRead = cmp.Or(r.DiskRead, r.DiskMixed)
	r.DiskWrite = cmp.Or(r.DiskWrite, r.DiskMixed)
	return r
}

// linkRate returns what all links together can carry, or zero if that is unknown. Without a probe, that is the rate of
// a shuffle that the links limited, or else the interfaces' stated speed.
func linkRate(c *hardware.Cluster) (total float64) {
	switch {
	case hardware.OnLoopback(c.Workers):
		return 0
	case c.Limits.TCP > 0:
		return c.Limits.Link()
	case c.Judged().Cause == resultfile.CauseLink:
		fetching := calc.Sum(c.Nodes, func(n *hardware.Node) float64 {
			each := calc.Sum(n.Counted, func(c resultfile.Counters) float64 { return c.FetchSeconds })
			return float64(len(n.Workers)) * each
		})
		return calc.Ratio(float64(c.Shuffle.WireBytes), fetching/float64(c.WorkerCount()))
	}
	for _, n := range c.Nodes {
		if n.LinkSpeed <= 0 || n.Loopback {
			return 0
		}
		total += float64(n.LinkSpeed) / 8
	}
	return total
}
