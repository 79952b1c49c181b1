package faults_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testdisk"
)

func requireWithinMemory(t *testing.T, trial resultfile.Trial) {
	t.Helper()
	if hasRaceDetector() { // which takes several times the memory of the program itself
		return
	}
	for _, w := range trial.Workers {
		t.Logf("%s peaked at %d bytes", w.Name, w.PeakRSS)
		if w.PeakRSS == 0 || w.PeakRSS > w.Memory*11/10 {
			t.Errorf("that is not within 10%% of its --memory of %d", w.Memory)
		}
	}
}

func TestUnevenInputsLargerThanMemory(t *testing.T) {
	longIf(t, true)
	t.Parallel()
	// This much takes the plain stable sort too long, so the expected bytes come from a sort in memory.
	dir := t.TempDir()
	in, sorted := filepath.Join(dir, "in"), filepath.Join(dir, "sorted")
	start(t, nil, dsort, "gen", "-s", "240MB", in).succeeds()
	start(t, nil, dsort, "sort", in, "-o", sorted, "--no-sync", "--memory", "1GB").succeeds()
	huge := data{readFile(t, in), readFile(t, sorted)}
	check(t, os.RemoveAll(dir))

	t.Run("three workers", func(t *testing.T) {
		j := newJob(t, setup{data: func() data { return huge }, shares: []int{65, 100, 75}})
		j.startMaster("--no-sync")
		j.startWorker(0, "--threads", "64")
		j.startRest()
		// The others have a slow receiver for a while.
		j.master.await("merge:", 1)
		j.workers[2].suspend(300 * time.Millisecond)
		requireWithinMemory(t, j.everyoneSucceeds())
	})
	t.Run("alone", func(t *testing.T) {
		j := newJob(t, setup{data: func() data { return huge }, shares: []int{1}})
		start(t, nil, dsort, j.sortArgs(j.path("out", 0)+"/", "--threads", "64", "--no-sync")...).succeeds()
		requireWithinMemory(t, j.trial())
		if !j.outputIsRight() {
			t.Error("the output is wrong")
		}
	})
}

// sortArgs sorts the job's input in one process.
func (j *testJob) sortArgs(output string, flags ...string) []string {
	return append([]string{
		"sort", filepath.Join(j.dir, "in"), "-o", output, "--memory", "64MB", "--tmp", j.tmp(0),
		"--json", filepath.Join(j.dir, "result.json"),
	}, flags...)
}

func startLimited(t *testing.T, descriptors int, args []string) *process {
	script := fmt.Sprintf(`ulimit -n %d && exec "$@"`, descriptors)
	return start(t, nil, "sh", append([]string{"-c", script, "sh", dsort}, args...)...)
}

func TestThousandsOfInputsWithFewDescriptors(t *testing.T) {
	longIf(t, true)
	t.Parallel()
	j := newJob(t, setup{data: large, shared: true, transport: "tcp"})
	check(t, os.RemoveAll(filepath.Join(j.dir, "in")))
	for i, piece := range slices.Collect(slices.Chunk(large().input, 16_000)) {
		writeFile(t, filepath.Join(j.dir, "in", fmt.Sprintf("part-%04d", i)), piece)
	}
	limited := func(args []string) *process { return startLimited(t, 32, append(args, "--threads", "32")) }
	j.startMaster(testdisk.ColdFlag())
	for i := range j.workers {
		j.workers[i] = limited(j.workerArgs(i))
	}
	if trial := j.everyoneSucceeds(); trial.Retries > 0 {
		t.Errorf("%d retries", trial.Retries)
	}
	limited(j.sortArgs(filepath.Join(j.dir, "out"), "--force", testdisk.ColdFlag())).succeeds()
	if retries := j.trial().Retries; !j.outputIsRight() || retries > 0 {
		t.Errorf("the output is wrong, or took %d retries", retries)
	}
}

func TestTooFewDescriptors(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	// The Go runtime itself needs the first few.
	for limit := 8; limit <= 32; limit++ {
		p := startLimited(t, limit, j.sortArgs(j.dir+"/out/"))
		if p.wait() == 0 {
			if limit == 8 || !j.outputIsRight() {
				t.Errorf("with %d descriptors, the output is wrong or no limit was met", limit)
			}
			return
		}
		if p.stderr.count("too many open files.*ulimit -n") == 0 {
			t.Errorf("with %d descriptors, the error does not name the limit", limit)
		}
		j.holdsNothing("tmp")
		j.holdsNothing("out")
	}
	t.Error("no limit was high enough")
}

func TestTooLittleDiskIsSaidFirst(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	volume, err := disk.VolumeOf(j.dir)
	check(t, err)
	// A sparse file takes no space.
	err = os.Truncate(filepath.Join(j.path("in", 0), "data"), volume.Free/100*200)
	if err != nil || volume.Free > 4e12 {
		t.Skip("the disk is too large to outgrow: ", err)
	}
	const amounts = `too little disk space at .* needs [\d.]+ .B there and [\d.]+ .B is free`
	j.startMaster()
	j.startRest()
	j.everyoneFails(amounts)
	alone := start(t, nil, dsort, j.sortArgs(filepath.Join(j.dir, "out", "sorted"))...)
	alone.fails(amounts)
	j.holdsNothing("out")
	if j.master.stderr.count(anyPhase)+alone.stderr.count(anyPhase) > 0 {
		t.Error("the work had started")
	}
}

func TestDiskFills(t *testing.T) {
	t.Parallel()
	for _, at := range []string{
		`^write .*/run-`, `^allocate .*/unfinished-`, inMerge, inSync, `^close .*/unfinished-`, atCommit,
	} {
		t.Run(at, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{transport: "tcp"})
			j.startMaster()
			j.startTrapped(0, trap{At: at, Errno: syscall.ENOSPC})
			j.startRest()
			j.everyoneFails(`worker 127.0.0.1:\S+/out/0: [a-z ]+ \S+/(tmp|out)/0/\S+: no space left on device`)
			clear(j.workers)
			j.startMaster()
			j.startRest()
			j.everyoneSucceeds()
		})
	}
}

func TestInputChangesWhileMapped(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(path string, content []byte) error{
		"truncated": func(path string, _ []byte) error { return os.Truncate(path, 100) },
		"removed":   func(path string, _ []byte) error { return os.Remove(path) },
		"appended":  func(path string, content []byte) error { return os.Truncate(path, int64(len(content))+100) },
		"rewritten": func(path string, content []byte) error {
			return os.WriteFile(path, make([]byte, len(content)), 0o666)
		},
		"replaced": func(path string, content []byte) error {
			if err := os.WriteFile(path+".new", content, 0o666); err != nil {
				return err
			}
			return os.Rename(path+".new", path)
		},
	} {
		// One worker gathers its output straight from the mapping, and three gather runs from it.
		for workers, at := range map[int]string{1: `^create .*/unfinished-`, 3: `^create .*/run-`} {
			t.Run(name+","+strconv.Itoa(workers), func(t *testing.T) {
				t.Parallel()
				j := newJob(t, setup{transport: "tcp", shares: slices.Repeat([]int{1}, workers)})
				held := j.startHeld(at)
				path := filepath.Join(j.path("in", 0), "data")
				check(t, change(path, readFile(t, path)))
				held.release()
				j.everyoneFails(`input \S+/in/0/data changed during the job`)
			})
		}
	}
}

func TestSignalStopsEveryone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setup
		signal   syscall.Signal
		toWorker bool
	}{
		"master":        {setup{transport: "tcp"}, syscall.SIGINT, false},
		"shared master": {setup{shared: true}, syscall.SIGTERM, false},
		"worker":        {setup{}, syscall.SIGTERM, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, c.setup)
			held := j.startHeld(pastCommit)
			if c.toWorker {
				j.workers[1].signal(c.signal)
			} else {
				j.master.signal(c.signal)
			}
			j.workers[2].wait()
			held.release()
			j.everyoneFails("stopped: ")
		})
	}
}

func TestSignalledWorkerLeavesSharedStorageToTheOthers(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true})
	held := j.startHeld(pastCommit)
	j.workers[2].signal(syscall.SIGTERM)
	j.workers[2].fails("stopped: ")
	j.workers = j.workers[:2]
	held.release()
	j.everyoneSucceeds()
}

// heldSort is a sort in one process that has written its runs, and waits for its output to be read.
type heldSort struct {
	*process
	output io.Reader
}

func (j *testJob) startHeldSort(name string) heldSort {
	fifo := filepath.Join(j.dir, name)
	check(j.t, syscall.Mkfifo(fifo, 0o666))
	// With both ends open here, opening cannot block.
	pipe, err := os.OpenFile(fifo, os.O_RDWR, 0)
	check(j.t, err)
	j.t.Cleanup(func() { check(j.t, pipe.Close()) })
	p := start(j.t, nil, dsort, j.sortArgs(fifo)...)
	p.await("merge:", 1)
	return heldSort{p, io.LimitReader(pipe, int64(len(j.data().sorted)))}
}

func TestSignalStopsASort(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{data: large})
	merging := j.startHeldSort("pipe")
	merging.signal(syscall.SIGINT)
	merging.fails("stopped: ")
	j.holdsNothing("tmp")

	reading := start(t, nil, dsort, "sort", "-", "-o", filepath.Join(j.dir, "out", "sorted"))
	_, err := reading.stdin.Write(small().input)
	check(t, err)
	reading.signal(syscall.SIGTERM)
	reading.fails()
	j.holdsNothing("out")
}

func TestNextJobRemovesOnlyDeadScratch(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{data: large})
	tmp := j.path("tmp", 0)
	writeFile(t, filepath.Join(tmp, ".dsort-notes", "mine"), nil)
	users := contents(t, tmp)
	alive := j.startHeldSort("alive")
	spared := contents(t, tmp)
	j.startHeldSort("dead").kill()
	if withDead := contents(t, tmp); len(withDead) < len(spared)+3 {
		t.Fatalf("the dead job left no run: %q", withDead)
	}

	start(t, nil, dsort, j.sortArgs(j.path("out", 0)+"/")...).succeeds()
	if left := contents(t, tmp); !j.outputIsRight() || !slices.Equal(left, spared) {
		t.Errorf("the output is wrong, or --tmp holds %q instead of %q", left, spared)
	}
	got, err := io.ReadAll(alive.output)
	check(t, err)
	alive.succeeds()
	if left := contents(t, tmp); !bytes.Equal(got, large().sorted) || !slices.Equal(left, users) {
		t.Errorf("the live job's output is wrong, or it left %q", left)
	}
}
