// Package acceptance judges whether a cluster is fit for use.
//
// [Judge] is a pure function of a result file and some minimums. It compares each disk, link and host with its peers,
// and each with its own start, and names every part that falls short. A fault is named once, at its cause: the paths
// into a slow link are not slow paths, and a host that loses packets has no slow link.
//
// To add a kind of finding, give it a resultfile.FindingKind and a place in kindOrder, write a method like findUnlike,
// and call it from Judge. Give it a label in package sheet.
package acceptance

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/fabric"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// A part is slow if it is under this share of its peers' rate.
	slowShare = 0.75
	// A part has collapsed if it is under this share of its own first rate. The share is lower, since its peers were
	// measured at the same moment and its start was not.
	collapsedShare = 0.6
	// manyAlike findings that differ only in their hosts become one, since they are no fault of a single part.
	manyAlike = 8
)

var kindOrder = []resultfile.FindingKind{
	resultfile.Corruption, resultfile.Unreachable, resultfile.MissingDisk, resultfile.SlowDisk, resultfile.BlockedPort,
	resultfile.WrongMTU, resultfile.PacketLoss, resultfile.SlowLink, resultfile.SlowUplink, resultfile.SlowPath,
	resultfile.SlowCPU, resultfile.Drift, resultfile.UnlikeHost, resultfile.UnderMinimum,
}

// Judge returns the judgement of a file. That is nil if nothing was probed, was to be probed or was demanded.
func Judge(f resultfile.File, minimums []Minimum) *resultfile.Acceptance {
	if f.FirstProbe() == nil && f.Survey == nil && len(minimums) == 0 {
		return nil
	}
	j := &judge{file: f, minimums: minimums, probed: hardware.Probed(f.FirstProbe())}
	j.network = j.probed.Network(nil)
	j.laterLinks = j.closingLinks()
	j.findAbsent()
	j.findFaults()
	j.findDrift()
	j.findInTrials()
	j.findUnlike()
	j.findUnlikeLinks()
	j.findSlowAllToAll()
	j.findSlowTransports()
	j.applyMinimums()
	j.checkEvidence()
	j.checkLinksWereMeasured()
	slices.SortStableFunc(j.Findings, func(a, b resultfile.Finding) int {
		return cmp.Or(cmp.Compare(slices.Index(kindOrder, a.Kind), slices.Index(kindOrder, b.Kind)),
			slices.CompareFunc(a.Hosts, b.Hosts, hostlist.Compare))
	})
	j.Passed = len(j.Findings) == 0 && len(j.Errors) == 0
	return &j.Acceptance
}

// judge collects the findings on one probe, and on what followed it.
type judge struct {
	resultfile.Acceptance
	file     resultfile.File
	minimums []Minimum
	probed   *hardware.Cluster
	// network is what all flows of the first probe show. Inferring it is costly, and several rules need it.
	network hardware.Network
	// laterLinks has the links whose own rates the closing probe shows, by their hosts' names.
	laterLinks map[string]fabric.Link
	// named has each host that a finding names, once with the finding's device and once with anyDevice.
	named map[place]bool
}

type place struct {
	kind         resultfile.FindingKind
	host, device string
}

const anyDevice = "\x00"

// add adds a finding, unless one of its kind has the same hosts and device.
func (j *judge) add(f resultfile.Finding) {
	whole := place{f.Kind, fmt.Sprint(f.Hosts), f.Device}
	if j.named[whole] && f.Kind != resultfile.UnlikeHost && f.Kind != resultfile.UnderMinimum {
		return
	}
	if j.named == nil {
		j.named = map[place]bool{}
	}
	j.named[whole] = true
	for _, host := range f.Hosts {
		j.named[place{f.Kind, host, f.Device}] = true
		j.named[place{f.Kind, host, anyDevice}] = true
	}
	j.Findings = append(j.Findings, f)
}

// addAlike adds findings of one kind and device. If there are many, one stands for them all.
func (j *judge) addAlike(findings []resultfile.Finding) {
	if len(findings) <= manyAlike {
		for _, f := range findings {
			j.add(f)
		}
		return
	}
	worst := slices.MinFunc(findings, func(a, b resultfile.Finding) int {
		return cmp.Compare(calc.Ratio(a.Measured, a.Expected), calc.Ratio(b.Measured, b.Expected))
	})
	worst.Hosts = nil
	worst.Parts = nil
	for _, f := range findings {
		worst.Hosts = append(worst.Hosts, f.Hosts...)
		worst.Parts = append(worst.Parts, f.Parts...)
	}
	worst.Reason = fmt.Sprintf("%d hosts, %s; the worst is %s", len(worst.Hosts), hostlist.Fold(worst.Hosts),
		worst.Reason)
	j.add(worst)
}

// has reports whether a finding of one of the kinds names a node, with a device or with anyDevice.
func (j *judge) has(n *hardware.Node, device string, kinds ...resultfile.FindingKind) bool {
	return slices.ContainsFunc(kinds, func(kind resultfile.FindingKind) bool {
		return j.named[place{kind, n.Name, device}]
	})
}

// hasAny reports whether there is a finding of one of the kinds.
func (j *judge) hasAny(kinds ...resultfile.FindingKind) bool {
	return slices.ContainsFunc(j.Findings, func(f resultfile.Finding) bool { return slices.Contains(kinds, f.Kind) })
}

func (j *judge) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(j.Warnings, text) {
		j.Warnings = append(j.Warnings, text)
	}
}

// findFaults judges one probe by itself.
func (j *judge) findFaults() {
	j.findMissingDisks()
	j.findSlowDisks()
	j.findObstacles()
	j.findSlowFlows()
	j.findSlowCPUs()
}

// findAbsent lists what was left out. Hosts that were left out for the same reason share a finding.
func (j *judge) findAbsent() {
	type cause struct{ dir, reason string }
	var causes []cause
	hosts := map[cause][]string{}
	for _, a := range j.file.Surveyed().Absent {
		c := cause{a.Dir, a.Reason}
		if hosts[c] == nil {
			causes = append(causes, c)
		}
		hosts[c] = append(hosts[c], a.Host)
	}
	for _, c := range causes {
		f := resultfile.Finding{Kind: resultfile.MissingDisk, Hosts: hosts[c], Device: c.dir}
		f.Reason = doc.Join(" ", hostlist.Fold(f.Hosts), c.dir) + ": " + c.reason
		if c.dir == "" {
			f.Kind = resultfile.Unreachable
		}
		j.add(f)
	}
}

// checkEvidence lists what keeps the result from showing that the cluster is sound.
func (j *judge) checkEvidence() {
	survey := j.file.Surveyed()
	fail := func(when bool, text string) {
		if when && !slices.Contains(j.Errors, text) {
			j.Errors = append(j.Errors, text)
		}
	}
	fail(j.file.Unfinished, "the command was stopped before it had finished")
	var sorts []*resultfile.Trial
	for i := range j.file.Trials {
		t := &j.file.Trials[i]
		fail(t.BurnInCutShort, "the burn-in ended before its --duration; give it a larger --size")
		fail(t.Error != nil && t.Valid == nil && len(j.Errors) < doc.MaxListed, t.Failure())
		if t.Settings.IsSort() && t.Failure() == "" {
			sorts = append(sorts, t)
			fail(survey.IsAcceptance && !t.Settings.Cold, "the sort was not seen to pass the disks")
		}
	}
	if survey.IsAcceptance && len(j.Errors)+len(j.Findings) == 0 {
		fail(len(sorts) == 0 || survey.Before == nil || survey.After == nil, "the result lacks a sort or a probe")
	}
	for _, text := range survey.Warnings {
		j.warn("%s", text)
	}
	if share := hardware.Disturbance(sorts...); share >= hardware.Disturbed {
		j.warn("other programs took %s of a host's cores or of a disk during the sort", doc.Percent(share))
	}
}

// mostUsual returns the value that the most nodes have. Of values that are equally frequent it takes the highest.
// Nodes with the empty value have no say.
func mostUsual(nodes []*hardware.Node, value func(*hardware.Node) string) (usual string) {
	counts := map[string]int{}
	for _, n := range nodes {
		if v := value(n); v != "" {
			counts[v]++
		}
	}
	for v, count := range counts {
		if cmp.Or(cmp.Compare(count, counts[usual]), hostlist.Compare(v, usual)) > 0 {
			usual = v
		}
	}
	return usual
}

// usualRate is calc.UsualRate of a value of each node.
func usualRate(nodes []*hardware.Node, value func(*hardware.Node) float64) float64 {
	return calc.UsualRate(calc.Sample(nodes, value).Xs)
}

func rateText(bytesPerSecond float64) string { return cmp.Or(doc.MB(bytesPerSecond), "0") + " MB/s" }

// shortfall is a rate in one direction, beside the rate that was expected.
type shortfall struct {
	direction          resultfile.Direction
	measured, expected float64
}

// withRates completes a finding with one or both directions of a part. what says what the expected rates are.
func withRates(f resultfile.Finding, what string, shortfalls ...shortfall) resultfile.Finding {
	var has, wanted []string
	for _, s := range shortfalls {
		has = append(has, fmt.Sprintf("%ss %s", s.direction, rateText(s.measured)))
		wanted = append(wanted, rateText(s.expected))
	}
	worst := slices.MinFunc(shortfalls, func(a, b shortfall) int {
		return cmp.Compare(calc.Ratio(a.measured, a.expected), calc.Ratio(b.measured, b.expected))
	})
	f.Measured = worst.measured
	f.Expected = worst.expected
	if len(shortfalls) == 1 {
		f.Direction = worst.direction
	}
	f.Reason += fmt.Sprintf("%s, where %s %s", doc.Join(" and ", has...), what,
		doc.Join(" and ", slices.Compact(wanted)...))
	return f
}

// under returns the shortfalls that are under a share of what was expected.
func under(share float64, all ...shortfall) []shortfall {
	return calc.Filter(all, func(s shortfall) bool { return s.measured < share*s.expected })
}
