package faults_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testdisk"
)

const shortStall = "--stall-timeout=1s"

func faultsOf(trial resultfile.Trial, kind resultfile.FaultKind) []resultfile.Fault {
	return slices.DeleteFunc(slices.Clone(trial.Faults), func(f resultfile.Fault) bool { return f.Kind != kind })
}

func TestTmpDiskThatFillsOrFailsIsDropped(t *testing.T) {
	t.Parallel()
	for i, c := range []struct {
		op    string
		errno syscall.Errno
	}{
		{"create", syscall.ENOSPC}, {"allocate", syscall.ENOSPC}, {"write", syscall.ENOSPC}, {"write", syscall.EIO},
		{"create", syscall.EROFS}, {"read", syscall.EIO},
	} {
		setup := everySetup[i%len(everySetup)]
		setup.data = medium
		t.Run(fmt.Sprintf("%s,%v,%v", c.op, c.errno, setup), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup)
			j.spares[0] = j.tmp(9)
			j.startMaster()
			j.startTrapped(0, trap{At: "^" + c.op + " .*/tmp/9/.*/run-", Errno: c.errno})
			j.startRest()
			trial := j.everyoneSucceeds()
			warning := `warning: worker \S+ \S+/tmp/9 takes no more runs: .*` + c.errno.Error()
			if j.master.stderr.count(warning) != 1 || len(faultsOf(trial, resultfile.FaultDisk)) != 1 {
				t.Errorf("faults %+v", trial.Faults)
			}
		})
	}
}

func TestLastTmpDiskFills(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	j.spares[0] = j.tmp(9)
	j.startMaster()
	j.startTrapped(0, trap{At: `^write .*/run-`, Errno: syscall.ENOSPC})
	j.startRest()
	j.everyoneFails(`no space left on device`)
}

func TestStalledTmpDiskIsDropped(t *testing.T) {
	t.Parallel()
	for i, at := range []string{inSample, inShuffle, inShuffle} {
		setup := []setup{{transport: "quic"}, {transport: "tcp"}, {shared: true, transport: "tls"}}[i]
		setup.data = medium
		t.Run(fmt.Sprintf("%s,%v", at, setup), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup)
			disk := j.spareOnFUSE(0)
			j.startMaster("--stall-timeout=2s", testdisk.ColdFlag())
			// Another worker keeps the job from ending too soon.
			held := j.startTrapped(1, trap{At: at, Skip: int64(i % 2)})
			j.startRest()
			held.await(sprung, 1)
			disk.signal(syscall.SIGSTOP)
			held.release()
			j.master.await(`warning: worker \S+ the disk of \S+/spare/0 has stalled: .*going on without it`, 1)
			j.master.await("validate:", 1)
			j.wakeAtTheEnd(disk, j.path("tmp", 100))
			if trial := j.everyoneSucceeds(); len(faultsOf(trial, resultfile.FaultStall)) != 1 {
				t.Errorf("faults %+v", trial.Faults)
			}
		})
	}
}

// Each operation in turn never returns, on a disk that the worker cannot do without.
func TestStallEndsAJobOnLocalStorage(t *testing.T) {
	t.Parallel()
	for p, phase := range phases {
		t.Run(phase.name, func(t *testing.T) {
			longIf(t, p%2 == 0)
			t.Parallel()
			j := newJob(t, setup{transport: "tcp"})
			j.startHeld(phase.at, shortStall)
			cause := `the disk of \S+/(in|out|tmp)/0 has stalled: [a-z ]+ \S+ made no progress for 1s`
			j.master.fails(`worker 127.0.0.1:\S+/out/0: ` + cause)
			for _, w := range j.workers {
				w.fails(cause)
			}
		})
	}
}

func TestStalledWorkerLeavesSharedStorageToTheOthers(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true})
	j.startHeld(atCommit, shortStall).fails("has stalled")
	j.workers = j.workers[1:]
	j.everyoneSucceeds()
}

func TestSharedStorageStalls(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true})
	disk := mountFUSE(t, filepath.Join(j.dir, "server"), filepath.Join(j.dir, "out"))
	held := j.startHeld(inSort, "--stall-timeout=2s")
	disk.signal(syscall.SIGSTOP)
	held.release()
	j.master.await(`(?m)^dsort: worker \S+ the disk of \S+/out has stalled`, 1)
	disk.signal(syscall.SIGCONT)
	j.master.fails()
}

func TestStalledOutputDiskIsDroppedWhileItHasNoPartition(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{data: medium, shares: []int{1, 1}})
	second := filepath.Join(j.dir, "second")
	disk := mountFUSE(t, filepath.Join(j.dir, "behind"), second)
	j.startMaster("--stall-timeout=2s")
	j.startWorker(0, "-O", second)
	held := j.startTrapped(1, trap{At: inSort})
	held.await(sprung, 1)
	disk.signal(syscall.SIGSTOP)
	held.release()
	j.master.await(`second has stalled: .*going on without it`, 1)
	j.master.await("validate:", 1)
	j.wakeAtTheEnd(disk, filepath.Join(j.dir, "behind"))
	j.everyoneSucceeds()
	j.holdsNothing("behind")
}

// One read of this input takes longer than the timeout, in steps that take much less.
func TestSlowDiskIsNotTakenForAStalledOne(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shares: []int{1}})
	slow, out := filepath.Join(j.dir, "slow"), filepath.Join(j.dir, "sorted")
	mountFUSE(t, j.path("in", 0), slow, "--read-rate=700k")
	start(t, nil, dsort, "sort", slow, "-o", out, "--threads=1", shortStall).succeeds()
	if !bytes.Equal(readFile(t, out), j.data().sorted) {
		t.Error("the output is not the stable sort of the input")
	}
}

func TestSortInOneProcessOutlivesAStalledTmpDisk(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{data: large, shares: []int{1}})
	disk, out := j.spareOnFUSE(0), filepath.Join(j.dir, "sorted")
	p := start(t, nil, dsort, "sort", j.path("in", 0), "-o", out, "--memory=64MB", "--stall-timeout=2s",
		"--tmp", j.tmp(0), "--tmp", j.spares[0])
	p.await("sample:", 1)
	disk.signal(syscall.SIGSTOP)
	p.await(`warning: .*`+regexp.QuoteMeta(j.spares[0]), 1)
	p.until("the output", func() bool { _, err := os.Stat(out); return err == nil })
	disk.signal(syscall.SIGCONT)
	p.succeeds()
	if !bytes.Equal(readFile(t, out), j.data().sorted) {
		t.Error("the output is not the stable sort of the input")
	}
}

// Its peers give up their calls long before the stall is certain, and must not give up the job.
func TestStallOutlastsThePatienceWithAPeer(t *testing.T) {
	longIf(t, true)
	t.Parallel()
	j := newJob(t, setup{data: medium, transport: "tls", timeout: "1s"})
	j.spares[0] = j.tmp(9)
	j.startMaster("--stall-timeout=15s")
	held := j.startTrapped(0, trap{At: `^read .*/tmp/9/`})
	j.startRest()
	j.master.await("tmp/9 has stalled", 1)
	held.release()
	j.everyoneSucceeds()
}
