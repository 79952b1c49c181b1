package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testdisk"
)

// benchTimeout only keeps a broken test from hanging.
const benchTimeout = 3 * time.Minute

// benchRun is a dsort bench, in a directory of its own.
type benchRun struct {
	*testing.T
	cmd        *exec.Cmd
	dir, json  string
	stdout     bytes.Buffer
	lines      *bufio.Scanner
	stderrSeen strings.Builder
}

func startBench(t *testing.T, dir string, args ...string) *benchRun {
	ctx, cancel := context.WithTimeout(t.Context(), benchTimeout)
	t.Cleanup(cancel)
	b := &benchRun{T: t, dir: dir, json: filepath.Join(t.TempDir(), "result.json")}
	b.cmd = exec.CommandContext(ctx, "dsort", append([]string{"bench", "--no-probe", "--json", b.json}, args...)...)
	b.cmd.Dir, b.cmd.Stdout, b.cmd.Env = dir, &b.stdout, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	stderr, err := b.cmd.StderrPipe()
	b.check(err)
	b.lines = bufio.NewScanner(io.TeeReader(stderr, &b.stderrSeen))
	b.check(b.cmd.Start())
	return b
}

func (b *benchRun) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// await reads stderr up to a line that starts with prefix, and reports whether there was one.
func (b *benchRun) await(prefix string) bool {
	for b.lines.Scan() {
		if strings.HasPrefix(b.lines.Text(), prefix) {
			return true
		}
	}
	return false
}

// finish waits for the exit code, and returns the trials.
func (b *benchRun) finish(code int) []resultfile.Trial {
	b.Helper()
	b.await("\n")
	if err := b.cmd.Wait(); b.cmd.ProcessState.ExitCode() != code {
		b.Fatalf("got %v, want exit code %d\n%s", err, code, &b.stderrSeen)
	}
	if code < 0 {
		return nil
	}
	file, err := resultfile.Read(b.json, nil)
	b.check(err)
	return file.Trials
}

func (b *benchRun) eventually(what string, holds func() bool) {
	b.Helper()
	for deadline := time.Now().Add(benchTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("it never came true that %s\n%s", what, &b.stderrSeen)
		}
	}
}

func isAlive(p *process.Process) bool {
	status, err := p.Status()
	return err == nil && !slices.Contains(status, process.Zombie)
}

func childrenOf(pid int32) []*process.Process {
	children, _ := (&process.Process{Pid: pid}).Children() // some may end meanwhile
	return slices.DeleteFunc(children, func(p *process.Process) bool { return !isAlive(p) })
}

// family waits until a sort runs, and returns both agents and the workers that they have just then.
func (b *benchRun) family() (agents, workers []*process.Process) {
	if !b.await("sort:") {
		b.Fatalf("no sort started\n%s", &b.stderrSeen)
	}
	b.eventually("two workers run", func() bool {
		agents, workers = childrenOf(int32(b.cmd.Process.Pid)), nil
		for _, agent := range agents {
			workers = append(workers, childrenOf(agent.Pid)...)
		}
		return len(agents) == 2 && len(workers) == 2
	})
	return agents, workers
}

func (b *benchRun) left() []os.DirEntry {
	entries, err := os.ReadDir(b.dir)
	b.check(err)
	return entries
}

func (b *benchRun) awaitEnd(processes ...[]*process.Process) {
	b.Helper()
	b.eventually("all have ended", func() bool { return !slices.ContainsFunc(slices.Concat(processes...), isAlive) })
}

func (b *benchRun) expectNothingLeft(processes ...[]*process.Process) {
	b.Helper()
	b.awaitEnd(processes...)
	if left := b.left(); len(left) > 0 {
		b.Errorf("left %v", left)
	}
}

func (b *benchRun) expectLastError(trials []resultfile.Trial, want string) {
	b.Helper()
	got := trials[len(trials)-1].Failure()
	if !strings.Contains(got, want) || !strings.Contains(b.stderrSeen.String(), want) {
		b.Errorf("the result's error is %q, want %q there and in\n%s", got, want, &b.stderrSeen)
	}
}

// endless keeps a benchmark busy until the test ends it.
var endless = []string{"--size", "20MB", "--trials", "500"}

func TestInterruptedBenchLeavesNothing(t *testing.T) {
	// Under nohup the launcher would inherit an ignored SIGHUP. A handler here undoes that.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP} {
		b := startBench(t, t.TempDir(), append(endless, "--keep", "--tmp", ".")...)
		agents, workers := b.family()
		b.check(b.cmd.Process.Signal(signal))
		b.expectLastError(b.finish(1), "stopped")
		if slices.ContainsFunc(slices.Concat(agents, workers), isAlive) {
			t.Errorf("after %v the launcher ended before its processes", signal)
		}
		b.expectNothingLeft()
	}
}

func TestInterruptedBenchDoesNotWaitForAStoppedAgent(t *testing.T) {
	b := startBench(t, t.TempDir(), endless...)
	agents, workers := b.family()
	b.check(agents[0].Suspend())
	b.check(b.cmd.Process.Signal(syscall.SIGINT))
	// An agent that still answered would be given two minutes.
	defer time.AfterFunc(time.Minute, func() { _ = b.cmd.Process.Kill() }).Stop()
	b.expectLastError(b.finish(1), "stopped")
	b.expectNothingLeft(agents, workers)
}

func TestKilledLauncherLeavesNothing(t *testing.T) {
	input := filepath.Join(t.TempDir(), "input")
	if out, err := exec.Command("dsort", "gen", "20MB", input).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, args := range [][]string{endless, {"--input", input, "--trials", "500"}} {
		b := startBench(t, t.TempDir(), args...)
		agents, workers := b.family()
		b.check(b.cmd.Process.Kill())
		b.finish(-1)
		b.expectNothingLeft(agents, workers)
	}
}

func TestKilledSweepKeepsItsFinishedTrials(t *testing.T) {
	b := startBench(t, t.TempDir(), "--size", "1MB", "--trials", "500")
	b.await("trial 3 ")
	agents := childrenOf(int32(b.cmd.Process.Pid))
	b.check(b.cmd.Process.Kill())
	b.finish(-1)
	file, err := resultfile.Read(b.json, nil)
	b.check(err)
	if len(file.Trials) < 2 || !*file.Trials[1].Valid || !file.Unfinished {
		t.Errorf("the file has %d trials, and unfinished is %v", len(file.Trials), file.Unfinished)
	}
	b.expectNothingLeft(agents)
}

func TestLostAgentIsStartedAgainThreeTimes(t *testing.T) {
	b := startBench(t, t.TempDir(), endless...)
	var all []*process.Process
	var spared int32
	victim := func() *process.Process {
		agents, workers := b.family()
		all = slices.Concat(all, agents, workers)
		spared = cmp.Or(spared, agents[0].Pid)
		return slices.DeleteFunc(agents, func(a *process.Process) bool { return a.Pid == spared })[0]
	}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL} {
		b.check(victim().SendSignal(signal))
		b.await("lost the agent")
		b.await("validate:")
	}
	b.check(victim().Kill())
	trials := b.finish(1)
	b.expectLastError(trials, "after it had been started again 3 times")
	for _, trial := range trials[:len(trials)-1] {
		if trial.Failure() != "" {
			t.Errorf("an earlier trial failed: %s", trial.Failure())
		}
	}
	if generated := strings.Count(b.stderrSeen.String(), "generate:"); generated != 1 {
		t.Errorf("the input was made %d times", generated)
	}
	b.expectNothingLeft(all)
}

func TestKilledWorkerIsStartedAgain(t *testing.T) {
	b := startBench(t, t.TempDir(), endless...)
	// A kill may come too late for its trial, or too early.
	for !strings.Contains(b.stderrSeen.String(), "rejoined") {
		_, workers := b.family()
		_ = workers[0].Kill()
		b.await("trial")
	}
	b.await("trial")
	b.check(b.cmd.Process.Signal(syscall.SIGINT))
	recovered := slices.ContainsFunc(b.finish(1), func(trial resultfile.Trial) bool {
		return trial.Failure() == "" && *trial.Valid && trial.Workers[0].Restarts+trial.Workers[1].Restarts > 0
	})
	if !recovered || !strings.Contains(b.stderrSeen.String(), "starting it again") {
		t.Errorf("no trial recovered\n%s", &b.stderrSeen)
	}
	b.expectNothingLeft()
}

func TestWorkerThatKeepsDyingFailsItsConfiguration(t *testing.T) {
	b := startBench(t, t.TempDir(), endless...)
	agents, _ := b.family()
	b.eventually("the agents end", func() bool {
		for _, worker := range childrenOf(agents[0].Pid) {
			_ = worker.Kill() // it may have ended
		}
		return !isAlive(agents[0])
	})
	b.expectLastError(b.finish(1), "died 4 times")
	b.expectNothingLeft(agents)
}

func TestLaterBenchRemovesDeadScratchButNotKeptData(t *testing.T) {
	dir := t.TempDir()
	kept := startBench(t, dir, "--size", "2MB", "--data", "skew", "--workers", "3", "--keep")
	want := kept.finish(0)[0].Checksum

	killed := startBench(t, dir, endless...)
	agents, workers := killed.family()
	// They are stopped first, so that none sees another's death and cleans up.
	all := slices.Concat(agents, []*process.Process{{Pid: int32(killed.cmd.Process.Pid)}})
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, p := range all {
			killed.check(syscall.Kill(int(p.Pid), signal))
		}
	}
	killed.finish(-1)
	killed.awaitEnd(agents, workers)
	if left := killed.left(); len(left) != 3 {
		t.Fatalf("want two scratch directories and the kept one, got %v", left)
	}

	_, flags, _ := strings.Cut(kept.stdout.String(), "again: dsort bench ")
	reuse := startBench(t, dir, strings.Fields(flags)...)
	if got := reuse.finish(0)[0]; got.Checksum != want || got.Settings.Workers != 3 || got.Settings.Data != "input" {
		t.Errorf("with %q: checksum %s, want %s, and %+v", flags, got.Checksum, want, got.Settings)
	}
	left := reuse.left()
	if len(left) != 1 {
		t.Fatalf("left %v", left)
	}
	output := filepath.Join(dir, left[0].Name(), "output")
	if out, err := exec.Command("dsort", "validate", "--checksum", want, output).CombinedOutput(); err != nil {
		t.Errorf("the kept output: %v: %s", err, out)
	}
}

func TestBenchOn32Workers(t *testing.T) {
	b := startBench(t, t.TempDir(), "--size", "10MB", "--workers", "32", "--transport", "tcp", "--worker-timeout", "1m")
	trial := b.finish(0)[0]
	if len(trial.Workers) != 32 || !*trial.Valid || trial.Checksum != "c3068574c6ff" {
		t.Errorf("%d workers, checksum %s", len(trial.Workers), trial.Checksum)
	}
	b.expectNothingLeft()
}

func TestBenchByTheRules(t *testing.T) {
	b := startBench(t, t.TempDir(), "--size", "2MB", "--rules", "--price-per-hour", "2.5")
	want, code := "per TB at 2.5 an hour", 0
	if !testdisk.CanBeCold() {
		want, code = "not met: the input was not cold", 1
	}
	trial := b.finish(code)[0]
	s := trial.Settings
	if !s.Rules || !s.Sync || s.Compress != "none" || !strings.Contains(b.stdout.String(), want) {
		t.Errorf("%+v, want %q in\n%s", s, want, &b.stdout)
	}
	if made := trial.Phase(resultfile.Generate); made.Bytes != trial.Bytes || made.Start+made.Seconds > 0 {
		t.Errorf("generation must end before the clock starts: %+v", made)
	}
}
