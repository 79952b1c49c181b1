package blind

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Score is how a judgement compares with what was planted.
type Score struct {
	// Missed are the faults that no finding names with their kind and place.
	Missed []Fault
	// Wrong are the findings that name a healthy part.
	Wrong  []resultfile.Finding
	Passed bool
}

// Score compares a judgement with the rig's faults.
func (r Rig) Score(a *resultfile.Acceptance) Score {
	s := Score{Passed: a.Passed}
	for _, fault := range r.Faults {
		if !slices.ContainsFunc(a.Findings, func(f resultfile.Finding) bool {
			return f.Kind == fault.Kind && r.isAt(f, fault)
		}) {
			s.Missed = append(s.Missed, fault)
		}
	}
	for _, f := range a.Findings {
		if !slices.ContainsFunc(r.Faults, func(fault Fault) bool { return r.isAt(f, fault) }) {
			s.Wrong = append(s.Wrong, f)
		}
	}
	return s
}

// isAt reports whether a finding has a fault's hosts and device.
func (r Rig) isAt(f resultfile.Finding, fault Fault) bool {
	hosts := slices.Sorted(slices.Values(f.Hosts))
	switch {
	case fault.Kind == resultfile.UnderMinimum:
		return f.Kind == fault.Kind // every host is under it
	case fault.Kind == resultfile.SlowUplink:
		return f.Kind == fault.Kind && slices.ContainsFunc(r.sidesOf(fault), func(side []string) bool {
			return slices.Equal(side, hosts)
		})
	case fault.hasDisk() != strings.Contains(f.Device, "/"),
		fault.hasDisk() && !strings.HasSuffix(f.Device, fmt.Sprint("/d", fault.Disk)):
		return false
	}
	return slices.Equal(hosts, slices.Sorted(slices.Values(fault.names())))
}

// sidesOf returns the names on each side of an uplink, less those of the hosts that no flow can reach.
func (r Rig) sidesOf(uplink Fault) [][]string {
	var inside, outside Fault
	for h := range r.Hosts {
		isCutOff := slices.ContainsFunc(r.Faults, func(f Fault) bool {
			return (f.Kind == resultfile.Unreachable || f.Variant == tcp || f.Variant == blackHole) && f.Hosts[0] == h
		})
		if isInside := slices.Contains(uplink.Hosts, h); !isCutOff && isInside {
			inside.Hosts = append(inside.Hosts, h)
		} else if !isCutOff {
			outside.Hosts = append(outside.Hosts, h)
		}
	}
	return [][]string{slices.Sorted(slices.Values(inside.names())), slices.Sorted(slices.Values(outside.names()))}
}
