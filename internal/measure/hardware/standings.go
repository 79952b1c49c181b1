package hardware

import (
	"github.com/dsort/dsort/internal/measure/calc"
)

// Standing is a probed disk among its peers.
type Standing struct {
	Node  *Node
	Drive *Drive
	// Index is the disk's place among those of its node.
	Index       int
	Read, Write Rank
}

// Rank is a disk's best rate, and the rate that is usual among its peers.
type Rank struct{ Rate, Usual float64 }

// Share returns the rate as a share of the usual one.
func (r Rank) Share() float64 { return calc.Ratio(r.Rate, r.Usual) }

// Lags reports whether the disk is slow enough to be measured again.
func (s Standing) Lags() bool {
	const laggingShare = 0.85
	return min(s.Read.Share(), s.Write.Share()) < laggingShare
}

// Standings compares each probed disk with its peers, leaving out those that skip reports, unless skip is nil. A disk's
// peers are the disks of the same directory on all hosts, since a host may have disks of several kinds by design. If no
// other host has that directory, they are the other such disks of the same model.
func (c *Cluster) Standings(skip func(*Node, *Drive) bool) (all []Standing) {
	hosts := map[string]int{}
	for _, n := range c.Nodes {
		for i, d := range n.Drives {
			if d.IsProbed() && (skip == nil || !skip(n, d)) {
				hosts[d.Path]++
				all = append(all, Standing{
					Node: n, Drive: d, Index: i,
					Read:  Rank{Rate: max(d.Rates.DiskRead, d.readAlone)},
					Write: Rank{Rate: max(d.Rates.DiskWrite, d.writeAlone)},
				})
			}
		}
	}
	type kind struct{ path, model string }
	groups := map[kind][]*Standing{}
	for i, s := range all {
		k := kind{path: s.Drive.Path}
		if hosts[k.path] == 1 {
			k = kind{}
			for _, drive := range s.Node.Dir(s.Drive.Path).Drives {
				k.model += drive.Model
			}
		}
		groups[k] = append(groups[k], &all[i])
	}
	for _, peers := range groups {
		read := calc.UsualRate(calc.Sample(peers, func(s *Standing) float64 { return s.Read.Rate }).Xs)
		write := calc.UsualRate(calc.Sample(peers, func(s *Standing) float64 { return s.Write.Rate }).Xs)
		for _, s := range peers {
			s.Read.Usual = read
			s.Write.Usual = write
		}
	}
	return all
}

// Pace is how fast a probed disk worked during a trial.
type Pace struct {
	Node  *Node
	Drive *Drive
	// OfProbe is the share of its probed rate at which the disk worked while dsort waited for it, up to 1. OfPeers is
	// that share against the usual one.
	OfProbe, OfPeers float64
	// Matters says that dsort waited for the disk for much of the trial.
	Matters bool
}

// Paces returns the pace of each probed disk that had work.
func (c *Cluster) Paces() (all []Pace) {
	const muchShare = 0.3
	for _, n := range c.Nodes {
		for _, d := range n.Drives {
			if p := c.DiskPart(n, d); d.IsProbed() && p.Total() > 0 {
				all = append(all, Pace{
					Node: n, Drive: d, OfProbe: 1 / max(p.Slowness(), 1), Matters: p.Waited() >= muchShare*c.PassSeconds(),
				})
			}
		}
	}
	usual := calc.UsualRate(calc.Sample(all, func(p Pace) float64 { return p.OfProbe }).Xs)
	for i := range all {
		all[i].OfPeers = min(calc.Ratio(all[i].OfProbe, usual), 1)
	}
	return all
}
