package analysis

import (
	"cmp"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Use is how hard one thing worked.
type Use struct {
	// Rate is in bytes per second or, for a CPU, in cores.
	Rate float64
	// Share is of its limit, from 0 to 1. For a disk that was not probed, it is of the time that dsort waited for it.
	Share float64
	// HasLimit is false for a link whose rate is not known, or that there is none of.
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
	// Disk has the rate of all disks, and the share of the busiest. Link has the busier direction.
	Disk, Link, CPU Use
}

// Busiest returns the highest share of a limit.
func (h HostUse) Busiest() float64 { return max(h.Disk.Share, h.Link.Share, h.CPU.Share) }

// Uses returns the use of each host over all the trial's passes.
func Uses(t *resultfile.Trial) (uses []HostUse) {
	c := newCluster(t)
	seconds, sending := c.seconds(), c.sendingRates()
	useOf := func(p part) Use { return Use{over(p.work, seconds), over(p.total(), seconds), true} }
	coreParts, _ := c.coreParts()
	coreShares := make([]float64, len(t.Workers))
	for _, p := range coreParts {
		for _, worker := range p.workers {
			coreShares[worker] = useOf(p).Share
		}
	}
	for _, h := range c.hosts {
		use := HostUse{Name: cmp.Or(h.Name, c.Workers[h.workers[0]].Name), Workers: h.workers}
		for _, d := range h.disks {
			disk := DiskUse{d.Path, useOf(c.diskPart(h, d))}
			use.Disks, use.Disk = append(use.Disks, disk),
				Use{use.Disk.Rate + disk.Rate, max(use.Disk.Share, disk.Share), true}
		}
		use.Link.Rate = over(sum(h.counted, func(c resultfile.Counters) float64 { return float64(c.WireIn) }), seconds)
		if c.hasLink() {
			use.Link = useOf(c.linkPart(h, sending[h]))
			use.Link.HasLimit = h.receivingRate() > 0
		}
		use.CPU = useOf(c.quotaPart(h))
		use.CPU.Share = max(use.CPU.Share, coreShares[h.workers[0]])
		uses = append(uses, use)
	}
	return uses
}
