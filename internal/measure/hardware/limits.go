package hardware

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	viaPaths // between hosts; a single host has no such rate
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
	{"tcp_send", viaPaths, func(l *resultfile.Limits) *float64 { return &l.TCPSend }},
	{"tcp_even", viaPaths, func(l *resultfile.Limits) *float64 { return &l.TCPEven }},
	{"store_get", viaStore, func(l *resultfile.Limits) *float64 { return &l.StoreGet }},
	{"store_put", viaStore, func(l *resultfile.Limits) *float64 { return &l.StorePut }},
}

// Of returns the measure's rate in bytes per second, or zero if it is unknown.
func (m Measure) Of(l resultfile.Limits) float64 { return *m.field(&l) }

// IsOfStore reports whether only a probe with an object store has the measure.
func (m Measure) IsOfStore() bool { return m.medium == viaStore }

// IsOfPaths reports whether only a probe of several hosts has the measure.
func (m Measure) IsOfPaths() bool { return m.medium == viaPaths }

// Title turns disk_read into "Disk read", and tcp_send into "TCP send". The given space goes between the words.
func (m Measure) Title(space string) string {
	first, rest, _ := strings.Cut(m.Name, "_")
	if m.medium == viaLink || m.medium == viaPaths {
		first = strings.ToUpper(first)
	}
	return doc.Join(space, strings.ToUpper(first[:1])+first[1:], strings.ReplaceAll(rest, "mixed", "r+w"))
}

// WhyUnmeasured says why a host has no such rate that can be held to a minimum. It is empty if the host has one.
func (m Measure) WhyUnmeasured(l resultfile.Limits) string {
	switch {
	case m.medium == viaDevice && l.NoDevice:
		return "the bytes were not seen to pass a device"
	case (m.medium == viaLink || m.medium == viaPaths) && l.NoLink:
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

// Probed returns a cluster with only what the probe found, so that no limit is raised.
func Probed(workers []resultfile.Worker) *Cluster {
	probed := make([]resultfile.Worker, len(workers))
	for i, w := range workers {
		probed[i] = resultfile.Worker{Name: w.Name, Host: w.Host, Limits: w.Limits, Dirs: w.Dirs}
		for _, d := range w.Probed().Disks {
			inMemory := slices.ContainsFunc(w.Dirs, func(dir resultfile.Dir) bool {
				return dir.ID == d.ID && dir.InMemory()
			})
			probed[i].Disks = append(probed[i].Disks, resultfile.Disk{Path: d.Path, ID: d.ID, InMemory: inMemory})
		}
	}
	return New(&resultfile.Trial{Workers: probed})
}

// LimitsByHost returns the limits of each host as they were probed.
func LimitsByHost(workers []resultfile.Worker) (all []HostLimits) {
	c := Probed(workers)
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
	tcp := cmp.Or(l.TCPEven, l.TCP) // a slow host or an uplink holds that rate back as it does QUIC's
	if l.QUIC <= 0 || l.QUIC >= tcp/2 {
		return ""
	}
	share := fmt.Sprintf("QUIC reaches %s of TCP's rate", doc.Percent(l.QUIC/tcp))
	if l.TLS > 0 {
		share += ", and TLS " + doc.Percent(l.TLS/tcp)
	}
	return share + "; " + LeaveQUIC
}
