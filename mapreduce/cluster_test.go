package mapreduce_test

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

func TestTasksOfEachPhaseRunOnTwoWorkersAtOnce(t *testing.T) {
	b := newFixture(t)
	b.run("meet", "--workers=2", "--threads=1", "--reducers=4")
	b.checkOutput()
	for _, phase := range []string{"map", "reduce"} {
		if met := b.glob(phase + ".*"); len(met) != 2 {
			t.Errorf("%d processes met in the %s phase, want 2", len(met), phase)
		}
	}
}

func TestWithoutFaultsEachMapTaskRunsOnce(t *testing.T) {
	b := newFixture(t)
	trial := b.run("marks", "--workers=3", "--transport=tcp")
	b.checkOutput()
	for doc := range documents {
		if calls := b.glob(fmt.Sprintf("mapped-doc%d.*", doc)); len(calls) != 1 {
			t.Errorf("Map read doc%d %d times", doc, len(calls))
		}
	}
	if n := attempts(trial, resultfile.Map); n != documents || trial.Retries != 0 {
		t.Errorf("the trial has %d map attempts and %d retries, want %d and 0", n, trial.Retries, documents)
	}
}

// startCluster starts a master and its workers by hand. The channel gets each process as it exits.
func (b *fixture) startCluster(job string, workers int, flags ...string) ([]*exec.Cmd, <-chan *exec.Cmd) {
	master := b.command(job, "in", "-o", "out", "--reducers=6", "--json=result.json",
		"--listen=127.0.0.1:0", fmt.Sprint("--workers=", workers))
	master.Args = append(master.Args, flags...)
	stdout, masterEnd, err := os.Pipe()
	b.check(err)
	b.Cleanup(func() { b.check(stdout.Close()) })
	master.Stdout = masterEnd
	b.check(master.Start())
	b.check(masterEnd.Close())
	address, err := bufio.NewReader(stdout).ReadString('\n')
	b.check(err)
	all := []*exec.Cmd{master}
	for range workers {
		worker := b.command(job, "worker", strings.TrimSpace(address), "--threads=1", "--memory=64MB")
		b.check(worker.Start())
		all = append(all, worker)
	}
	exited := make(chan *exec.Cmd, len(all))
	for _, cmd := range all {
		go func() {
			_ = cmd.Wait() // the receiver looks at its state
			exited <- cmd
		}()
	}
	return all, exited
}

func TestNoProcessExitsBeforeTheOutputIsFinal(t *testing.T) {
	b := newFixture(t)
	all, exited := b.startCluster("held", 3)
	// All but one reduce task are done, so two workers have nothing left to do.
	await(func() bool { return len(b.glob("out/mr-out-*")) == 5 })
	select {
	case cmd := <-exited:
		t.Fatalf("%v exited while a reduce task was running\n%s", cmd.Args, cmd.Stderr)
	case <-time.After(time.Second):
	}
	b.write("released.0", "")
	for range all {
		if cmd := <-exited; !cmd.ProcessState.Success() || len(b.glob("out/mr-out-*")) != 6 {
			t.Errorf("%v ended with %v and the files %q\n%s",
				cmd.Args, cmd.ProcessState, b.glob("out/mr-out-*"), cmd.Stderr)
		}
	}
	b.checkOutput()
}

// killAllButOne leaves one worker of the job "held", and lets the job go on.
func (b *fixture) killAllButOne(workers []*exec.Cmd, exited <-chan *exec.Cmd) {
	// The one that lives on is not in the held task, unless backups have reached all.
	isFree := func(w *exec.Cmd) bool { return len(b.glob(fmt.Sprintf("held.%d.*", w.Process.Pid))) == 0 }
	survivor := max(slices.IndexFunc(workers, isFree), 0)
	for i, worker := range workers {
		if i != survivor {
			b.check(worker.Process.Kill())
			<-exited
		}
	}
	b.write("released.0", "")
}

func TestADeadWorkersMapTasksRunAgainAndItsOutputStays(t *testing.T) {
	b := newFixture(t)
	all, exited := b.startCluster("held", 3)
	before := b.awaitAllButOne()
	b.killAllButOne(all[1:], exited)
	for range 2 {
		if cmd := <-exited; !cmd.ProcessState.Success() {
			t.Fatalf("%v ended with %v\n%s", cmd.Args, cmd.ProcessState, cmd.Stderr)
		}
	}
	b.checkOutput()
	kept := 0
	for name, was := range before {
		if is, err := os.Stat(name); err == nil && os.SameFile(was, is) {
			kept++
		}
	}
	// Each of the two may have died between its last rename and the master's hearing of it.
	if kept < len(before)-2 {
		t.Errorf("only %d of %d committed files were kept", kept, len(before))
	}
	if n := attempts(b.trial(), resultfile.Map); n <= documents {
		t.Errorf("%d map attempts for %d tasks: none ran again", n, documents)
	}
}

func TestASplitThatIsMappedAgainMustBeTheSameBytes(t *testing.T) {
	b := newFixture(t)
	all, exited := b.startCluster("held", 3)
	await(func() bool { return len(b.glob("out/mr-out-*")) == 5 && len(b.glob("held.*")) > 0 })
	for _, name := range b.glob("in/*") {
		info, err := os.Stat(name)
		b.check(err)
		b.check(os.WriteFile(name, bytes.Repeat([]byte("x"), int(info.Size())), 0o666))
		b.check(os.Chtimes(name, info.ModTime(), info.ModTime()))
	}
	b.killAllButOne(all[1:], exited)
	<-exited
	<-exited
	master, want := all[0], regexp.MustCompile(`input in/doc\d changed during the job`)
	if master.ProcessState.Success() || !want.MatchString(fmt.Sprint(master.Stderr)) {
		t.Errorf("the master ended with %v\n%s", master.ProcessState, master.Stderr)
	}
}

func TestCallsThatExitOrStallAtRandomLeaveTheOutputRight(t *testing.T) {
	b := newFixture(t)
	b.run("crash", "--workers=3", "--threads=1", "--reducers=10")
	b.checkOutput()
	if len(b.glob("map-exit.*")) == 0 || len(b.glob("reduce-exit.*")) == 0 {
		t.Error("the workers did not die in both phases")
	}
}

func TestCallsThatNeverReturnGetBackups(t *testing.T) {
	b := newFixture(t)
	trial := b.run("stall", "--workers=2", "--threads=1", "--reducers=4")
	b.checkOutput()
	maps, reduces := attempts(trial, resultfile.Map), attempts(trial, resultfile.Reduce)
	if maps <= documents || reduces <= 4 {
		t.Errorf("%d map and %d reduce attempts include no backups", maps, reduces)
	}
}

func TestAPanicNamesTheTaskAndItsInput(t *testing.T) {
	b := newFixture(t)
	want := regexp.MustCompile(`map task 2 \(in/doc2\): panic at jobs_test.go:\d+: no such luck \(after 4 attempts\)$`)
	for _, flags := range [][]string{nil, {"--workers=2"}} {
		if got := b.fail("panic", flags...); !want.MatchString(got) {
			t.Errorf("with %q the error is %q", flags, got)
		}
	}
}

func TestAJobThatAlwaysExitsFails(t *testing.T) {
	if got := newFixture(t).fail("exit", "--workers=1"); !strings.Contains(got, "exit status 3") {
		t.Errorf("the error is %q", got)
	}
}

func TestMemoryHoldsWhenOneKeysValuesDoNotFit(t *testing.T) {
	b := newFixture(t)
	b.check(os.RemoveAll(b.path("in")))
	b.write("in", strings.Repeat(strings.Repeat("x", 999)+"\n", 1000)+strings.Repeat("x", 1<<20))
	trial := b.run("one-key", "--memory=64MB", "--threads=4")
	b.want = []string{fmt.Sprint("all ", 100*(999*1000+1<<20))}
	b.checkOutput()
	if peak := trial.Workers[0].PeakRSS; peak > 64_000_000 && !isRace() {
		t.Errorf("the process took %d bytes", peak)
	}
}

func isRace() bool {
	build, _ := debug.ReadBuildInfo()
	return slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestASmallJobReservesLittleOfALargeBudget(t *testing.T) {
	if runtime.GOOS != "linux" || isRace() {
		t.Skip("only Linux limits the address space, and the race detector needs terabytes of it")
	}
	b := newFixture(t)
	cmd := b.command("count", "in", "-o", "out", "--memory=8GB", "--threads=2")
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -v 2000000 && exec "$@"`, "sh"}, cmd.Args...)
	cmd.Env = append(cmd.Env, "MALLOC_ARENA_MAX=1", "GOMAXPROCS=2") // glibc reserves 64 MB for each thread otherwise
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v\n%s", err, cmd.Stderr)
	}
	b.checkOutput()
}

func TestAProgramInAnotherModule(t *testing.T) {
	b := newFixture(t)
	root, err := filepath.Abs("..")
	b.check(err)
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(root, name))
		b.check(err)
		return string(text)
	}
	const module = "github.com/dsort/dsort"
	source := read("examples/anagrams/main.go")
	if _, code, _ := strings.Cut(source, "\n)\n\n"); !strings.Contains(read("docs/mapreduce.md"), code) {
		t.Error("docs/mapreduce.md does not show the example as it is")
	}
	b.write("main.go", source)
	b.write("go.sum", read("go.sum"))
	b.write("go.mod", strings.Replace(read("go.mod"), module, "example.com/anagrams", 1)+
		fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", module, root))
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", "anagrams", ".")
	build.Dir, build.Env = b.dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}

	b.write("a.txt", "Listen, night owl:\r\nbe silent.\r\n")
	b.write("b.txt", "a low thing")
	b.want = []string{"eilnst [listen silent]", "ghint [night thing]", "low [low owl]"}
	for _, flags := range [][]string{nil, {"--workers=2", "--force"}} {
		args := append([]string{"a.txt", "b.txt", "-o", "out"}, flags...)
		cmd := exec.CommandContext(t.Context(), b.path("anagrams"), args...)
		cmd.Dir = b.dir
		if said, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(said), "Ran anagrams on") {
			t.Fatalf("with %q: %v\n%s", flags, err, said)
		}
		b.checkOutput()
	}
}
