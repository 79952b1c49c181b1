package forecast

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// startingTrial returns the trial to estimate a target from: the median undisturbed trial of the closest sort that
// has one.
func startingTrial(f resultfile.File, target Target) (*resultfile.Trial, error) {
	sorts := slices.DeleteFunc(f.Series(), func(s resultfile.Series) bool {
		return !s.IsSort() || len(s.Good) == 0 || s.Bytes <= 0 || s.Typical().Seconds <= 0
	})
	if len(sorts) == 0 {
		return nil, errors.New("it has no successful sort to start from; make one with 'dsort bench --json FILE'")
	}
	var undisturbed []resultfile.Series
	for _, s := range sorts {
		s.Good = calc.Filter(s.Good, func(t *resultfile.Trial) bool { return checkUndisturbed(t) == nil })
		if len(s.Good) > 0 {
			undisturbed = append(undisturbed, s)
		}
	}
	if len(undisturbed) == 0 {
		return nil, checkUndisturbed(closest(sorts, target).Typical())
	}
	return closest(undisturbed, target).Typical(), nil
}

// checkUndisturbed refuses a trial whose time includes a cost that the planned job would not have, since the estimate
// would multiply that cost.
func checkUndisturbed(t *resultfile.Trial) error {
	const advice = "measure again when the hosts are idle; with --trials, one undisturbed trial is enough"
	if t.IsDisturbed() {
		return errors.New("the sort had faults, which 'dsort report' lists; fix their cause, and measure again")
	}
	if share := hardware.Disturbance(t); share >= hardware.Disturbed {
		return fmt.Errorf("other programs disturbed the sort, and took %s of a host's cores or of a disk; %s",
			doc.Percent(share), advice)
	}
	if t.Judged().Cause == resultfile.CauseOthers {
		return fmt.Errorf("other programs disturbed the sort, and were its bottleneck; %s", advice)
	}
	return nil
}

// checkMeasured refuses a planned job that uses a resource whose cost is unknown, since the estimate would count that
// resource as free. The error names every such resource, so that one more try is enough.
func checkMeasured(m measured, s resultfile.Setup, r Rates, loads [passes]load) error {
	var missing []string
	read := loads[sorting].read + loads[merging].read
	written := loads[sorting].written + loads[merging].written
	// A file without CPU times is scaled as a whole, which covers a disk that is used only as it was when measured.
	needsDisk := m.hasTimes || m.reachesDisk(s)
	if needsDisk && (read > 0 && r.DiskRead == 0 || written > 0 && r.DiskWrite == 0) {
		missing = append(missing, "no disk was measured, as on tmpfs or in a warm trial without a probe; "+
			"give --disk-rate, such as 2GB/s, or measure with 'dsort bench --cold --dir DIR' on a disk")
	}
	// Up to the measured number, workers can stay on their hosts, and the measured time includes their shuffle.
	if s.Workers > m.workers && r.Link == 0 {
		missing = append(missing, "no link between hosts was measured; "+
			"give --link-rate, such as 25Gbit/s, or measure with 'dsort bench --hosts'")
	}
	if s.Workers > 1 && m.workers == 1 {
		missing = append(missing, "the sort ran on one worker, so the CPU time of a shuffle was not measured; "+
			"measure with 'dsort bench --workers 2' or more")
	}
	if len(missing) > 0 {
		return errors.New(strings.Join(missing, "\n  and "))
	}
	return nil
}
