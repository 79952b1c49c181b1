//go:build guest && linux

package guest

import (
	"crypto/md5"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// records is enough for three partitions.
	records     = 32_000
	recordBytes = 100
	keyBytes    = 10
	// These flags keep a slow guest's disks and workers from being taken for dead ones.
	patient            = " --stall-timeout 5m "
	patientWithWorkers = " --worker-timeout 5m "
)

var (
	// guest serves all tests, one at a time. It has their input at /input.
	guest *machine
	// sortedDigest is the MD5 of that input in order.
	sortedDigest string
)

func TestMain(m *testing.M) {
	if err := runInGuest(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInGuest(m *testing.M) error {
	dir, err := os.MkdirTemp("", "dsort-guest-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // nothing depends on it
	dsort := filepath.Join(dir, "dsort")
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s", "-o", dsort, "../../cmd/dsort")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if _, err := output(build); err != nil {
		return err
	}
	input, err := output(exec.Command(dsort, "gen", fmt.Sprint(records), "-"))
	if err != nil {
		return err
	}
	sortedDigest = digestInOrder(input)
	if err := os.WriteFile(filepath.Join(dir, "input"), []byte(input), 0o600); err != nil {
		return err
	}
	if guest, err = boot(dir, image{"tools/dsort": dsort, "input": filepath.Join(dir, "input")}); err != nil {
		return err
	}
	defer guest.stop()
	m.Run()
	return nil
}

// digestInOrder sorts records without dsort, and returns their MD5.
func digestInOrder(input string) string {
	var all []string
	for record := range slices.Chunk([]byte(input), recordBytes) {
		all = append(all, string(record))
	}
	slices.SortStableFunc(all, func(a, b string) int { return strings.Compare(a[:keyBytes], b[:keyBytes]) })
	return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(all, ""))))
}

// checkSorted fails unless an output, which is a file or a directory of partitions, is the input in order.
func checkSorted(t *testing.T, output string) {
	t.Helper()
	got := guest.run(t, fmt.Sprintf("if [ -d %s ]; then cat %[1]s/part*; else cat %[1]s; fi | md5sum", output))
	if !strings.HasPrefix(got, sortedDigest) {
		t.Fatalf("%s has the digest %s, want %s\n%s", output, got, sortedDigest, guest.run(t, "ls -laR "+output))
	}
}

// measure runs a script that ends in a command of dsort, and returns what that printed and its last trial.
func measure(t *testing.T, script string) (report string, _ resultfile.Trial) {
	t.Helper()
	report = guest.run(t, "rm -f /tmp/result.json\n"+script+patient+"--json /tmp/result.json")
	result, err := migrate.Read("-", strings.NewReader(guest.run(t, "cat /tmp/result.json")))
	if err != nil {
		t.Fatal(err)
	}
	return report, result.Trials[len(result.Trials)-1]
}
