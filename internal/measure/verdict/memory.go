package verdict

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// explainMemory finds a sort that lost much time to passes which more of its hosts' memory would have spared.
func (j judge) explainMemory(top hardware.Resource) (finding, bool) {
	first, last := j.PassIndex(resultfile.Sort), j.PassIndex(resultfile.Merge)
	setup, isPossible := sizing.SetupOf(j.Setup(), hardware.DisksEach(j.Trial))
	if first < 0 || last < 0 || !isPossible || len(j.culprits(top)) > 0 {
		return finding{}, false
	}
	spare := j.spareMemory()
	written := func(phase resultfile.PhaseName) float64 {
		return calc.Ratio(float64(j.Phase(phase).WriteBytes), float64(j.Bytes))
	}
	for _, c := range []struct {
		gain   float64
		reason string
		enough func(sizing.Outline) bool
	}{
		{
			j.spillCost(top, first, last) * min(written(resultfile.Sort), 1),
			"the runs went to disk", sizing.Outline.RunsFit,
		},
		{
			(1 - 1/max(written(resultfile.Merge), 1)) * j.Passes[last].Seconds / j.Seconds,
			"the runs were merged twice", sizing.Outline.MergesOnce,
		},
	} {
		if c.gain < worthwhile {
			continue
		}
		if least := setup.LeastMemory(c.enough); setup.Memory < least && least <= spare {
			// The least memory would leave small chunks, and no room for fetching ahead.
			advised := strings.ReplaceAll(humanize.Bytes(uint64(min(least*3/2, spare))), " ", "")
			reason := fmt.Sprintf("too little memory: %s, which cost about %s of the time", c.reason,
				doc.Percent(c.gain))
			return newFinding(resultfile.CauseMemory, reason, c.gain, "use --memory "+advised), true
		}
	}
	return finding{}, false
}

// spareMemory returns how much of its host's memory each worker could be given.
func (j judge) spareMemory() int64 {
	each := calc.Sample(j.Nodes, func(h *hardware.Node) float64 {
		return float64(cmp.Or(h.UsableMemory, h.Memory)) / float64(len(h.Workers))
	})
	return int64(0.8 * each.Quantile(0))
}

// spillCost returns the share of the job's time that would be saved if the disks had only the input to read and
// the output to write.
func (j judge) spillCost(top hardware.Resource, first, last int) float64 {
	if top != hardware.Disks {
		return 0
	}
	sorting := j.Phase(resultfile.Sort)
	reading := calc.Max(j.parts[hardware.Disks], func(p hardware.Part) float64 {
		if read, _ := p.Drive.OwnBytes(first); p.Drive.IsProbed() {
			return read / p.Drive.Rates.DiskRead
		}
		return p.Need[first] * min(calc.Ratio(sorting.ReadWait, sorting.WriteWait), 1)
	})
	writing := calc.Max(j.parts[hardware.Disks], func(p hardware.Part) float64 {
		if _, written := p.Drive.OwnBytes(last); p.Drive.IsProbed() {
			return written / p.Drive.Rates.DiskWrite
		}
		return p.Need[last]
	})
	return j.gain(hardware.Disks, reading+writing)
}
