package hardware

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Cluster is a trial, arranged by its hardware.
type Cluster struct {
	*resultfile.Trial
	Passes []Pass
	Nodes  []*Node
	NodeOf []*Node // by worker
	// Limits is the sum of the workers' probed limits.
	Limits resultfile.Limits
	Raised []resultfile.Raise

	evidence  resultfile.DeviceEvidence
	byAddress map[string]*Node
	counted   [][]resultfile.Counters // by worker, and then by pass
}

// Pass is a stretch of the job in which all workers were in one phase.
type Pass struct {
	Phase   resultfile.PhaseName
	Seconds float64
}

// Node is the workers of one host, which share its link. It has the sums of their counts and limits. Its Name is the
// one by which reports know the host.
type Node struct {
	resultfile.Host
	Workers []int
	// Limits is all zero unless every worker of the node was probed.
	Limits  resultfile.Limits
	Dirs    []resultfile.Dir
	Drives  []*Drive
	Counted []resultfile.Counters // by pass, without the disks

	// link is the rate at which the node was probed to receive, with the fastest transport, or zero.
	link float64
	// These say that the probe fell short of the link's limit, or the store's. The rate is then only the best seen.
	linkUnderrated, storeUnderrated bool
	disksUnderrated                 refutedRates
}

// Drive is one disk of a node, with the counts of all the workers that used it.
type Drive struct {
	resultfile.Disk
	Rates   resultfile.DiskRates
	counted []meter.DiskCounters // by pass
	// Underrated says that the job has shown the probe to be wrong. The Rates are then only the best that were seen.
	Underrated bool

	readAlone, writeAlone float64
}

// place is the same for all workers of a node.
type place struct{ name, address string }

func placeOf(h resultfile.Host) place { return place{h.Name, h.Address} }

// New arranges a trial by its hardware. Wherever the job beat a probed rate, the job's rate takes its place.
func New(t *resultfile.Trial) *Cluster {
	c := &Cluster{Trial: t, Limits: TotalLimits(t.Workers), evidence: t.DeviceEvidence(), byAddress: map[string]*Node{}}
	c.findPasses()
	byPlace := map[place]*Node{}
	namesakes := map[string]int{}
	for i, w := range t.Workers {
		n := byPlace[placeOf(w.Host)]
		if n == nil {
			n = &Node{Host: w.Host, Counted: make([]resultfile.Counters, len(c.Passes))}
			n.Name = w.Host.Label()
			byPlace[placeOf(w.Host)] = n
			namesakes[n.Name]++
			c.Nodes = append(c.Nodes, n)
		}
		counted := make([]resultfile.Counters, len(c.Passes))
		for _, p := range w.Passes {
			if index := c.PassIndex(p.Phase); index >= 0 {
				counted[index] = p.Counters
			}
		}
		c.NodeOf = append(c.NodeOf, n)
		c.counted = append(c.counted, counted)
		n.add(i, w, counted)
	}
	for _, n := range c.Nodes {
		if namesakes[n.Name] > 1 {
			n.Name += " " + n.Address
		}
		n.addLimits(t.Workers)
		c.estimateTraffic(n)
		c.raise(n)
		c.byAddress[n.Address] = n
	}
	return c
}

func (c *Cluster) findPasses() {
	for _, phase := range append(slices.Clone(phases.Order), resultfile.Validate) {
		var seconds float64
		for _, w := range c.Workers {
			if i := slices.IndexFunc(w.Passes, func(p resultfile.Pass) bool { return p.Phase == phase }); i >= 0 {
				seconds = max(seconds, w.Passes[i].Seconds)
			}
		}
		if seconds > 0 {
			c.Passes = append(c.Passes, Pass{phase, seconds})
		}
	}
}

// PassIndex returns the index of a phase's pass, or -1.
func (c *Cluster) PassIndex(phase resultfile.PhaseName) int {
	return slices.IndexFunc(c.Passes, func(p Pass) bool { return p.Phase == phase })
}

// PassSeconds returns the length of all passes together.
func (c *Cluster) PassSeconds() float64 {
	return calc.Sum(c.Passes, func(p Pass) float64 { return p.Seconds })
}

// maxDisks bounds the work on a damaged file. No worker reports so many disks.
const maxDisks = 1024

// add adds a worker's counts to the node's. The waits of several workers overlap, so the longest wait counts.
func (n *Node) add(index int, w resultfile.Worker, counted []resultfile.Counters) {
	n.Workers = append(n.Workers, index)
	for i, disk := range w.Disks[:min(len(w.Disks), maxDisks)] {
		d := n.drive(disk.ID)
		if d == nil {
			d = &Drive{Disk: disk, counted: make([]meter.DiskCounters, len(counted))}
			n.Drives = append(n.Drives, d)
		}
		for pass, c := range counted {
			if i < len(c.Disks) {
				wait := max(d.counted[pass].WaitSeconds, c.Disks[i].WaitSeconds)
				d.counted[pass].Add(c.Disks[i], 1)
				d.counted[pass].WaitSeconds = wait
			}
		}
	}
	for pass, c := range counted {
		total := &n.Counted[pass]
		fetching := max(total.FetchSeconds, c.FetchSeconds)
		stopped := max(total.StoppedSeconds, c.StoppedSeconds)
		c.Disks = nil
		total.Add(c, 1)
		total.FetchSeconds = fetching
		total.StoppedSeconds = stopped
	}
}

func (n *Node) drive(id string) *Drive {
	if i := slices.IndexFunc(n.Drives, func(d *Drive) bool { return d.ID == id }); i >= 0 {
		return n.Drives[i]
	}
	return nil
}

func (n *Node) addLimits(all []resultfile.Worker) {
	var workers []resultfile.Worker
	for _, index := range n.Workers {
		workers = append(workers, all[index])
	}
	n.Limits = TotalLimits(workers)
	n.link = n.Limits.Link()
	for _, w := range workers {
		n.Limits.Paths = append(n.Limits.Paths, w.Probed().Paths...)
		n.Limits.Obstacles = append(n.Limits.Obstacles, w.Probed().Obstacles...)
		n.Limits.Arrivals = append(n.Limits.Arrivals, w.Probed().Arrivals...)
		n.Limits.Uplink = cmp.Or(n.Limits.Uplink, w.Probed().Uplink)
		n.Limits.LinkErrors = cmp.Or(n.Limits.LinkErrors, w.Probed().LinkErrors)
		n.Limits.Compute = max(n.Limits.Compute, w.Probed().Compute)
		n.Dirs = append(n.Dirs, calc.Filter(w.Dirs, func(dir resultfile.Dir) bool {
			return !slices.ContainsFunc(n.Dirs, func(known resultfile.Dir) bool { return known.Path == dir.Path })
		})...)
		for _, probed := range w.Probed().Disks {
			if d := n.drive(probed.ID); d != nil {
				d.Rates.Add(probed.DiskRates)
				d.readAlone += probed.ReadAlone
				d.writeAlone += probed.WriteAlone
			}
		}
	}
}

// Dir returns the node's directory that the user gave by that name, or an empty one.
func (n *Node) Dir(given string) resultfile.Dir {
	if i := slices.IndexFunc(n.Dirs, func(d resultfile.Dir) bool { return d.Given == given }); i >= 0 && given != "" {
		return n.Dirs[i]
	}
	return resultfile.Dir{}
}

// total adds up one of the node's counts over all passes.
func (n *Node) total(count func(resultfile.Counters) float64) float64 {
	return calc.Sum(n.Counted, count)
}

// label returns the node's name or, if its host has none, the name of its first worker.
func (c *Cluster) label(n *Node) string { return cmp.Or(n.Name, c.Workers[n.Workers[0]].Name) }

// Names lists some workers in words. All the workers of a node are called by the node's name.
func (c *Cluster) Names(workers []int) string {
	const most = 4
	var names []string
	for _, i := range workers {
		name := fmt.Sprintf("worker %d (%s)", i, c.Workers[i].Label())
		n := c.NodeOf[i]
		isWholeNode := !slices.ContainsFunc(n.Workers, func(w int) bool { return !slices.Contains(workers, w) })
		if isWholeNode && n.Name != "" {
			name = n.Name
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return english.WordSeries(doc.Few(names, most, "more"), "and")
}

// On says where some workers are, as in " on node2". It follows the name of a disk or of a link.
func (c *Cluster) On(workers []int) string {
	switch {
	case len(workers) > 0 && len(workers) < len(c.Workers):
		return " on " + c.Names(workers)
	case len(c.Nodes) > 1:
		return " on every host"
	}
	return ""
}
