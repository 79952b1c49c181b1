package hardware

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Measure is a probed rate, by its name in the result file.
type Measure struct {
	Name string
	// medium is what the probe's bytes must pass for the rate to be what its name says.
	medium medium
	field  func(*resultfile.Limits) *float64
}

type medium int

const (
	viaMemory medium = iota
	viaDevice
	viaLink
	viaStore
)

// Measures are all the rates that a probe can have.
var Measures = []Measure{
	{"disk_read", viaDevice, func(l *resultfile.Limits) *float64 { return &l.DiskRead }},
	{"disk_write", viaDevice, func(l *resultfile.Limits) *float64 { return &l.DiskWrite }},
	{"disk_mixed", viaDevice, func(l *resultfile.Limits) *float64 { return &l.DiskMixed }},
	{"cache_copy", viaMemory, func(l *resultfile.Limits) *float64 { return &l.CacheCopy }},
	{"memory_copy", viaMemory, func(l *resultfile.Limits) *float64 { return &l.Memory }},
	{"quic", viaLink, func(l *resultfile.Limits) *float64 { return &l.QUIC }},
	{"tcp", viaLink, func(l *resultfile.Limits) *float64 { return &l.TCP }},
	{"tls", viaLink, func(l *resultfile.Limits) *float64 { return &l.TLS }},
	{"store_get", viaStore, func(l *resultfile.Limits) *float64 { return &l.StoreGet }},
	{"store_put", viaStore, func(l *resultfile.Limits) *float64 { return &l.StorePut }},
}

// Of returns the measure's rate in bytes per second, or zero if it is unknown.
func (m Measure) Of(l resultfile.Limits) float64 { return *m.field(&l) }

// IsOfStore reports whether only a probe with an object store has the measure.
func (m Measure) IsOfStore() bool { return m.medium == viaStore }

// Title turns disk_read into "Disk read", and tcp into "TCP". The given space goes between the words.
func (m Measure) Title(space string) string {
	if !strings.Contains(m.Name, "_") {
		return strings.ToUpper(m.Name)
	}
	return strings.ToUpper(m.Name[:1]) + strings.NewReplacer("_", space, "mixed", "r+w").Replace(m.Name[1:])
}

// WhyUnmeasured says why a host has no such rate that can be held to a minimum. It is empty if the host has one.
func (m Measure) WhyUnmeasured(l resultfile.Limits) string {
	switch {
	case m.medium == viaDevice && l.NoDevice:
		return "the bytes were not seen to pass a device"
	case m.medium == viaLink && l.NoLink:
		return "the bytes did not cross a link between two hosts"
	case m.medium == viaStore && l.LocalStore:
		return "the store's bytes did not cross a link"
	case m.Of(l) <= 0:
		return "the probe has no such rate"
	}
	return ""
}

// TotalLimits adds up the workers' limits. A limit that is unknown for one worker is unknown for all.
func TotalLimits(workers []resultfile.Worker) (total resultfile.Limits) {
	for _, m := range Measures {
		for i := range workers {
			limits := workers[i].Limits
			if limits == nil || *m.field(limits) <= 0 {
				*m.field(&total) = 0
				break
			}
			*m.field(&total) += *m.field(limits)
		}
	}
	for _, w := range workers {
		total.NoDevice = total.NoDevice || w.Probed().NoDevice
		total.NoLink = total.NoLink || w.Probed().NoLink
		total.LinkCPUBound = total.LinkCPUBound || w.Probed().LinkCPUBound
		total.LocalStore = total.LocalStore || w.Probed().LocalStore
	}
	return total
}

// HostLimits is the sum of the limits of a host's workers.
type HostLimits struct {
	Name string
	resultfile.Limits
}

// probedCluster returns a cluster with only what the probe found, so that no limit is raised.
func probedCluster(workers []resultfile.Worker) *Cluster {
	probed := make([]resultfile.Worker, len(workers))
	for i, w := range workers {
		probed[i] = resultfile.Worker{Name: w.Name, Host: w.Host, Limits: w.Limits}
		for _, d := range w.Probed().Disks {
			probed[i].Disks = append(probed[i].Disks, resultfile.Disk{Path: d.Path, ID: d.ID})
		}
	}
	return New(&resultfile.Trial{Workers: probed})
}

// LimitsByHost returns the limits of each host as they were probed.
func LimitsByHost(workers []resultfile.Worker) (all []HostLimits) {
	c := probedCluster(workers)
	for _, n := range c.Nodes {
		n.Limits.NoLink = n.Limits.NoLink || !c.HasLink()
		all = append(all, HostLimits{c.label(n), n.Limits})
	}
	return all
}

// OnLoopback reports whether the shuffle never left a host.
func OnLoopback(workers []resultfile.Worker) bool {
	return len(workers) > 0 && !slices.ContainsFunc(workers, func(w resultfile.Worker) bool { return !w.Host.Loopback })
}

// LeaveQUIC is the advice wherever QUIC is the limit.
const LeaveQUIC = "use --transport tls, or on a trusted network --transport tcp"

// SlowQUIC returns advice if QUIC reaches under half of TCP's rate.
func SlowQUIC(l resultfile.Limits) string {
	if l.QUIC <= 0 || l.QUIC >= l.TCP/2 {
		return ""
	}
	share := fmt.Sprintf("QUIC reaches %s of TCP's rate", doc.Percent(l.QUIC/l.TCP))
	if l.TLS > 0 {
		share += ", and TLS " + doc.Percent(l.TLS/l.TCP)
	}
	return share + "; " + LeaveQUIC
}

// Outlier is a probed rate that is far below the rate that it is compared with.
type Outlier struct {
	What        string // in words
	Rate, Usual float64
}

// Outliers returns the disks, links and paths that a probe found to be slow. Those furthest from the usual come first.
func Outliers(workers []resultfile.Worker) []Outlier {
	c := probedCluster(workers)
	var reading, writing, receiving, sending, between []Outlier
	sent := c.sendingRates()
	for _, n := range c.Nodes {
		on := c.On(n.Workers)
		for _, d := range n.Drives {
			reading = append(reading, Outlier{What: "reading " + DiskName(d.Path) + on, Rate: d.Rates.DiskRead})
			writing = append(writing, Outlier{What: "writing " + DiskName(d.Path) + on, Rate: d.Rates.DiskWrite})
		}
		if c.HasLink() {
			receiving = append(receiving, Outlier{What: "the link " + n.Interface + on, Rate: n.link})
			// Sending is compared with the same link's receiving, so a link that is slow both ways is listed once.
			sending = append(sending, Outlier{"sending on the link " + n.Interface + on, sent[n], n.link})
		}
	}
	for _, p := range c.paths() {
		what := fmt.Sprintf("the path from %s to %s", p.from.Name, p.to.Name)
		between = append(between, Outlier{what, p.rate, min(p.to.link, sent[p.from])})
	}
	all := slices.Concat(againstMedian(reading), againstMedian(writing), againstMedian(receiving), sending, between)
	all = calc.Filter(all, func(o Outlier) bool { return o.Rate > 0 && StandsOut*o.Rate < o.Usual })
	slices.SortStableFunc(all, func(a, b Outlier) int { return cmp.Compare(a.Rate/a.Usual, b.Rate/b.Usual) })
	return all
}

// againstMedian compares rates with their median. Of two middle rates it takes the higher, so that one of two can be
// slow.
func againstMedian(rates []Outlier) []Outlier {
	sorted := calc.Sample(rates, func(o Outlier) float64 { return o.Rate }).Xs
	for i := range rates {
		rates[i].Usual = sorted[len(sorted)/2]
	}
	return rates
}
