package hardware

import (
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Standing is a probed disk among its peers.
type Standing struct {
	Node  *Node
	Drive *Drive
	// Index is the disk's place among those of its node.
	Index       int
	Read, Write Rank
	// Together has the rates that are usual among the peers while all of a host's disks work.
	Together resultfile.DiskRates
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
// other host has that directory, they are the other such disks of the same model. A directory in memory has no
// standing: the cores set its rates, so those scatter with whatever else the cores do.
func (c *Cluster) Standings(skip func(*Node, *Drive) bool) (all []Standing) {
	hosts := map[string]int{}
	for _, n := range c.Nodes {
		for i, d := range n.Drives {
			if d.IsProbed() && !d.InMemory && (skip == nil || !skip(n, d)) {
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
		usual := func(rate func(*Standing) float64) float64 { return calc.UsualRate(calc.Sample(peers, rate).Xs) }
		read := usual(func(s *Standing) float64 { return s.Read.Rate })
		write := usual(func(s *Standing) float64 { return s.Write.Rate })
		together := resultfile.DiskRates{
			DiskRead:  usual(func(s *Standing) float64 { return s.Drive.Rates.DiskRead }),
			DiskWrite: usual(func(s *Standing) float64 { return s.Drive.Rates.DiskWrite }),
			DiskMixed: usual(func(s *Standing) float64 { return s.Drive.Rates.DiskMixed }),
		}
		for _, s := range peers {
			s.Read.Usual = read
			s.Write.Usual = write
			s.Together = together
		}
	}
	return all
}
