package analysis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// ClusterLimits sums the workers' limits. A limit that is unknown for one is unknown for all.
func ClusterLimits(workers []resultfile.Worker) resultfile.Limits {
	sum := func(rate func(*resultfile.Limits) float64) (total float64) {
		for _, w := range workers {
			if w.Limits == nil || rate(w.Limits) <= 0 {
				return 0
			}
			total += rate(w.Limits)
		}
		return total
	}
	ofAny := func(flag func(resultfile.Limits) bool) bool {
		return slices.ContainsFunc(workers, func(w resultfile.Worker) bool { return flag(w.Probed()) })
	}
	return resultfile.Limits{
		DiskRates: resultfile.DiskRates{
			DiskRead:  sum(func(l *resultfile.Limits) float64 { return l.DiskRead }),
			DiskWrite: sum(func(l *resultfile.Limits) float64 { return l.DiskWrite }),
			DiskMixed: sum(func(l *resultfile.Limits) float64 { return l.DiskMixed }),
		},
		CacheCopy: sum(func(l *resultfile.Limits) float64 { return l.CacheCopy }),
		Memory:    sum(func(l *resultfile.Limits) float64 { return l.Memory }),
		QUIC:      sum(func(l *resultfile.Limits) float64 { return l.QUIC }),
		TCP:       sum(func(l *resultfile.Limits) float64 { return l.TCP }),
		TLS:       sum(func(l *resultfile.Limits) float64 { return l.TLS }),
		StoreGet:  sum(func(l *resultfile.Limits) float64 { return l.StoreGet }),
		StorePut:  sum(func(l *resultfile.Limits) float64 { return l.StorePut }),

		NoDevice:   ofAny(func(l resultfile.Limits) bool { return l.NoDevice }),
		NoLink:     ofAny(func(l resultfile.Limits) bool { return l.NoLink }),
		LocalStore: ofAny(func(l resultfile.Limits) bool { return l.LocalStore }),
	}
}

// Floor is the least time that some work can take under one limit. Zero is unknown.
type Floor struct {
	Limit   string
	Seconds float64
}

func floorOf(limit string, bytes int64, rate float64) Floor {
	if bytes <= 0 || rate <= 0 {
		return Floor{}
	}
	return Floor{limit, float64(bytes) / rate}
}

// Share says how close work that took so many seconds came to the limit. Work that beat it has raised it.
func (f Floor) Share(seconds float64) string {
	percent := doc.Percent(min(f.Seconds/seconds, 1))
	if f.Seconds == 0 || seconds <= 0 || percent == "" {
		return ""
	}
	return percent + " " + f.Limit
}

// DeviceBytes returns how much of a stage's file traffic had to pass the disk before the clock
// stopped, rather than only the page cache.
func DeviceBytes(t *resultfile.Trial, s Stage) (read, written int64) {
	var fromFiles, fromDevice int64
	for _, p := range t.Phases {
		if p.Name.Timed() {
			fromFiles += p.ReadBytes
		}
	}
	for _, w := range t.Workers {
		fromDevice += w.DiskReadBytes
	}
	// The kernel counts a write when it dirties a page, so only reads show whether the cache held.
	work := s.Work()
	switch {
	case t.Settings.Cold || fromDevice > fromFiles/2:
		return work.ReadBytes, work.WriteBytes
	case t.Settings.Sync && slices.ContainsFunc(s.Phases, makesOutput):
		return 0, work.WriteBytes
	}
	return 0, 0
}

// StorageFloor returns the tightest of the limits of disk, page cache and memory that apply to s.
func StorageFloor(t *resultfile.Trial, s Stage) Floor {
	if !s.Has(resultfile.Sort, resultfile.Map, resultfile.Merge, resultfile.Reduce) {
		return Floor{}
	}
	limits, work := ClusterLimits(t.Workers), s.Work()
	read, written := DeviceBytes(t, s)
	switch {
	case s.Has(resultfile.Sort, resultfile.Map) && t.Store.Read > work.ReadBytes/2:
		return floorOf("store get", work.ReadBytes, limits.StoreGet)
	case s.Has(resultfile.Merge, resultfile.Reduce) && t.Store.Written > 0:
		return floorOf("store put", t.Store.Written, limits.StorePut)
	case !limits.NoDevice && (read > 0 || written > 0):
		floors := []Floor{floorOf("disk read", read, limits.DiskRead), floorOf("disk write", written, limits.DiskWrite)}
		if min(read, written) > max(read, written)/10 {
			floors = append(floors, floorOf("disk r+w", read+written, limits.DiskMixed))
		}
		return slices.MaxFunc(floors, func(a, b Floor) int { return cmp.Compare(a.Seconds, b.Seconds) })
	case work.WriteBytes > 0:
		return floorOf("cache copy", work.WriteBytes, limits.CacheCopy)
	case work.ReadBytes > 0:
		return floorOf("memory copy", work.Bytes, limits.Memory)
	}
	return Floor{}
}

// LinkFloor returns the limit of the shuffle. That is the links' probed rate, whichever transport reached it.
func LinkFloor(t *resultfile.Trial) Floor {
	limits, name := ClusterLimits(t.Workers), "link"
	if OnLoopback(t.Workers) {
		name = "loopback"
	}
	return floorOf(name, t.Shuffle.WireBytes, limits.Link())
}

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

// LinkRate returns what the links can carry in all, whatever the transport, or zero if unknown.
func LinkRate(workers []resultfile.Worker) float64 {
	if limits := ClusterLimits(workers); limits.TCP > 0 {
		return limits.Link()
	}
	speeds := map[place]int64{}
	for _, w := range workers {
		if w.Host.LinkSpeed <= 0 || w.Host.Loopback {
			return 0
		}
		speeds[placeOf(w.Host)] = w.Host.LinkSpeed
	}
	var total float64
	for _, speed := range speeds {
		total += float64(speed) / 8
	}
	return total
}

// OnLoopback reports whether the shuffle never left a host.
func OnLoopback(workers []resultfile.Worker) bool {
	return len(workers) > 0 && !slices.ContainsFunc(workers, func(w resultfile.Worker) bool { return !w.Host.Loopback })
}
