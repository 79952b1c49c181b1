package analysis

import (
	"fmt"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// stored adds up a host's traffic with an object store.
func (h *host) stored() (total meter.StoreCounters) {
	for _, counted := range h.counted {
		total.Add(counted.Store, 1)
	}
	return total
}

// storeOnLink returns a host's bytes to or from the store if they pass the shuffle's link. They do not if its interface
// has counted far fewer, as when the store is on another network.
func (c *cluster) storeOnLink(h *host, bytes int64) float64 {
	stored := h.stored()
	beside := sum(h.counted, func(counted resultfile.Counters) float64 {
		return float64(counted.LinkIn+counted.LinkOut) - c.crossing(h)*float64(counted.WireIn+counted.WireOut)
	})
	if beside < float64(stored.Read+stored.Written)/2 {
		return 0
	}
	return float64(bytes)
}

// storePart goes by the store's probed rates or, without those, by how long dsort waited for it. A rate that is the
// link's says nothing of the store.
func (c *cluster) storePart(h *host) part {
	seconds := func(bytes int64, rate float64) float64 {
		if c.hasLink() && c.storeOnLink(h, bytes) > 0 && h.link > 0 && standsOut*rate >= h.link {
			return 0
		}
		return over(float64(bytes), rate)
	}
	p := c.newPart(h.workers, func(pass int) float64 {
		counted := h.counted[pass].Store
		if h.limits.StoreGet <= 0 {
			return counted.WaitSeconds / float64(len(h.workers))
		}
		return max(seconds(counted.Read, h.limits.StoreGet), seconds(counted.Written, h.limits.StorePut))
	})
	p.work = float64(h.stored().Read + h.stored().Written)
	return p
}

func (j judge) explainStore(culprits []part) Finding {
	where, share := "", j.share(j.need(stores))
	if len(culprits) > 0 {
		where = " as seen from " + j.names(workersOf(culprits))
	}
	retried := ""
	if j.Store.Retries > 0 {
		retried = fmt.Sprintf(", with %d requests tried again", j.Store.Retries)
	}
	if ClusterLimits(j.Workers).StoreGet <= 0 {
		reason := fmt.Sprintf("the object store or the way to it%s, which kept dsort waiting for %s of the time%s",
			where, share, retried)
		f := finding(resultfile.CauseStore, reason, 0, "").at(culprits)
		f.probeHint = "dsort probe --store measures it"
		return f
	}
	reason := fmt.Sprintf("the object store%s, which was at its probed rate for %s of the time%s", where, share,
		retried)
	return finding(resultfile.CauseStore, reason, j.gain(stores, 0),
		"a faster store, or a faster way to it, would help").at(culprits)
}
