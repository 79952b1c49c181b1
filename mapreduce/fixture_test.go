package mapreduce_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	documents = 8
	heldKey   = "held"
)

// fixture is a working directory with some documents under in/.
type fixture struct {
	*testing.T
	dir  string
	want []string // the lines of their word count
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	b := &fixture{T: t, dir: t.TempDir()}
	random, counts := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	for doc := range documents {
		words := []string{heldKey}
		for range 500 {
			words = append(words, string([]rune{'a' + random.Int32N(20), 'α' + random.Int32N(20)}))
		}
		for _, word := range words {
			counts[word]++
		}
		b.write(fmt.Sprintf("in/doc%d", doc), strings.Join(words, " \n"))
	}
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		b.want = append(b.want, fmt.Sprintf("%s %d", word, counts[word]))
	}
	return b
}

func (b *fixture) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *fixture) path(name string) string { return filepath.Join(b.dir, name) }

func (b *fixture) write(name, text string) {
	b.check(os.MkdirAll(filepath.Dir(b.path(name)), 0o777))
	b.check(os.WriteFile(b.path(name), []byte(text), 0o666))
}

func (b *fixture) glob(pattern string) []string {
	names, err := filepath.Glob(b.path(pattern))
	b.check(err)
	return names
}

// command returns a command for a job's program, which ends with the test at the latest.
func (b *fixture) command(job string, args ...string) *exec.Cmd {
	program, err := os.Executable()
	b.check(err)
	ctx, cancel := context.WithTimeout(b.Context(), 2*timeout)
	b.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = b.dir, &bytes.Buffer{}
	cmd.Env = append(os.Environ(), jobEnv+"="+job, "DSORT_TOKEN=a-token-for-these-tests-only",
		"TMPDIR="+b.dir, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// run runs a job that must succeed, and returns its trial.
func (b *fixture) run(job string, flags ...string) resultfile.Trial {
	b.Helper()
	cmd := b.command(job, append([]string{"in", "-o", "out", "--json", "result.json", "--no-sync"}, flags...)...)
	if err := cmd.Run(); err != nil {
		b.Fatalf("%v\n%s", err, cmd.Stderr)
	}
	return b.trial()
}

func (b *fixture) trial() resultfile.Trial {
	file, err := resultfile.Read(b.path("result.json"), nil)
	b.check(err)
	return file.Trials[0]
}

// fail runs a job that must fail and leave no output, and returns its last words.
func (b *fixture) fail(job string, flags ...string) string {
	b.Helper()
	cmd := b.command(job, append([]string{"in", "-o", "out"}, flags...)...)
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 1 {
		b.Fatalf("got %v, want exit status 1\n%s", err, cmd.Stderr)
	}
	if left := b.glob("out/*"); len(left) > 0 {
		b.Errorf("the failed job left %q", left)
	}
	lines := strings.Split(strings.TrimSpace(fmt.Sprint(cmd.Stderr)), "\n")
	return lines[len(lines)-1]
}

// output returns the sorted lines under out/, where there must be nothing but the job's files.
func (b *fixture) output() (lines []string) {
	b.Helper()
	for _, name := range b.glob("out/*") {
		if !strings.HasPrefix(filepath.Base(name), "mr-out-") {
			b.Fatalf("%s is left in the output", name)
		}
		text, err := os.ReadFile(name)
		b.check(err)
		for line := range strings.Lines(string(text)) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	slices.Sort(lines)
	return lines
}

func (b *fixture) checkOutput() {
	b.Helper()
	if got := b.output(); !slices.Equal(got, b.want) {
		b.Errorf("the output has %d lines, which are not the %d of a sequential count", len(got), len(b.want))
	}
}

func attempts(trial resultfile.Trial, phase resultfile.PhaseName) (n int) {
	for _, task := range trial.Tasks {
		if task.Phase == phase {
			n++
		}
	}
	return n
}
