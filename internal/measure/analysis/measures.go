package analysis

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Measure is a probed rate, by its name in the result file.
type Measure struct {
	Name string
	Of   func(resultfile.Limits) float64
	// medium is what its bytes must pass for the rate to be what its name says.
	medium medium
}

type medium int

const (
	viaMemory medium = iota
	viaDevice
	viaLink
	viaStore
)

// WhyUnmeasured says why a host has no such rate that can be held to a minimum. It is empty if the host has one.
func (m Measure) WhyUnmeasured(h HostLimits) string {
	switch {
	case m.medium == viaDevice && h.NoDevice:
		return "the bytes were not seen to pass a device"
	case m.medium == viaLink && h.NoLink:
		return "the bytes did not cross a link between two hosts"
	case m.medium == viaStore && h.LocalStore:
		return "the store's bytes did not cross a link"
	case m.Of(h.Limits) <= 0:
		return "the probe has no such rate"
	}
	return ""
}

// Measures are those of every probe.
var Measures = []Measure{
	{"disk_read", func(l resultfile.Limits) float64 { return l.DiskRead }, viaDevice},
	{"disk_write", func(l resultfile.Limits) float64 { return l.DiskWrite }, viaDevice},
	{"disk_mixed", func(l resultfile.Limits) float64 { return l.DiskMixed }, viaDevice},
	{"cache_copy", func(l resultfile.Limits) float64 { return l.CacheCopy }, viaMemory},
	{"memory_copy", func(l resultfile.Limits) float64 { return l.Memory }, viaMemory},
	{"quic", func(l resultfile.Limits) float64 { return l.QUIC }, viaLink},
	{"tcp", func(l resultfile.Limits) float64 { return l.TCP }, viaLink},
	{"tls", func(l resultfile.Limits) float64 { return l.TLS }, viaLink},
}

// StoreMeasures are those of a probe with an object store.
var StoreMeasures = []Measure{
	{"store_get", func(l resultfile.Limits) float64 { return l.StoreGet }, viaStore},
	{"store_put", func(l resultfile.Limits) float64 { return l.StorePut }, viaStore},
}

// AllMeasures are both.
var AllMeasures = slices.Concat(Measures, StoreMeasures)

// HostLimits is the sum of the limits of a host's workers.
type HostLimits struct {
	Name string
	resultfile.Limits
}

// LimitsByHost returns the limits of each host as they were probed.
func LimitsByHost(workers []resultfile.Worker) (all []HostLimits) {
	workers = slices.Clone(workers)
	for i := range workers {
		workers[i].Passes = nil // so that nothing is raised
	}
	c := newCluster(&resultfile.Trial{Workers: workers})
	for _, h := range c.hosts {
		h.limits.NoLink = h.limits.NoLink || !c.hasLink()
		all = append(all, HostLimits{cmp.Or(h.Name, workers[h.workers[0]].Name), h.limits})
	}
	return all
}
