package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// The two stages of a sort.
const (
	sorting = iota
	merging
	stages
)

// load is what one worker does in a stage.
type load struct {
	read, written float64 // bytes through the disk
	wire          float64 // bytes through the link
	cpu           float64 // seconds on each of its cores, less the shuffle's
	shuffleCPU    float64
}

// Rates are one worker's, in bytes per second. Zero is unknown.
type Rates struct {
	resultfile.DiskRates
	Link float64
}

// with returns the rates of a target. Its disks read and write at once as well as the measured ones did.
func (r Rates) with(target Target) Rates {
	if rate := target.DiskRate; rate > 0 {
		together := min(max(over(r.DiskMixed, max(r.DiskRead, r.DiskWrite)), 1), 2)
		r.DiskRates = resultfile.DiskRates{DiskRead: rate, DiskWrite: rate, DiskMixed: rate * together}
	}
	r.Link = cmp.Or(target.LinkRate, r.Link)
	return r
}

// Demand is how long a worker's disks and cores would be busy in a pass, in seconds.
type Demand struct{ Disk, CPU float64 }

func (r Rates) demand(l load) Demand {
	return Demand{Disk: diskSeconds(r.DiskRates, l.read, l.written), CPU: l.cpu + l.shuffleCPU}
}

func (d Demand) busiest() float64 { return max(d.Disk, d.CPU) }

// measured is a trial reduced to one average worker.
type measured struct {
	workers int     // that the trial had
	share   float64 // its bytes
	whole   bool    // one chunk, and no merge
	runs    int     // as outlined, so that they compare with the target's
	loads   [stages]load
	seconds [stages]float64 // less the waits for the link
	fixed   float64         // seconds that do not grow with the input
	rates   Rates
	disks   int
	// apart is the share of the contested seconds in which the passes and the shuffle did not overlap.
	apart float64
	// fetchesAhead says that the shuffle runs in both passes.
	fetchesAhead bool
	crossed      float64 // its bytes that came from peers
	cache        float64 // its share of its host's memory, or zero
	hasTimes     bool    // the file has CPU times
	stored       Stored
	// heldByStore says that an object store, or the link to it, was the limit.
	heldByStore bool
}

// Stored says which of a job's data is in an object store, and so on no worker's disks.
type Stored struct{ Input, Output bool }

// spare takes what passes the store off the disks of a worker with so many bytes.
func (s Stored) spare(loads *[stages]load, share float64) {
	if s.Input {
		loads[sorting].read = max(loads[sorting].read-share, 0)
	}
	if s.Output {
		loads[merging].written = max(loads[merging].written-share, 0)
	}
}

func measure(t *resultfile.Trial) measured {
	workers := float64(WorkerCount(t))
	m := measured{
		workers: WorkerCount(t), share: float64(t.Bytes) / workers, crossed: float64(t.Shuffle.Bytes) / workers,
		whole: t.Runs == 1 && workers == 1, fixed: t.Seconds,
		cache: sum(machines(t), func(m machine) float64 { return float64(m.Memory) }) / workers,
		disks: disksEach(t), fetchesAhead: !t.Settings.Shared,
		stored: Stored{Input: t.Store.Read > t.Bytes/2, Output: t.Store.Written > t.Bytes/2},
	}
	if t.Settings.InStore {
		cause := Judge(t).Cause
		m.heldByStore = cause == resultfile.CauseStore || cause == resultfile.CauseLink
	}
	own := t.Setup()
	own.Workers, own.Memory = WorkerCount(t), max(own.Memory, mem.MinBudget)
	m.runs = outlineOf(own, m.disks).Runs
	cores := cmp.Or(sum(machines(t), machine.usableCores), workers)
	for _, s := range Stages(t) {
		stage := merging
		if s.Has(resultfile.Sort) {
			stage = sorting
		} else if !s.Has(resultfile.Shuffled, resultfile.Merge, resultfile.Sync) {
			continue
		}
		// Writes go out close behind the merge, so what is left to sync after it does not grow with the input.
		if merge := t.Phase(resultfile.Merge); s.Has(resultfile.Merge) && merge.Start > 0 {
			s.End = min(s.End, merge.Start+merge.Seconds)
		}
		work := s.Work()
		read, written := DeviceBytes(t, s)
		m.loads[stage].read += float64(read) / workers
		m.loads[stage].written += float64(written) / workers
		m.loads[stage].cpu += work.CPUSeconds / cores
		m.seconds[stage] += s.Seconds()
		m.fixed -= s.Seconds()
		m.hasTimes = m.hasTimes || work.CPUSeconds > 0
	}
	m.fixed = max(m.fixed, 0)
	m.stored.spare(&m.loads, m.share)
	if m.seconds[sorting] <= 0 || m.seconds[merging] <= 0 {
		m.seconds, m.fixed, m.hasTimes = [stages]float64{t.Seconds / 2, t.Seconds / 2}, 0, false
	}
	if !m.hasTimes {
		// With nothing to say where the time went, all of it is taken to grow with the bytes.
		m.loads = [stages]load{{cpu: m.seconds[sorting]}, {cpu: m.seconds[merging]}}
	}
	output := &m.loads[merging]
	output.shuffleCPU = min(t.Phase(resultfile.Shuffled).CPUSeconds/cores, output.cpu)
	output.cpu -= output.shuffleCPU
	output.wire = float64(t.Shuffle.WireBytes) / workers

	m.rates = ratesOf(t)
	m.separateLink()
	return m
}

// ratesOf returns a worker's probed rates or, without a probe, those that it saw while it waited. The
// disks' rates are unknown unless their bytes passed a device, since the page cache and tmpfs have memory's rate.
func ratesOf(t *resultfile.Trial) (r Rates) {
	c, workers := newCluster(t), float64(WorkerCount(t))
	mean := func(value func(*host) float64) float64 { return sum(c.hosts, value) / workers }
	for pass := range c.passes {
		var read, written, waited float64
		for _, h := range c.hosts {
			for _, d := range h.disks {
				r, w := ownBytes(d.counted[pass])
				read, written = read+r, written+w
			}
			waited += float64(len(h.workers)) * most(h.disks, func(d *disk) float64 { return d.waited(pass) })
		}
		switch rate := over(read+written, waited); {
		case c.passes[pass].phase == resultfile.Sample:
		case written < read/10:
			r.DiskRead = rate
		case read < written/10:
			r.DiskWrite = rate
		default:
			r.DiskMixed = rate
		}
	}
	r.DiskRead, r.DiskWrite = cmp.Or(r.DiskRead, r.DiskMixed), cmp.Or(r.DiskWrite, r.DiskMixed)
	if evidence := t.DeviceEvidence(); !t.Settings.Cold && (!evidence.Read || !evidence.Written) {
		r.DiskRates = resultfile.DiskRates{}
	}
	hasNoDevice := func(w resultfile.Worker) bool { return w.Probed().NoDevice }
	if ClusterLimits(t.Workers).DiskRead > 0 && !slices.ContainsFunc(t.Workers, hasNoDevice) {
		r.DiskRead = mean(func(h *host) float64 { return h.limits.DiskRead })
		r.DiskWrite = mean(func(h *host) float64 { return h.limits.DiskWrite })
		r.DiskMixed = mean(func(h *host) float64 { return h.limits.DiskMixed })
	}
	switch {
	case OnLoopback(t.Workers):
	case ClusterLimits(t.Workers).TCP == 0 && Judge(t).Cause == resultfile.CauseLink:
		fetching := mean(func(h *host) float64 {
			each := sum(h.counted, func(c resultfile.Counters) float64 { return c.FetchSeconds })
			return float64(len(h.workers)) * each
		})
		r.Link = over(float64(t.Shuffle.WireBytes)/workers, fetching)
	default:
		r.Link = LinkRate(t.Workers) / workers
	}
	return r
}

// usuallyApart is what a job on slow links shows: they idle until the first runs are made, and the disks write the
// last partitions after them.
const usuallyApart = 0.45

// contested returns the seconds in which two things that run side by side may wait for each other. That is all of the
// shorter if they are alike, and less as it has time to catch up.
func contested(a, b float64) float64 { return min(a, b) * over(min(a, b), max(a, b)) }

// separateLink takes the waits for the link out of the second pass, and finds out how well the two overlapped.
func (m *measured) separateLink() {
	first, second := m.seconds[sorting], m.seconds[merging]
	link := min(over(m.loads[merging].wire, m.rates.Link), m.beside(first, second))
	m.apart = usuallyApart
	// Left to itself, the second pass would have been as near its limit as the first was.
	slack := max(over(first, m.rates.demand(m.loads[sorting]).busiest()), 1)
	alone := slack * m.rates.demand(m.loads[merging]).busiest()
	if alone = min(max(alone, second-link), second); link >= m.beside(first, alone)/2 && alone > 0 {
		m.rates.Link = m.loads[merging].wire / link
	} else { // the link had too little to do for its waits to show
		alone = max(second-usuallyApart*contested(m.beside(first, second), link), 0)
	}
	m.seconds[merging] = alone
	if work := m.beside(first, alone); contested(work, link) > 0 {
		m.apart = (m.beside(first, second) - max(work, link)) / contested(work, link)
	}
}

// beside returns how much of two passes the shuffle can overlap.
func (m measured) beside(first, second float64) float64 {
	if m.fetchesAhead {
		return first + second
	}
	return second
}

// linkWait returns the seconds that a shuffle adds to two passes.
func (m measured) linkWait(first, second, link float64) float64 {
	work := m.beside(first, second)
	return max(link-work, 0) + m.apart*contested(work, link)
}

// loadsFor returns what one worker would do in a job of that setup and shape, at those rates.
func (m measured) loadsFor(s resultfile.Setup, shape sizing.Outline, r Rates) [stages]load {
	share := float64(s.Bytes) / float64(s.Workers)
	sortCPU, mergeCPU := m.loads[sorting].cpu, m.loads[merging].cpu
	switch {
	case m.whole && !shape.Whole:
		// Making a run is all that the measured job did. A merge moves the same bytes once more.
		sortCPU, mergeCPU = sortCPU+mergeCPU, sortCPU+mergeCPU
	case !m.whole && shape.Whole:
		sortCPU, mergeCPU = sortCPU/2, sortCPU/2
	case m.hasTimes && m.runs > 1:
		mergeCPU *= mergeCost(shape.Runs, shape.Merges) / mergeCost(m.runs, 1)
	}
	crossed := share * float64(s.Workers-1) / float64(s.Workers)
	loads := [stages]load{
		sorting: {cpu: sortCPU * share / m.share},
		merging: {
			cpu:        mergeCPU * share / m.share * float64(max(shape.Merges, 1)),
			shuffleCPU: m.loads[merging].shuffleCPU * over(crossed, m.crossed),
			wire:       crossed * cmp.Or(over(m.loads[merging].wire, m.crossed), 1),
		},
	}
	switch {
	case m.reachesDisk(s):
		again := share * float64(max(shape.Merges-1, 0))
		loads[sorting].read = share
		loads[merging].read, loads[merging].written = again, again+share
		if shape.RunsOnDisk {
			loads[sorting].written = share
			loads[merging].read += share
		}
		if shape.RunsOnDisk && m.fetchesAhead && r.Link > 0 {
			// A copy is read by its holder and written here. The engine takes the second pass to be like the first.
			copied := runstore.WorthCopying(loads[merging].wire, r.Link, r.demand(loads[sorting]).busiest())
			loads[sorting].read += copied
			loads[sorting].written += copied
		}
	case s.Sync:
		loads[merging].written = share
	}
	m.stored.spare(&loads, share)
	return loads
}

// mergeCost is a record's CPU time in one pass of a merge, in levels of the loser tree. The passes share
// the levels between them, and moving the record costs about as much as two.
func mergeCost(runs, passes int) float64 {
	return 2 + math.Log2(float64(max(runs, 1)))/float64(max(passes, 1))
}

// reachesDisk reports whether the page cache could not, or may not, stand in for the disk.
func (m measured) reachesDisk(s resultfile.Setup) bool {
	share := float64(s.Bytes) / float64(s.Workers)
	return s.Cold || m.cache > 0 && 2*share > m.cache || m.loads[sorting].read > 0 && share >= m.share
}

func (m measured) estimate(stage int, d Demand, bytesMoved float64) PassEstimate {
	return PassEstimate{m.secondsFor(stage, d, bytesMoved), d}
}

// secondsFor returns a stage's time under a demand. What the measured stage took beyond its
// busiest resource is kept: as a factor, but as no more than the same time for each byte, since a
// disk that is ten times slower does not make the rest ten times slower too.
func (m measured) secondsFor(stage int, d Demand, bytesMoved float64) float64 {
	busiest := m.rates.demand(m.loads[stage]).busiest()
	perByte := (m.seconds[stage] - busiest) * bytesMoved / m.share
	if busiest <= 0 {
		return d.busiest() + perByte
	}
	scaled := d.busiest() * m.seconds[stage] / busiest
	if perByte < 0 {
		return scaled // it beat the probe
	}
	return min(scaled, d.busiest()+perByte)
}
