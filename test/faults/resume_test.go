package faults_test

import (
	"bytes"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// resumeMaster starts the next master, and checks that workers find it where the last one was.
func (j *testJob) resumeMaster(flags ...string) {
	j.t.Helper()
	address := j.address
	j.startMaster(flags...)
	if j.address != address {
		j.t.Fatalf("the master has moved from %s to %s", address, j.address)
	}
}

// snapshot describes every file under some directories of the job, so that any change shows.
func (j *testJob) snapshot(kinds ...string) map[string]string {
	files := map[string]string{}
	for _, kind := range kinds {
		for _, path := range contents(j.t, filepath.Join(j.dir, kind)) {
			if info, err := os.Stat(path); err == nil && !info.IsDir() {
				files[path] = fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size())
			}
		}
	}
	return files
}

// partitions returns the inodes and times of the committed partitions.
func (j *testJob) partitions() map[string]string {
	files := map[string]string{}
	for _, path := range slices.Concat(glob(j.t, j.dir, "out/partition.*"), glob(j.t, j.dir, "out/*/partition.*")) {
		info, err := os.Stat(path)
		check(j.t, err)
		files[path] = fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.ModTime())
	}
	return files
}

func (j *testJob) requireKept(before map[string]string) {
	j.t.Helper()
	after := j.partitions()
	for path := range before {
		if after[path] != before[path] {
			j.t.Errorf("%s was made again", path)
		}
	}
}

func (j *testJob) killAll(signal syscall.Signal) {
	all := append([]*process{j.master}, j.workers...)
	for _, p := range all {
		p.signal(signal)
	}
	for _, p := range all {
		p.release()
		p.wait()
	}
	clear(j.workers)
}

// startHeldInValidation starts the job, and returns its workers once one of them is held at the input's
// checksum. On shared storage any worker may get that task, so all have traps.
func (j *testJob) startHeldInValidation() []*process {
	j.t.Helper()
	j.startMaster()
	if j.shared {
		for i := range j.workers {
			j.startTrapped(i, trap{At: inSort, After: filepath.Join(j.dir, "out/partition.*")})
		}
	} else {
		j.startTrapped(0, trap{At: inSort, After: filepath.Join(j.dir, "out/0/partition.*")})
		j.startRest()
	}
	j.master.await("validate:", 1)
	j.master.until("a trap to spring", func() bool {
		return slices.ContainsFunc(j.workers, func(w *process) bool { return w.stderr.count(sprung) > 0 })
	})
	return slices.Clone(j.workers)
}

func TestMasterIsKilledInEachPhase(t *testing.T) {
	t.Parallel()
	for p, phase := range append(phases, struct{ name, at string }{"validate", inSort}) {
		for s, setup := range []setup{everySetup[[]int{0, 1, 4}[p%3]], everySetup[2+p%2]} {
			setup.state = true
			t.Run(fmt.Sprintf("%s,%v", phase.name, setup), func(t *testing.T) {
				longIf(t, (p+s)%2 == 1)
				t.Parallel()
				j := newJob(t, setup)
				var held []*process
				if phase.name == "validate" {
					held = j.startHeldInValidation()
				} else {
					held = append(held, j.startHeld(phase.at))
				}
				release := func() {
					for _, w := range held {
						w.release()
					}
				}
				j.master.kill()
				// Their tasks end while there is no master, or after the next has adopted them.
				if p%2 == 0 {
					release()
				}
				j.resumeMaster()
				j.master.until("the workers' IPs", func() bool { return j.master.stdout.count(`\n`) == 2 })
				release()
				trial := j.everyoneSucceeds()
				j.requireNoRework(trial)
				if f := trial.Faults; len(f) != 1 || f[0].Kind != resultfile.FaultMaster || f[0].Outage <= 0 ||
					trial.Retries > 0 ||
					j.master.stderr.count(`Fault: +at [\d.]+ s, the master ended; back after`) != 1 {
					t.Errorf("%d retries, and the faults %+v", trial.Retries, f)
				}
				done := slices.DeleteFunc(trial.Tasks, func(task resultfile.Task) bool {
					return task.Phase != resultfile.Merge
				})
				if !setup.shared && len(done) != len(trial.Partitions) {
					t.Errorf("%d merges for %d partitions", len(done), len(trial.Partitions))
				}
			})
		}
	}
}

func TestMasterAndAWorkerDieTogether(t *testing.T) {
	t.Parallel()
	for i, at := range []string{inSort, inMerge, atCommit, pastCommit} {
		setup := everySetup[i]
		setup.state = true
		t.Run(fmt.Sprintf("%s,%v", at, setup), func(t *testing.T) {
			longIf(t, i%2 == 0)
			t.Parallel()
			j := newJob(t, setup)
			held := j.startHeld(at)
			j.master.kill()
			held.kill()
			j.wipe(0, losses[i]...)
			j.startWorker(0)
			j.resumeMaster()
			j.requireNoRework(j.everyoneSucceeds())
		})
	}
}

func TestNewMasterKnowsHowFewThreadsAWorkerWasGiven(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{data: small, transport: "tls", state: true})
	held := j.startHeld(inSort)
	j.workers[1].kill()
	j.removeMarker(j.path("out", 1))
	j.startWorker(1, "--threads=4", "--memory=200MB")
	j.master.await("rejoined", 1)
	// A worker marks its output once it has the plan and has begun.
	j.master.until("a marker", func() bool { return len(glob(t, j.path("out", 1), input.UnfinishedMarker+"*")) > 0 })
	j.master.kill()
	j.resumeMaster()
	held.release()
	for _, w := range j.everyoneSucceeds().Workers {
		if w.Threads != 2 {
			t.Errorf("%s has %d threads", w.Name, w.Threads)
		}
	}
}

// startAndCommitSome returns once some partitions are committed, and worker 0 is held in its merge.
func (j *testJob) startAndCommitSome(flags ...string) *process {
	held := j.startHeld(inSync, flags...)
	j.master.until("a partition", func() bool { return len(j.partitions()) > 0 })
	return held
}

func TestEverythingIsKilledAtOnce(t *testing.T) {
	t.Parallel()
	for i, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL, syscall.SIGTERM} {
		setup := everySetup[i]
		setup.state = true
		t.Run(fmt.Sprintf("%v,%v", signal, setup), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup)
			j.startAndCommitSome()
			j.killAll(signal)
			committed := j.partitions()
			j.resumeMaster()
			j.startRest()
			trial := j.everyoneSucceeds()
			j.requireKept(committed)
			if len(committed) == 0 || trial.Faults[len(trial.Faults)-1].RedoneTasks == 0 {
				t.Errorf("%d partitions stayed, and the faults are %+v", len(committed), trial.Faults)
			}
		})
	}
}

func TestFailedJobIsResumed(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{state: true})
	j.startAndCommitSome("--join-timeout=3s").kill()
	j.master.fails("did not come back")
	j.workers[1].fails()
	j.workers[2].fails()
	committed := j.partitions()
	if j.master.stderr.count("the same command resumes the job") != 1 || len(committed) == 0 {
		t.Error("the job was given up")
	}
	clear(j.workers)
	j.resumeMaster()
	j.startRest()
	j.everyoneSucceeds()
	j.requireKept(committed)
}

func TestInterruptedMasterLeavesItsWorkersWaiting(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{state: true})
	held := j.startHeld(inMerge)
	j.master.signal(syscall.SIGINT)
	j.master.fails("stopped")
	held.release()
	j.resumeMaster()
	if trial := j.everyoneSucceeds(); trial.Retries > 0 {
		t.Errorf("%d retries", trial.Retries)
	}
}

func TestWorkersWaitOnlyTheirJoinTimeout(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{state: true, shares: []int{1, 1}})
	j.startMaster()
	j.startTrapped(0, trap{At: inSort})
	impatient := j.startWorker(1, "--join-timeout=2s")
	j.workers[0].await(sprung, 1)
	j.master.kill()
	impatient.fails("did not come back within 2s")
}

// The master dies when its workers have already heard of the success, and gone.
func TestMasterIsKilledAtTheVeryEnd(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{state: true, timeout: shortTimeout})
	held := j.startHeld(`^close .*/run-`)
	j.workers[1].succeeds()
	j.workers[2].succeeds()
	j.master.kill()
	held.release()
	j.resumeMaster()
	j.everyoneSucceeds()
}

func TestSecondMasterIsRefusedAndAStoppedOneIsFenced(t *testing.T) {
	t.Parallel()
	for _, shared := range []bool{false, true} {
		t.Run(fmt.Sprint("shared=", shared), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{state: true, shared: shared, timeout: shortTimeout})
			held := j.startHeld(inSync)
			start(t, nil, dsort, j.masterArgs()...).fails(`the state \S+ is in use`)
			first := j.master
			first.signal(syscall.SIGSTOP)
			j.resumeMaster()
			j.master.until("the workers' IPs", func() bool { return j.master.stdout.count(`\n`) == 2 })
			// One wakes while its successor works, and one when that has finished.
			if shared {
				first.signal(syscall.SIGCONT)
				first.wait()
			}
			held.release()
			j.requireNoRework(j.everyoneSucceeds())
			first.signal(syscall.SIGCONT)
			first.fails("another master has taken over")
			j.everyoneSucceeds()
		})
	}
}

func TestResumingIsRefusedByName(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{state: true, shared: true})
	j.startAndCommitSome()
	j.killAll(syscall.SIGKILL)
	journal, input := filepath.Join(j.stateDir(), "journal.1"), filepath.Join(j.path("in", 1), "data")
	whole, committed := readFile(t, journal), j.partitions()
	refused := func(cause string, flags ...string) {
		t.Helper()
		before := j.snapshot("state")
		start(t, nil, dsort, j.masterArgs(flags...)...).fails(cause)
		after := j.snapshot("state")
		maps.DeleteFunc(after, func(path, _ string) bool { return before[path] == "" })
		if !maps.Equal(before, after) {
			t.Errorf("the state went from %v to %v", before, after)
		}
		j.requireKept(committed)
	}
	refused(`--compress was not given, and is "zstd"`, "--compress=zstd")
	refused(`--key was not given, and is "0:u8"`, "--key=0:u8")
	refused(`--validate was "true", and is not given`, "--validate=false")
	writeFile(t, journal, bytes.Replace(whole, []byte(`"port":`), []byte(`"porT":`), 1))
	refused(`journal.1 is damaged: line \d+ fails its checksum`)
	writeFile(t, journal, append(whole, `0badc0de {"result":{"a":`...))

	info, err := os.Stat(input)
	check(t, err)
	check(t, os.Chtimes(input, time.Time{}, info.ModTime().Add(time.Second)))
	refused(`input \S+/in/1/data changed`)
	check(t, os.Chtimes(input, time.Time{}, info.ModTime()))

	j.resumeMaster("--force", "--label=again")
	j.startRest()
	j.everyoneSucceeds()
	j.requireKept(committed)
}

// The relay's end of a connection has another address than the worker had.
func TestWorkerComesBackOnAnotherAddress(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("loopback has only one address")
	}
	j := newJob(t, setup{data: medium})
	held := j.startHeld(pastCommit)
	held.kill()
	committed := j.partitions()
	relay := startRelay(t)
	relay.from = net.IPv4(127, 0, 0, 9)
	relay.master.Store(new(j.address))
	j.address = relay.address
	j.startWorker(0)
	j.master.await(`worker 127.0.0.9:\S+/out/0 rejoined`, 1)
	j.everyoneSucceeds()
	j.requireKept(committed)
}
