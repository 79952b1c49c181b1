package analysis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Outlier is a probed rate that is far below what it is compared with.
type Outlier struct {
	What        string // in words
	Rate, Usual float64
}

// Outliers returns the disks, links and paths that a probe found to be slow, the slowest for its kind first.
func Outliers(workers []resultfile.Worker) []Outlier {
	workers = slices.Clone(workers)
	for i := range workers {
		w := &workers[i]
		w.Disks, w.Passes = nil, []resultfile.Pass{{}}
		for _, d := range w.Probed().Disks {
			w.Disks = append(w.Disks, resultfile.Disk{Path: d.Path, ID: d.ID})
		}
	}
	c := newCluster(&resultfile.Trial{Workers: workers})
	var reading, writing, receiving, sending, between []Outlier
	sent := c.sendingRates()
	for _, h := range c.hosts {
		on := c.on(h.workers)
		for _, d := range h.disks {
			reading = append(reading, Outlier{What: "reading " + diskName(d.Path) + on, Rate: d.rates.DiskRead})
			writing = append(writing, Outlier{What: "writing " + diskName(d.Path) + on, Rate: d.rates.DiskWrite})
		}
		if !c.hasLink() {
			continue
		}
		receiving = append(receiving, Outlier{What: "the link " + h.Interface + on, Rate: h.link})
		// A link that is slow both ways is listed once.
		if standsOut*sent[h] < h.link {
			sending = append(sending, Outlier{"sending on the link " + h.Interface + on, sent[h], h.link})
		}
	}
	for _, p := range c.paths() {
		what := fmt.Sprintf("the path from %s to %s", p.from.Name, p.to.Name)
		between = append(between, Outlier{what, p.rate, min(p.to.link, sent[p.from])})
	}
	all := slices.Concat(againstMedian(reading), againstMedian(writing), againstMedian(receiving), sending, between)
	all = filter(all, func(o Outlier) bool { return o.Rate > 0 && standsOut*o.Rate < o.Usual })
	slices.SortStableFunc(all, func(a, b Outlier) int { return cmp.Compare(a.Rate/a.Usual, b.Rate/b.Usual) })
	return all
}

// againstMedian compares rates with their median, and of the middle two the higher.
func againstMedian(rates []Outlier) []Outlier {
	median := -usual(rates, func(o Outlier) float64 { return -o.Rate })
	for i := range rates {
		rates[i].Usual = median
	}
	return rates
}
