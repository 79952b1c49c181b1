package harness

import (
	"strings"
	"testing"
)

func TestCountsNeedEveryProcessAndEvent(t *testing.T) {
	const report = "# started on Thu Jan  1 00:00:00 2026\n\n" +
		"300,,raw_syscalls:sys_enter,500000,100.00,,\n" +
		"20,,context-switches,500000,100.00,,\n" +
		"1,,page-faults,500000,100.00,,\n"
	if got, err := sumCounts(report+report, 2); err != nil || got != (Counts{600, 40, 2}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, short := range []string{report, report + strings.Replace(report, "300", "<not counted>", 1)} {
		if got, err := sumCounts(short, 2); err == nil {
			t.Errorf("got %v from:\n%s", got, short)
		}
	}
}
