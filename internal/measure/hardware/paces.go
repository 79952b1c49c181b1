package hardware

import (
	"iter"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Pace is how fast a probed disk worked during a trial, while dsort waited for it.
type Pace struct {
	Node  *Node
	Drive *Drive
	// OfPeers is a share of the usual pace in that trial, and OfStart one of the disk's own first pace. Each is 1 at
	// most.
	OfPeers, OfStart float64
}

// Share returns the lower of the two shares.
func (p Pace) Share() float64 { return min(p.OfPeers, p.OfStart) }

// Paces yields the index of each trial, and the paces of the disks that dsort has waited for.
func Paces(trials []*resultfile.Trial) iter.Seq2[int, []Pace] {
	// A short wait says little, since each call has some delay whatever its size.
	const longShare, longSeconds = 0.3, 30
	type disk struct{ host, path string }
	return func(yield func(int, []Pace) bool) {
		first := map[disk]float64{}
		for i, t := range trials {
			c := New(t)
			var nodes []*Node
			var parts []Part
			for _, n := range c.Nodes {
				for _, d := range n.Drives {
					if p := c.DiskPart(n, d); d.IsProbed() && p.Total() > 0 {
						nodes = append(nodes, n)
						parts = append(parts, p)
					}
				}
			}
			usual := max(calc.Usual(parts, Part.Slowness), 1)
			var known []Pace
			for j, p := range parts {
				slowness, d := max(p.Slowness(), 1), disk{nodes[j].Name, p.Drive.Path}
				if first[d] == 0 {
					first[d] = slowness
				}
				if p.Waited() >= min(longShare*c.PassSeconds(), longSeconds) {
					known = append(known, Pace{nodes[j], p.Drive, min(usual/slowness, 1), min(first[d]/slowness, 1)})
				}
			}
			if !yield(i, known) {
				return
			}
		}
	}
}
