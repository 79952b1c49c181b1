package acceptance

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// findSlowCPUs names hosts with a quota that the others lack, a low clock, or slow memory.
func (j *judge) findSlowCPUs() {
	nodes := j.probed.Nodes
	add := func(n *hardware.Node, measured, expected float64, format string, args ...any) {
		j.add(resultfile.Finding{
			Kind: resultfile.SlowCPU, Hosts: []string{n.Name}, Measured: measured, Expected: expected,
			Reason: n.Name + ": " + fmt.Sprintf(format, args...),
		})
	}
	cores := usualRate(nodes, func(n *hardware.Node) float64 { return cmp.Or(n.Quota(), float64(n.Processors)) })
	for _, n := range nodes {
		if quota := n.Quota(); quota > 0 && quota < slowShare*cores {
			add(n, quota, cores, "a quota gives it the time of %s cores, where %s is usual",
				humanize.FtoaWithDigits(quota, 2), humanize.FtoaWithDigits(cores, 2))
		}
	}
	// The probe takes each of these rates only once, so the better of the two probes counts.
	both := slices.Concat(hardware.Probed(j.file.FirstProbe()).Nodes, j.closingProbe().Nodes)
	compute := bestByKernel(both, func(l resultfile.Limits) float64 { return l.Compute })
	copying := bestByKernel(both, func(l resultfile.Limits) float64 { return l.Memory })
	usualCompute := calc.UsualRate(slices.Collect(maps.Values(compute)))
	usualCopying := calc.UsualRate(slices.Collect(maps.Values(copying)))
	for _, n := range nodes {
		if rate := compute[n.KernelID()]; rate > 0 && rate < slowShare*usualCompute {
			add(n, rate, usualCompute, "its cores compute at %s of the usual speed; check their clock and cooling",
				doc.Percent(rate/usualCompute))
		}
		// Where hosts share a kernel, they also share the memory's rate.
		if rate := copying[n.KernelID()]; rate > 0 && rate < collapsedShare*usualCopying && len(copying) == len(nodes) {
			add(n, rate, usualCopying, "it copies in memory at %s, where %s is usual; check its memory modules",
				rateText(rate), rateText(usualCopying))
		}
	}
}

// bestByKernel returns the best of a rate under each kernel. The hosts under one kernel have the same processors and
// memory, and differ only in their luck.
func bestByKernel(nodes []*hardware.Node, rateOf func(resultfile.Limits) float64) map[string]float64 {
	best := map[string]float64{}
	for _, n := range nodes {
		best[n.KernelID()] = max(best[n.KernelID()], rateOf(n.Limits))
	}
	return best
}

// trait is something in which hosts should be alike. Its value is empty for a host that has no say.
type trait struct {
	name, device string
	value        func(*hardware.Node) string
}

// amount returns a trait's value for a number. Amounts within a tolerance of the usual one count as that.
func amount(nodes []*hardware.Node, tolerance float64, of func(*hardware.Node) int64) func(*hardware.Node) string {
	usual := usualRate(nodes, func(n *hardware.Node) float64 { return float64(of(n)) })
	return func(n *hardware.Node) string {
		switch own := float64(of(n)); {
		case own <= 0:
			return ""
		case math.Abs(own-usual) > tolerance*usual:
			return doc.Bytes(own)
		}
		return doc.Bytes(usual)
	}
}

// scarcity returns a trait's value for a directory's free space. A disk that is nearly full shrinks the whole test.
func scarcity(nodes []*hardware.Node, dirOf func(*hardware.Node) resultfile.Dir) func(*hardware.Node) string {
	const scarceShare = 0.25
	freeShare := func(n *hardware.Node) float64 { return calc.Ratio(float64(dirOf(n).Free), float64(dirOf(n).Size)) }
	usual := usualRate(nodes, freeShare)
	return func(n *hardware.Node) string {
		switch {
		case dirOf(n).Size <= 0:
			return ""
		case freeShare(n) < scarceShare*usual:
			return doc.Percent(freeShare(n))
		}
		return doc.Percent(usual)
	}
}

func (j *judge) traits() []trait {
	// One memory module of 32 is 3%. Drives of one class differ by a few percent between makers.
	const ofMemory, ofDisks = 0.01, 0.04
	nodes := j.probed.Nodes
	all := []trait{
		{"system", "", func(n *hardware.Node) string { return doc.Join("/", n.OS, n.Arch) }},
		{"kernel", "", func(n *hardware.Node) string { return n.Kernel }},
		{"processor", "", func(n *hardware.Node) string { return n.CPU }},
		{"number of cores", "", func(n *hardware.Node) string { return positive(n.Processors) }},
		{"memory", "", amount(nodes, ofMemory, func(n *hardware.Node) int64 {
			return cmp.Or(n.UsableMemory, n.Memory)
		})},
		{"link speed", "", func(n *hardware.Node) string {
			if n.LinkSpeed <= 0 || j.has(n, anyDevice, resultfile.SlowLink) {
				return ""
			}
			return doc.Bits(n.LinkSpeed)
		}},
		{"number of disks", "", func(n *hardware.Node) string {
			if j.has(n, anyDevice, resultfile.MissingDisk) {
				return ""
			}
			return positive(len(n.Drives))
		}},
	}
	for _, given := range givenDirs(nodes) {
		dirOf := func(n *hardware.Node) resultfile.Dir {
			if j.has(n, given, resultfile.MissingDisk) {
				return resultfile.Dir{}
			}
			return n.Dir(given)
		}
		all = append(all,
			trait{"file system", given, func(n *hardware.Node) string { return dirOf(n).FileSystem }},
			trait{"size", given, amount(nodes, ofDisks, func(n *hardware.Node) int64 { return dirOf(n).Size })},
			trait{"free space", given, scarcity(nodes, dirOf)},
			trait{"model", given, func(n *hardware.Node) string {
				var models []string
				for _, drive := range dirOf(n).Drives {
					models = append(models, drive.Model)
				}
				slices.Sort(models)
				return strings.TrimSpace(doc.Join(" + ", models...))
			}})
	}
	return all
}

// findUnlike names the hosts that differ from most others. Hosts that differ in the same way share a finding.
func (j *judge) findUnlike() {
	for _, t := range j.traits() {
		usual := mostUsual(j.probed.Nodes, t.value)
		others := map[string][]*hardware.Node{}
		for _, n := range j.probed.Nodes {
			if value := t.value(n); value != "" && value != usual {
				others[value] = append(others[value], n)
			}
		}
		for _, value := range slices.Sorted(maps.Keys(others)) {
			nodes := others[value]
			f := resultfile.Finding{Kind: resultfile.UnlikeHost, Hosts: hardware.NamesOf(nodes...), Device: t.device}
			for _, n := range nodes {
				f.Parts = append(f.Parts, n.Dir(t.device).Drives...)
			}
			f.Reason = fmt.Sprintf("%s: the %s is %s, where %s is usual",
				doc.Join(" ", hardware.FoldNames(nodes...), t.device), t.name, value, usual)
			j.add(f)
		}
	}
}
