package forecast

import (
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
)

// network is a worker's link, in bytes per second, and the uplinks that the probe has found.
type network struct {
	link  float64
	racks []hardware.Rack
}

// rateFor returns the rate at which each of so many workers can shuffle. More workers are taken to come in more racks
// like the measured ones, so that more of each rack's bytes leave it.
func (n network) rateFor(workers int) float64 {
	rate := n.link
	for _, r := range n.racks {
		if crossing := hardware.CrossingShare(len(r.Workers), workers); crossing > 0 {
			rate = min(rate, r.Rate/crossing*hardware.CrossingShare(1, workers))
		}
	}
	return rate
}

// usuallyApart is the value of measured.apart that jobs on slow links show. Their links idle until the first runs are
// made, and their disks write the last partitions after the links are done.
const usuallyApart = 0.25

// contested returns the seconds in which two activities that run side by side may wait for each other. If they are
// equally long, that is all of their time. The shorter one of them is, the more time it has to catch up.
func contested(a, b float64) float64 {
	ratio := calc.Ratio(min(a, b), max(a, b))
	return min(a, b) * ratio * ratio
}

// separateLink takes the waits for the link out of the second pass, and finds out how well the link overlapped
// the passes.
func (m *measured) separateLink() {
	first, second := m.seconds[sorting], m.seconds[merging]
	link := min(calc.Ratio(m.loads[merging].wire, m.rates.Link), m.beside(first, second))
	m.apart = usuallyApart
	// Without the link, the second pass would have been as near its limit as the first was.
	slack := max(calc.Ratio(first, m.rates.demand(m.loads[sorting]).busiest()), 1)
	alone := slack * m.rates.demand(m.loads[merging]).busiest()
	alone = min(max(alone, second-link), second)
	if link >= m.beside(first, alone)/2 && alone > 0 {
		m.rates.Link = m.loads[merging].wire / link
	} else { // the link had too little to do for its waits to show
		alone = max(second-usuallyApart*contested(m.beside(first, second), link), 0)
	}
	m.seconds[merging] = alone
	work := m.beside(first, alone)
	// A link that was the limit, and lost more time than waits usually explain, is slower for a shuffle than probed.
	if slower := m.beside(first, second) - usuallyApart*contested(work, link); work < link && link < slower {
		link = slower
		m.rates.Link = m.loads[merging].wire / link
	}
	if contested(work, link) > 0 {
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
