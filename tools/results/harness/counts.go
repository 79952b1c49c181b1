package harness

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Perf is what a counted job needs. Its version check fails unless it may count system calls.
var Perf = &Peer{
	Name:    "perf",
	Version: CountingCommand + " true && perf --version | cut -d' ' -f3",
	Install: RunInstaller + ", and run this as root",
}

// Counts are events in the kernel, of all a job's processes from launch to exit.
type Counts struct{ SystemCalls, ContextSwitches, PageFaults float64 }

const (
	systemCalls     = "raw_syscalls:sys_enter"
	contextSwitches = "context-switches"
	pageFaults      = "page-faults"

	// CountingCommand runs its arguments, and reports their events.
	CountingCommand = "perf stat -x, -e " + systemCalls + "," + contextSwitches + "," + pageFaults
	countsName      = TmpName + "/counts"
)

// countingWrapper has each process append its report to one file.
var countingWrapper = strings.Fields(CountingCommand + " --append -o " + countsName + " --")

func (l *Lab) readCounts(processes int) (Counts, error) {
	reports, err := os.ReadFile(l.Path(countsName))
	if err != nil {
		return Counts{}, err
	}
	return sumCounts(string(reports), processes)
}

// sumCounts adds up perf's reports, and fails unless each of the processes has a figure for every event.
func sumCounts(reports string, processes int) (c Counts, _ error) {
	for event, sum := range map[string]*float64{
		systemCalls: &c.SystemCalls, contextSwitches: &c.ContextSwitches, pageFaults: &c.PageFaults,
	} {
		found := 0
		for line := range strings.Lines(reports) {
			figure, _, isEvent := strings.Cut(line, ",,"+event+",")
			if count, err := strconv.ParseFloat(figure, 64); isEvent && err == nil {
				*sum += count
				found++
			}
		}
		if found != processes {
			return Counts{}, fmt.Errorf("perf counted %s for %d of %d processes", event, found, processes)
		}
	}
	return c, nil
}
