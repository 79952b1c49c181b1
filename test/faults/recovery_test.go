package faults_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testkeys"
)

// The file operations at which a worker can be caught.
const (
	inSample   = `^read .*/data$`
	inSort     = `^map .*/data$`
	inShuffle  = `^read .*/run-`
	inMerge    = `^write .*/unfinished-`
	inSync     = `^sync .*/unfinished-`
	atCommit   = `^rename `
	pastCommit = `^sync directory .*/\.$`
)

var phases = []struct{ name, at string }{
	{"sample", inSample}, {"sort", inSort}, {"shuffle", inShuffle}, {"merge", inMerge},
	{"sync", inSync}, {"commit", atCommit}, {"after the rename", pastCommit},
}

var losses = [][]string{{}, {"tmp", "out"}, {"tmp"}, {"out"}}

func (j *testJob) requireNoRework(trial resultfile.Trial) {
	j.t.Helper()
	if again := finishedTwice(trial); len(again) > 0 {
		j.t.Errorf("survivors finished again: %+v", again)
	}
}

func TestKillInEachPhase(t *testing.T) {
	t.Parallel()
	for p, phase := range phases {
		for s, setup := range everySetup {
			loss := losses[(p+s)%len(losses)]
			t.Run(fmt.Sprintf("%s,%v,loses%v", phase.name, setup, loss), func(t *testing.T) {
				longIf(t, (p+2*s)%5 > 0)
				t.Parallel()
				j := newJob(t, setup)
				j.startHeld(phase.at).kill()
				j.master.await("lost worker", 1)
				if j.shared {
					// It never comes back, and its scratch waits for the next job there.
					j.wipe(0, "tmp")
					j.workers = j.workers[1:]
				} else {
					j.wipe(0, loss...)
					j.startWorker(0)
				}
				j.requireNoRework(j.everyoneSucceeds())
			})
		}
	}
}

func TestStopInEachPhase(t *testing.T) {
	t.Parallel()
	for p, phase := range phases {
		setup := everySetup[p%len(everySetup)]
		setup.timeout = shortTimeout
		t.Run(fmt.Sprintf("%s,%v", phase.name, setup), func(t *testing.T) {
			longIf(t, p%2 == 0)
			t.Parallel()
			j := newJob(t, setup)
			victim := j.startHeld(phase.at)
			victim.signal(syscall.SIGSTOP)
			if j.shared {
				// It wakes up, with a task or even a grant in hand, only when the job is over.
				j.master.succeeds()
				victim.signal(syscall.SIGCONT)
				victim.release()
				victim.wait()
				j.workers = j.workers[1:]
			} else {
				j.master.await("lost worker .*silent", 1)
				victim.signal(syscall.SIGCONT)
				victim.release()
			}
			j.everyoneSucceeds()
		})
	}
}

// The job is kept from ending, so that the old grant is carried out while the partition's new commit counts.
func TestStoppedWorkerWakesWithAnOldGrant(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true, timeout: shortTimeout})
	j.startMaster()
	victim, other := j.startTrapped(0, trap{At: atCommit}), j.startTrapped(1, trap{At: pastCommit})
	j.startRest()
	victim.await(sprung, 1)
	other.await(sprung, 1)
	victim.signal(syscall.SIGSTOP)
	j.master.until("every partition", func() bool { return len(glob(t, j.dir, "out/partition.*")) == len(j.workers) })
	victim.signal(syscall.SIGCONT)
	victim.release()
	j.master.await("worker .* rejoined", 1)
	other.release()
	j.everyoneSucceeds()
}

func glob(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	check(t, err)
	return paths
}

func TestShortStopCostsNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	victim := j.startHeld(inMerge)
	victim.suspend(time.Second)
	victim.release()
	if trial := j.everyoneSucceeds(); trial.Retries > 0 || j.master.stderr.count("lost worker") > 0 {
		t.Errorf("%d retries", trial.Retries)
	}
}

func TestKillAfterReportingDone(t *testing.T) {
	t.Parallel()
	for _, loss := range losses[:2] {
		t.Run(fmt.Sprint("loses", loss), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{})
			// The first mapping is the sort's, and the second is for the input's checksum, after every commit.
			j.startMaster()
			held := j.startTrapped(0, trap{At: inSort, Skip: 1})
			j.startRest()
			held.await(sprung, 1)
			j.workers[1].kill()
			j.wipe(1, loss...)
			j.startWorker(1)
			j.master.await("rejoined", 1)
			held.release()
			trial := j.everyoneSucceeds()
			j.requireNoRework(trial)
			merges := slices.DeleteFunc(trial.Tasks, func(task resultfile.Task) bool {
				return task.Phase != resultfile.Merge
			})
			if want := len(trial.Partitions) + min(len(loss), 1); len(merges) != want {
				t.Errorf("%d merges, want %d", len(merges), want)
			}
		})
	}
}

func TestKillTwiceAndTwoAtOnce(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"quic", "tls", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{transport: transport})
			j.startHeld(inSort).kill()
			j.startTrapped(0, trap{At: inMerge}).await(sprung, 1)
			j.workers[0].kill()
			j.workers[1].kill()
			j.wipe(1, "out")
			j.startWorker(0)
			j.startWorker(1)
			trial := j.everyoneSucceeds()
			j.requireNoRework(trial)
			if w := trial.Workers; w[0].Restarts != 2 || w[1].Restarts != 1 || w[2].Restarts != 0 {
				t.Errorf("workers %+v", w)
			}
		})
	}
}

func TestRestartBeforeDeathIsNoticed(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	j.startMaster()
	j.startWorker(1)
	j.startWorker(2)
	relay := startRelay(t)
	relay.master.Store(new(j.address))
	relay.hidesDeath.Store(true)
	j.address = relay.address
	j.startTrapped(0, trap{At: inMerge}).await(sprung, 1)
	j.workers[0].kill()
	j.startWorker(0)
	j.master.await("rejoined", 1)
	j.workers[0].succeeds()
	if j.master.stderr.count("lost worker .*another process") != 1 {
		t.Error("the master knew of the death")
	}
	j.everyoneSucceeds()
}

func TestKillWhilePeersAreBeingTried(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	j.startMaster()
	j.startWorker(0, "--advertise", "127.0.0.2") // where it does not listen, so that the others keep trying
	j.startRest()
	j.master.until("the workers' IPs", func() bool { return j.master.stdout.count(`\n`) == 2 })
	j.workers[0].kill()
	j.startWorker(0)
	j.everyoneSucceeds()
}

func TestRestartWithACutPartition(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	j.startMaster()
	held := j.startTrapped(0, trap{At: inSort, Skip: 1})
	j.startRest()
	held.await(sprung, 1)
	held.kill()
	check(t, os.Truncate(glob(t, j.dir, "out/0/partition.*")[0], 1000))
	j.startWorker(0)
	j.everyoneSucceeds()
}

func TestRestartWithOtherInput(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	j.startHeld(inSort).kill()
	j.removeMarker(j.path("out", 0)) // of the process that was killed
	writeFile(t, filepath.Join(j.path("in", 0), "more"), make([]byte, 100))
	j.startWorker(0)
	j.everyoneFails(`in/0/more changed`)
}

// replaceInput puts other records in the place of a worker's input, with the same size and time.
func (j *testJob) replaceInput(i int) {
	path := filepath.Join(j.path("in", i), "data")
	info, err := os.Stat(path)
	check(j.t, err)
	content := readFile(j.t, path)
	content[len(content)-1]++
	writeFile(j.t, path+".new", content)
	check(j.t, os.Chtimes(path+".new", time.Time{}, info.ModTime()))
	check(j.t, os.Rename(path+".new", path))
}

func TestRestartWithInputThatOnlyLooksTheSame(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	j.startHeld(inMerge).kill()
	j.replaceInput(0)
	j.startWorker(0)
	j.everyoneFails(`input \S+/in/0/data changed during the job`)
}

// No chunk is sorted twice here, and none has a digest to differ from.
func TestSharedInputIsReplacedBetweenChunks(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true, shares: []int{1}})
	j.startMaster()
	held := j.startTrapped(0, trap{At: inSort, Skip: 1})
	held.await(sprung, 1)
	j.replaceInput(0)
	held.release()
	j.everyoneFails(`input \S+/in/0/data changed during the job`)
}

func TestMergeGoesOnWhileAPeerIsAbsent(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"quic", "tls", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{transport: transport})
			held := j.startHeld(inSync)
			j.workers[1].kill()
			j.master.await("lost worker", 1)
			held.release()
			j.master.until("its commit", func() bool { return len(glob(t, j.dir, "out/0/partition.*")) > 0 })
			j.startWorker(1)
			for _, task := range j.everyoneSucceeds().Tasks {
				if task.Worker == 0 && task.Phase == resultfile.Merge && task.Outcome != resultfile.Done {
					t.Errorf("%+v was thrown away", task)
				}
			}
		})
	}
}

// A worker with no input copies its peers' runs as soon as they are made. Worker 2 keeps the sort from
// ending, so whatever reads worker 0's runs is such a copy.
func TestKillWhilePeersCopyItsRuns(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"quic", "tls", "tcp"} {
		for _, served := range []int64{0, 3} {
			t.Run(fmt.Sprintf("%s,after %d reads", transport, served), func(t *testing.T) {
				longIf(t, transport != "tls")
				t.Parallel()
				j := newJob(t, setup{data: large, shares: []int{7, 0, 1}, transport: transport})
				j.startMaster()
				victim := j.startTrapped(0, trap{At: inShuffle, Skip: served})
				slow := j.startTrapped(2, trap{At: inSort})
				j.startRest()
				victim.await(sprung, 1)
				victim.kill()
				j.master.await("lost worker", 1)
				if j.master.stderr.count("merge:") > 0 {
					t.Error("the sort was over")
				}
				j.wipe(0, "tmp", "out")
				j.startWorker(0)
				slow.release()
				j.requireNoRework(j.everyoneSucceeds())
			})
		}
	}
}

func TestLocalWorkerNeverComesBack(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	j.startHeld(inMerge, "--join-timeout", "5s").kill()
	j.wipe(0, "tmp", "out")
	j.workers = j.workers[1:]
	j.everyoneFails(`worker 127.0.0.1:.*/out/0 was lost and did not come back`)
}

func TestStragglerWithEqualKeys(t *testing.T) {
	t.Parallel()
	equal := dataOf(testkeys.Equal, record.Gensort, 30_000)
	for _, at := range []string{inSort, inMerge} {
		t.Run(at, func(t *testing.T) {
			longIf(t, at == inSort)
			t.Parallel()
			j := newJob(t, setup{data: equal, shared: true})
			straggler := j.startHeld(at)
			j.master.await("validate:", 1)
			straggler.release()
			trial := j.everyoneSucceeds()
			lost := slices.ContainsFunc(trial.Tasks, func(task resultfile.Task) bool {
				return task.Outcome == resultfile.Dropped
			})
			if !lost || j.master.stderr.count("lost worker") > 0 {
				t.Errorf("no backup won: %+v", trial.Tasks)
			}
		})
	}
}

func TestLateJoinerGetsWork(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true, shares: []int{1}})
	first := j.startHeld(inSort)
	j.workers = append(j.workers, nil)
	j.startTrapped(1, trap{RunsOnDisk: true})
	j.master.until("its run", func() bool { return len(glob(t, j.dir, "tmp/1/.dsort-*/run-*")) > 0 })
	first.release()
	if w := j.everyoneSucceeds().Workers; len(w) != 2 || w[1].RecordsIn == 0 {
		t.Errorf("workers %+v", w)
	}
}

func TestBadHostOnSharedStorage(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true})
	j.startMaster()
	j.startTrapped(0, trap{At: `^create `, Errno: syscall.EIO})
	j.startRest()
	if trial := j.everyoneSucceeds(); trial.Retries == 0 {
		t.Error("nothing failed")
	}
}

func TestTaskFailsAgainAndAgain(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	j.startMaster()
	j.startTrapped(0, trap{At: inSort, Errno: syscall.EIO})
	j.startRest()
	j.everyoneFails(`worker .*/out/0: .*in/0/data: input/output error \(after 4 attempts\)`)
}

func TestDamagedRunIsMadeAgain(t *testing.T) {
	t.Parallel()
	damages := map[string]func(run []byte) []byte{
		"bit flip": func(run []byte) []byte { run[7] ^= 1; return run },
		"cut":      func(run []byte) []byte { return run[:len(run)/2/100*100] },
		"emptied":  func([]byte) []byte { return nil },
	}
	for name, damage := range damages {
		for _, setup := range everySetup[1:3] {
			t.Run(fmt.Sprintf("%s,%v", name, setup), func(t *testing.T) {
				t.Parallel()
				j := newJob(t, setup)
				held := j.startHeld(inShuffle)
				run := glob(t, j.dir, "tmp/0/.dsort-*/run-*")[0]
				check(t, os.WriteFile(run, damage(readFile(t, run)), 0o666))
				held.release()
				if again := j.everyoneSucceeds().Retries; again == 0 || j.master.stderr.count(`run \d+ is lost`) == 0 {
					t.Error("the damage was not reported")
				}
			})
		}
	}
}
