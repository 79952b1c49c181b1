package analysis

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// explainMemory finds a sort that lost much time to passes which more of its hosts' memory would have spared.
func (j judge) explainMemory(top kind) (Finding, bool) {
	first, last := j.passIndex(resultfile.Sort), j.passIndex(resultfile.Merge)
	setup, spare := j.Setup(), j.spareMemory()
	if first < 0 || last < 0 || !isPlannable(setup) || len(j.culprits(top)) > 0 {
		return Finding{}, false
	}
	written := func(phase resultfile.PhaseName) float64 {
		return over(float64(j.Phase(phase).WriteBytes), float64(j.Bytes))
	}
	for _, c := range []struct {
		gain   float64
		reason string
		enough func(sizing.Outline) bool
	}{
		{j.spillCost(top, first, last) * min(written(resultfile.Sort), 1), "the runs went to disk", runsFit},
		{
			(1 - 1/max(written(resultfile.Merge), 1)) * j.passes[last].seconds / j.Seconds,
			"the runs were merged twice", mergesOnce,
		},
	} {
		if c.gain < worthwhile {
			continue
		}
		if least := leastMemory(setup, disksEach(j.Trial), c.enough); setup.Memory < least && least <= spare {
			// The least would leave small chunks, and no room for fetching ahead.
			advised := strings.ReplaceAll(humanize.Bytes(uint64(min(least*3/2, spare))), " ", "")
			reason := fmt.Sprintf("too little memory: %s, which cost about %s of the time", c.reason,
				doc.Percent(c.gain))
			return finding(resultfile.CauseMemory, reason, c.gain, "use --memory "+advised), true
		}
	}
	return Finding{}, false
}

// spareMemory returns what each worker could be given of its host's.
func (j judge) spareMemory() int64 {
	each := Sample(j.hosts, func(h *host) float64 {
		return float64(cmp.Or(h.UsableMemory, h.Memory)) / float64(len(h.workers))
	})
	return int64(0.8 * each.Quantile(0))
}

// spillCost returns the share of the job's time that it would save if its disks had only the input to read and the
// output to write.
func (j judge) spillCost(top kind, first, last int) float64 {
	if top != disks {
		return 0
	}
	sorting := j.Phase(resultfile.Sort)
	reading := most(j.parts[disks], func(p part) float64 {
		if read, _ := ownBytes(p.disk.counted[first]); p.disk.isProbed() {
			return read / p.disk.rates.DiskRead
		}
		return p.need[first] * min(over(sorting.ReadWait, sorting.WriteWait), 1)
	})
	writing := most(j.parts[disks], func(p part) float64 {
		if _, written := ownBytes(p.disk.counted[last]); p.disk.isProbed() {
			return written / p.disk.rates.DiskWrite
		}
		return p.need[last]
	})
	return j.gain(disks, reading+writing)
}
