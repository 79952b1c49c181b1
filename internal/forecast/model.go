package forecast

import (
	"cmp"
	"math"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sortjob"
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

// rates are one worker's, in bytes per second. Zero is unknown, and costs no time.
type rates struct {
	read, write float64
	mixed       float64 // if unknown, reads and writes take turns
	link        float64
}

// Demand is how long each resource of a worker would be busy in a stage, in seconds.
type Demand struct{ Disk, Link, CPU float64 }

func (r rates) demand(l load) Demand {
	reading, writing := over(l.read, r.read), over(l.written, r.write)
	disk := reading + writing
	if r.mixed > 0 {
		// The lesser of the two runs beside as much of the other, and the rest runs alone.
		both := min(l.read, l.written)
		disk = max(2*both/r.mixed+over(l.read-both, r.read)+over(l.written-both, r.write), reading, writing)
	}
	return Demand{Disk: disk, Link: over(l.wire, r.link), CPU: l.cpu + l.shuffleCPU}
}

// over divides, and gives zero if the divisor is unknown.
func over(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}

func (d Demand) busiest() float64 { return max(d.Disk, d.Link, d.CPU) }

// measured is a trial reduced to one average worker.
type measured struct {
	share    float64 // its bytes
	whole    bool    // one chunk, and no merge
	runs     int     // as outlined, so that they compare with the target's
	loads    [stages]load
	seconds  [stages]float64
	fixed    float64 // seconds that do not grow with the input
	rates    rates
	crossed  float64 // its bytes that came from peers
	cache    float64 // its share of its host's memory, or zero
	hasTimes bool    // the file has CPU times
}

func measure(t *resultfile.Trial) measured {
	workers := float64(report.WorkerCount(t))
	m := measured{
		share: float64(t.Bytes) / workers, crossed: float64(t.Shuffle.Bytes) / workers,
		whole: t.Runs == 1 && workers == 1, fixed: t.Seconds, cache: hostMemory(t) / workers,
	}
	own := t.Setup()
	own.Workers, own.Memory = report.WorkerCount(t), max(own.Memory, mem.MinBudget)
	m.runs = outlineOf(own).Runs
	cores := cmp.Or(report.Cores(t), workers)
	var readWait, writeWait float64 // as shares of wall time
	for _, s := range report.Stages(t) {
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
		read, written := report.DeviceBytes(t, s)
		m.loads[stage].read += float64(read) / workers
		m.loads[stage].written += float64(written) / workers
		m.loads[stage].cpu += work.CPUSeconds / cores
		m.seconds[stage] += s.Seconds()
		m.fixed -= s.Seconds()
		m.hasTimes = m.hasTimes || work.CPUSeconds > 0
		if read > 0 {
			readWait += s.Seconds() * over(work.ReadWait, report.TaskSeconds(work))
		}
		if written > 0 {
			writeWait += s.Seconds() * over(work.WriteWait, report.TaskSeconds(work))
		}
	}
	m.fixed = max(m.fixed, 0)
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

	limits := report.ClusterLimits(t.Workers)
	m.rates = rates{
		read:  cmp.Or(limits.DiskRead/workers, over(m.loads[sorting].read+output.read, readWait)),
		write: cmp.Or(limits.DiskWrite/workers, over(m.loads[sorting].written+output.written, writeWait)),
		mixed: limits.DiskMixed / workers,
	}
	switch {
	case report.Judge(t).Cause == report.Link:
		m.rates.link = output.wire / m.seconds[merging]
	case !report.OnLoopback(t.Workers):
		m.rates.link = report.LinkRate(t.Workers) / workers
	}
	return m
}

func hostMemory(t *resultfile.Trial) (total float64) {
	seen := map[string]bool{}
	for _, w := range t.Workers {
		if !seen[w.Host.Name] {
			seen[w.Host.Name] = true
			total += float64(w.Host.Memory)
		}
	}
	return total
}

// loadsFor returns what one worker would do in a job of that setup and shape.
func (m measured) loadsFor(s resultfile.Setup, shape sortjob.Outline) [stages]load {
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
	case s.Sync:
		loads[merging].written = share
	}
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
