package acceptance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// hostsOf returns the names of some workers' hosts, each once.
func hostsOf(t *resultfile.Trial, workers ...int) (names []string) {
	for _, i := range workers {
		if i >= 0 && i < len(t.Workers) && !slices.Contains(names, t.Workers[i].Host.Label()) {
			names = append(names, t.Workers[i].Host.Label())
		}
	}
	return names
}

// findInTrials names what went wrong during the trials, even if the engine made up for it.
func (j *judge) findInTrials() {
	for i := range j.file.Trials {
		t := &j.file.Trials[i]
		isInvalid := t.Valid != nil && !*t.Valid
		if len(t.Faults) == 0 && !isInvalid {
			continue
		}
		c := hardware.Probed(t.Workers)
		nodeOf := func(worker *int) *hardware.Node {
			if worker == nil || *worker < 0 || *worker >= len(c.NodeOf) {
				return nil
			}
			return c.NodeOf[*worker]
		}
		when := fmt.Sprint("in trial ", i+1)
		for _, fault := range t.Faults {
			if n := nodeOf(fault.Worker); n != nil {
				j.addFault(fault, n, nodeOf(fault.DamagedAt), when)
			}
		}
		for _, damage := range t.Damage {
			if n := nodeOf(&damage.Worker); n != nil {
				j.addDamage(n, damage.Dir, when)
			}
		}
		if isInvalid && len(t.Damage) == 0 {
			j.add(resultfile.Finding{
				Kind: resultfile.Corruption, Reason: fmt.Sprintf("%s %s; no host can be named", when, t.Failure()),
			})
		}
	}
}

func (j *judge) addFault(fault resultfile.Fault, n, damagedAt *hardware.Node, when string) {
	var f resultfile.Finding
	switch {
	case damagedAt != nil:
		f = resultfile.Finding{Kind: resultfile.Corruption, Hosts: slices.Compact([]string{damagedAt.Name, n.Name})}
		f.Reason = fmt.Sprintf("%s: %s a block of a run failed its checksum, and was made again",
			strings.Join(f.Hosts, ", or the way from it to "), when)
	case fault.Kind == resultfile.FaultStall:
		f = onDisk(resultfile.SlowDisk, n, resultfile.DirNamedIn(n.Dirs, fault.Detail))
		f.Reason += when + " " + fault.Detail
	case fault.Kind == resultfile.FaultDisk:
		given := resultfile.DirNamedIn(n.Dirs, fault.Detail)
		f = onDisk(resultfile.MissingDisk, n, given)
		f.Parts = n.Dir(given).Drives
		f.Reason += fmt.Sprintf("%s it failed: %s", when, fault.Detail)
	case fault.Kind == resultfile.FaultWorker && !j.has(n, anyDevice, resultfile.Unreachable):
		f = resultfile.Finding{Kind: resultfile.Unreachable, Hosts: []string{n.Name}}
		f.Reason = fmt.Sprintf("%s: %s its worker was lost (%s)", n.Name, when, fault.Detail)
	default:
		return
	}
	j.add(f)
}

func (j *judge) addDamage(n *hardware.Node, given, when string) {
	f := onDisk(resultfile.Corruption, n, given)
	if given != "" {
		f.Reason += when + " the input read back from this disk was not what had been written"
	} else {
		f.Reason += when + " its part of the output had wrong bytes, though the input had none; " +
			"check its disks and memory"
	}
	j.add(f)
}
