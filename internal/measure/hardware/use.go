package hardware

import (
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Use is how hard a disk, a link or a host's CPU worked.
type Use struct {
	// Rate is in bytes per second or, for a CPU, in cores.
	Rate float64
	// Share is the share of the limit, from 0 to 1. For a disk that was not probed, it is the share of the time for
	// which dsort waited for the disk.
	Share float64
	// HasLimit is false if the host has no link, or the link's rate is not known.
	HasLimit bool
}

// DiskUse is the Use of one disk.
type DiskUse struct {
	Path string
	Use
}

// HostUse is how hard a host's parts worked.
type HostUse struct {
	Name    string
	Workers []int
	Disks   []DiskUse
	// Disk has the rate of all disks, and the share of the busiest disk. Link has the busier direction.
	Disk, Link, CPU Use
}

// Busiest returns the highest share of a limit.
func (h HostUse) Busiest() float64 { return max(h.Disk.Share, h.Link.Share, h.CPU.Share) }

// Uses returns the use of each host over all the trial's passes.
func Uses(t *resultfile.Trial) (uses []HostUse) {
	c := New(t)
	seconds := c.PassSeconds()
	useOf := func(p Part) Use { return Use{calc.Ratio(p.Work, seconds), calc.Ratio(p.Total(), seconds), true} }
	coreParts, _ := c.coreParts()
	coreShares := make([]float64, len(t.Workers))
	for _, p := range coreParts {
		for _, worker := range p.Workers {
			coreShares[worker] = useOf(p).Share
		}
	}
	sending := c.sendingRates()
	for _, n := range c.Nodes {
		use := HostUse{Name: c.label(n), Workers: n.Workers}
		for _, d := range n.Drives {
			disk := useOf(c.DiskPart(n, d))
			use.Disks = append(use.Disks, DiskUse{d.Path, disk})
			use.Disk = Use{use.Disk.Rate + disk.Rate, max(use.Disk.Share, disk.Share), true}
		}
		use.Link.Rate = calc.Ratio(n.total(wireIn), seconds)
		if c.HasLink() {
			use.Link = useOf(c.linkPart(n, sending[n]))
			use.Link.HasLimit = n.receivingRate() > 0 && !n.linkUnderrated
		}
		use.CPU = useOf(c.quotaPart(n))
		use.CPU.Share = max(use.CPU.Share, coreShares[n.Workers[0]])
		uses = append(uses, use)
	}
	return uses
}

// Disturbed is the Disturbance from which other programs count as having disturbed a trial.
const Disturbed = 0.15

// Disturbance returns the share of the cores' or a disk's time that other programs took in the median trial, on the
// host where they took the most. It is zero for a file without the kernel's counts.
func Disturbance(trials ...*resultfile.Trial) float64 {
	if len(trials) == 0 {
		return 0
	}
	return calc.Median(trials, func(t *resultfile.Trial) float64 {
		c := New(t)
		_, parts := c.coreParts()
		for _, n := range c.Nodes {
			for _, d := range n.Drives {
				parts = append(parts, c.DiskPart(n, d))
			}
		}
		const atMost = 0.95 // callers divide by what is left
		taken := calc.Max(parts, func(p Part) float64 { return p.Foreign * p.Total() })
		return min(calc.Ratio(taken, c.PassSeconds()), atMost)
	})
}
