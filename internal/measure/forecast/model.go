package forecast

import (
	"cmp"
	"math"

	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// The two passes of a sort.
const (
	sorting = iota
	merging
	passes
)

// load is what one worker does in a pass.
type load struct {
	read, written float64 // bytes through the disk
	wire          float64 // bytes through the link
	cpu           float64 // seconds on each of its cores, less the shuffle's
	shuffleCPU    float64
	// ahead is how far the reads run ahead of the writes. So many bytes are read before any write, and written after
	// the last read, even on disks that can do both at once.
	ahead float64
}

// mergeAhead returns load.ahead for a merge of runs on disk, which reads as far ahead as its memory allows.
func mergeAhead(memory int64) float64 { return float64(mem.Budget{Memory: memory}.Work()) }

// Rates are one worker's, in bytes per second. Zero is unknown.
type Rates struct {
	resultfile.DiskRates
	Link float64
}

// with returns the rates of a target. The target's disks read and write at once as well as the measured ones did.
func (r Rates) with(target Target) Rates {
	if rate := target.DiskRate; rate > 0 {
		together := min(max(calc.Ratio(r.DiskMixed, max(r.DiskRead, r.DiskWrite)), 1), 2)
		r.DiskRates = resultfile.DiskRates{DiskRead: rate, DiskWrite: rate, DiskMixed: rate * together}
	}
	// Of each full Ethernet frame with its gap, 1,448 of 1,538 bytes are data.
	const dataShare = 0.94
	r.Link = cmp.Or(dataShare*target.LinkRate, r.Link)
	return r
}

// Demand is how long a worker's disks and cores would be busy in a pass, in seconds.
type Demand struct{ Disk, CPU float64 }

func (r Rates) demand(l load) Demand {
	ahead := min(l.ahead, l.read, l.written)
	disk := hardware.DiskSeconds(r.DiskRates, l.read-ahead, l.written-ahead) +
		calc.Ratio(ahead, r.DiskRead) + calc.Ratio(ahead, r.DiskWrite)
	return Demand{Disk: disk, CPU: l.cpu + l.shuffleCPU}
}

func (d Demand) busiest() float64 { return max(d.Disk, d.CPU) }

// Stored says which of a job's data is in an object store, and so on no worker's disks.
type Stored struct{ Input, Output bool }

// spare takes the bytes that pass the store off the disks of a worker with such a share of the input.
func (s Stored) spare(loads *[passes]load, share float64) {
	if s.Input {
		loads[sorting].read = max(loads[sorting].read-share, 0)
	}
	if s.Output {
		loads[merging].written = max(loads[merging].written-share, 0)
	}
}

// loadsFor returns what one worker would do in a job of that setup and shape, at those rates.
func (m measured) loadsFor(s resultfile.Setup, shape sizing.Outline, r Rates) [passes]load {
	share := float64(s.Bytes) / float64(s.Workers)
	sortCPU, mergeCPU := m.loads[sorting].cpu, m.loads[merging].cpu
	switch {
	case m.whole && !shape.Whole:
		// Making a run is all that the measured job did. A merge moves the same bytes once more.
		sortCPU += mergeCPU
		mergeCPU = sortCPU
	case !m.whole && shape.Whole:
		sortCPU /= 2
		mergeCPU = sortCPU
	case m.hasTimes && m.runs > 1:
		mergeCPU *= mergeCost(shape.Runs, shape.Merges) / mergeCost(m.runs, 1)
	}
	crossed := share * float64(s.Workers-1) / float64(s.Workers)
	loads := [passes]load{
		sorting: {cpu: sortCPU * share / m.share},
		merging: {
			cpu:        mergeCPU * share / m.share * float64(max(shape.Merges, 1)),
			shuffleCPU: m.loads[merging].shuffleCPU * calc.Ratio(crossed, m.crossed) * m.transportCost,
			wire:       crossed * cmp.Or(calc.Ratio(m.loads[merging].wire, m.crossed), 1),
		},
	}
	switch {
	case m.reachesDisk(s):
		again := share * float64(max(shape.Merges-1, 0))
		loads[sorting].read = share
		loads[merging].read = again
		loads[merging].written = again + share
		if shape.RunsOnDisk {
			loads[sorting].written = share
			loads[merging].read += share
			loads[merging].ahead = mergeAhead(s.Memory)
		}
		if shape.RunsOnDisk && m.fetchesAhead && r.Link > 0 {
			// A copied slice is read by its holder and written here. The engine expects the second pass
			// to last as long as the first.
			copied := runstore.WorthCopying(loads[merging].wire, r.Link, r.demand(loads[sorting]).busiest(), false)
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

func (m measured) estimate(pass int, d Demand, bytesMoved float64) PassEstimate {
	return PassEstimate{m.secondsFor(pass, d, bytesMoved), d}
}

// secondsFor returns the time of a pass under a demand. The measured pass took longer than its busiest resource, and
// the estimate keeps that overhead as a factor. The overhead for each byte cannot grow, though, since a disk that is
// ten times slower does not make the rest ten times slower too.
func (m measured) secondsFor(pass int, d Demand, bytesMoved float64) float64 {
	busiest := m.rates.demand(m.loads[pass]).busiest()
	perByte := (m.seconds[pass] - busiest) * bytesMoved / m.share
	if busiest <= 0 {
		return d.busiest() + perByte
	}
	scaled := d.busiest() * m.seconds[pass] / busiest
	if perByte < 0 {
		return scaled // the measured pass beat the probe
	}
	return min(scaled, d.busiest()+perByte)
}
