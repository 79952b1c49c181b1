package verdict

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// explainSorter is for a sorter other than dsort. Only the hosts' counts are known of it, and they include all
// programs. So the finding names the busiest resource if that was near its limit, and says nothing about the reasons.
func (j judge) explainSorter() finding {
	name := j.Settings.Sorter
	if j.Seconds < 5*tinyJob {
		return newFinding(resultfile.CauseSorter, "unknown, as "+name+" ran too briefly for the kernel's counts", 0, "")
	}
	type candidate struct {
		resource hardware.Resource
		cause    resultfile.Cause
		words    string
	}
	top := slices.MaxFunc([]candidate{
		{hardware.Cores, resultfile.CauseCPU, "the cores"}, {hardware.Disks, resultfile.CauseDisk, "the disks"},
		{hardware.Links, resultfile.CauseLink, "the links"},
		{hardware.Stores, resultfile.CauseStore, "the object store"},
	}, func(a, b candidate) int { return cmp.Compare(j.need(a.resource), j.need(b.resource)) })
	own := calc.Sum(j.Workers, func(w resultfile.Worker) float64 { return w.CPUSeconds })
	// Without a cluster, a worker's CPU time is that of the command's processes, and its counters are the host's.
	all := calc.Sum(j.Workers, func(w resultfile.Worker) float64 { return w.Total().CPUSeconds })
	if need := j.need(top.resource); need >= nearLimit*j.Seconds {
		if top.resource == hardware.Cores && own < all/2 {
			return newFinding(resultfile.CauseOthers, fmt.Sprintf("the cores were full, but the processes of %s had "+
				"only %s of them; the rest went to other programs, or to servers that work for it",
				name, doc.Percent(own/all)), 0, "")
		}
		culprits := j.culprits(top.resource)
		reason := fmt.Sprintf("%s%s, at the limit for %s of the time that %s ran",
			top.words, j.On(workersOf(culprits)), j.share(need), name)
		return newFinding(top.cause, reason, 0, "").at(culprits)
	}
	reason := fmt.Sprintf("the time was lost in %s, as nothing was near its limit (%s) and it used %.1f cores",
		name, j.loads(), own/j.Seconds)
	return newFinding(resultfile.CauseSorter, reason, 0, "")
}
