package main

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

func TestTheExampleForGNUSortIsValid(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has GNU sort as its sort")
	}
	out, err := exec.CommandContext(t.Context(), "dsort", "bench", "--size=1MB", "--data=ascii", "--no-probe",
		"--dir", t.TempDir(), "--sorter", "../../examples/sorters/gnu-sort.sh").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "valid: 10,000 records in order") {
		t.Errorf("%v: %s", err, out)
	}
}
