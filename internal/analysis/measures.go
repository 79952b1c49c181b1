package analysis

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/resultfile"
)

// Measure is a probed rate, by its name in the result file.
type Measure struct {
	Name string
	Of   func(resultfile.Limits) float64
}

// Measures are those of every probe.
var Measures = []Measure{
	{"disk_read", func(l resultfile.Limits) float64 { return l.DiskRead }},
	{"disk_write", func(l resultfile.Limits) float64 { return l.DiskWrite }},
	{"disk_mixed", func(l resultfile.Limits) float64 { return l.DiskMixed }},
	{"cache_copy", func(l resultfile.Limits) float64 { return l.CacheCopy }},
	{"memory_copy", func(l resultfile.Limits) float64 { return l.Memory }},
	{"quic", func(l resultfile.Limits) float64 { return l.QUIC }},
	{"tcp", func(l resultfile.Limits) float64 { return l.TCP }},
	{"tls", func(l resultfile.Limits) float64 { return l.TLS }},
}

// StoreMeasures are those of a probe with an object store.
var StoreMeasures = []Measure{
	{"store_get", func(l resultfile.Limits) float64 { return l.StoreGet }},
	{"store_put", func(l resultfile.Limits) float64 { return l.StorePut }},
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
	for _, h := range newCluster(&resultfile.Trial{Workers: workers}).hosts {
		all = append(all, HostLimits{cmp.Or(h.Name, workers[h.workers[0]].Name), h.limits})
	}
	return all
}
