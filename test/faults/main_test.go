// Package faults_test runs real masters and workers, brings faults on them, and checks that a job
// either gives the bytes of a stable sort or stops with its cause.
package faults_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	_ "github.com/dsort/dsort/s3" // this program plays a worker too
)

// dsort is the path of the program under test. It is built as a user builds it, unless hasRaceDetector.
var dsort string

// hasRaceDetector reports whether these tests run with -race. The program under test then has the detector too.
func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestMain(m *testing.M) {
	if spec := os.Getenv(trapEnv); spec != "" {
		os.Exit(runTrappedWorker(spec))
	}
	if spec := os.Getenv(powerEnv); spec != "" {
		os.Exit(runUntilPowerCut(spec))
	}
	// These tests mostly wait, so more run at once than a small machine has cores.
	if err := errors.Join(flag.Set("test.parallel", "4"), buildAndRun(m)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "dsort-faults")
	if err != nil {
		return err
	}
	dsort = filepath.Join(dir, "dsort")
	race := fmt.Sprintf("-race=%t", hasRaceDetector())
	out, err := exec.Command("go", "build", race, "-buildvcs=false", "-o", dsort, "../../cmd/dsort").CombinedOutput()
	if err != nil {
		return errors.Join(fmt.Errorf("%w: %s", err, out), os.RemoveAll(dir))
	}
	m.Run() // its result becomes the exit code
	fmt.Print(soakSummary)
	return os.RemoveAll(dir)
}

// longIf leaves a test to make test-long.
func longIf(t *testing.T, isLong bool) {
	if isLong && testing.Short() {
		t.Skip("left to make test-long")
	}
}
