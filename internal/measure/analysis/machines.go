package analysis

import (
	"cmp"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// machine is the workers that share cores and memory.
type machine struct {
	resultfile.Host
	workers, threads int
}

func machines(t *resultfile.Trial) (all []machine) {
	index := map[resultfile.Machine]int{}
	for _, w := range t.Workers {
		i, known := index[w.Host.Machine()]
		if !known {
			i, all = len(all), append(all, machine{Host: w.Host})
			index[w.Host.Machine()] = i
		}
		all[i].Cores = max(all[i].Cores, w.Host.Cores)
		all[i].workers++
		all[i].threads += cmp.Or(w.Threads, t.Settings.Threads)
	}
	return all
}

// usableCores returns how many its workers could keep busy, or zero if the file does not say.
func (m machine) usableCores() float64 {
	return float64(max(min(cmp.Or(m.Cores, m.threads), cmp.Or(m.threads, m.Cores)), 0))
}
