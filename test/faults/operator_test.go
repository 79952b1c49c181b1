package faults_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These tests do to a job that is down what an operator might. It must then give the right bytes, or exit 1.

// overwrite changes a byte of a file in place, and gives the file its time back.
func overwrite(t *testing.T, path string, offset int64) {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	content := readFile(t, path)
	content[offset]++
	check(t, os.WriteFile(path, content, 0))
	check(t, os.Chtimes(path, time.Time{}, info.ModTime()))
}

// copyFile copies as cp -p does. The source may be the target, which then gets another inode.
func copyFile(t *testing.T, from, to string) {
	t.Helper()
	info, err := os.Stat(from)
	check(t, err)
	writeFile(t, to+".copy", readFile(t, from))
	check(t, os.Chtimes(to+".copy", time.Time{}, info.ModTime()))
	check(t, os.Rename(to+".copy", to))
}

// restore puts a copy in a file's place, as from a backup that keeps no times.
func restore(t *testing.T, path string) {
	t.Helper()
	copyFile(t, path, path)
	check(t, os.Chtimes(path, time.Time{}, time.Unix(1_000_000, 0)))
}

func swap(t *testing.T, a, b string) {
	t.Helper()
	check(t, os.Rename(a, a+".swapped"))
	check(t, os.Rename(b, a))
	check(t, os.Rename(a+".swapped", b))
}

// killOnceCommitted ends the whole job when every partition but worker 0's is committed, and returns those.
func (j *testJob) killOnceCommitted() []string {
	j.startHeld(inSync)
	j.master.until("the partitions", func() bool { return len(j.partitions()) >= len(j.workers)-1 })
	j.killAll(syscall.SIGKILL)
	return slices.Concat(glob(j.t, j.dir, "out/partition.*"), glob(j.t, j.dir, "out/*/partition.*"))
}

var strayError = regexp.MustCompile(`(/\S+) appeared during the job`)

// removeStray waits for the job's end. If it has been refused for a stray file, it removes that as the error advises.
func (j *testJob) removeStray() (found bool) {
	j.t.Helper()
	if j.master.wait() == 0 {
		return false
	}
	named := strayError.FindAllStringSubmatch(j.master.stderr.String(), -1)
	if named != nil {
		j.killAll(syscall.SIGKILL)
	}
	for _, stray := range named {
		check(j.t, os.RemoveAll(stray[1]))
	}
	return named != nil
}

func TestOverwrittenPartitionIsMadeAgainAndACopyIsKept(t *testing.T) {
	t.Parallel()
	for _, setup := range everySetup[1:3] {
		setup.state = true
		t.Run(setup.String(), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup)
			committed := j.killOnceCommitted()
			overwrite(t, committed[0], 50)
			restore(t, committed[1])
			kept := j.partitions()
			delete(kept, committed[0])
			j.resumeMaster()
			j.startRest()
			j.everyoneSucceeds()
			j.requireKept(kept)
		})
	}
}

func TestPartitionIsOverwrittenWhileItsWorkerIsDown(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	j.startHeld(pastCommit, "--validate=false").kill()
	overwrite(t, glob(t, j.dir, "out/0/partition.*")[0], 50)
	j.startWorker(0)
	j.master.succeeds()
	for _, w := range j.workers {
		w.succeeds()
	}
	if !j.outputIsRight() {
		t.Error("the output is not the stable sort of the input")
	}
}

func TestPartitionOnAnotherWorkersDiskIsRefused(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*testJob, []string){
		"swapped": func(j *testJob, _ []string) { swap(j.t, j.path("out", 1), j.path("out", 2)) },
		"copied": func(j *testJob, committed []string) {
			copyFile(j.t, committed[0], filepath.Join(j.path("out", 0), filepath.Base(committed[0])))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{state: true, transport: "tcp"})
			change(j, j.killOnceCommitted())
			refusals := -1
			for again := true; again; again = j.removeStray() {
				refusals++
				j.resumeMaster()
				j.startRest()
			}
			j.everyoneSucceeds()
			if refusals != 1 {
				t.Errorf("the job was refused %d times, and one error should name every stray file", refusals)
			}
		})
	}
}

// cutOnceCommitted kills a job in one process once it has committed a partition.
func (j *testJob) cutOnceCommitted(kind string) {
	job := poweredJob{Kind: kind, CutOn: pastCommit}
	if kind == "file" {
		job.CutOn = atCommit
	}
	if code := job.start(j.t, j.dir).wait(); code != cutCode {
		j.t.Fatalf("the job ended with %d", code)
	}
}

func TestUnfinishedFileIsChanged(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(t *testing.T, path string){
		"zeros": func(t *testing.T, path string) {
			check(t, os.WriteFile(path, make([]byte, len(readFile(t, path))), 0))
		},
		"cut":     func(t *testing.T, path string) { check(t, os.Truncate(path, 1000)) },
		"longer":  func(t *testing.T, path string) { check(t, os.Truncate(path, 1e8)) },
		"removed": func(t *testing.T, path string) { check(t, os.RemoveAll(filepath.Dir(path))) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{shares: []int{1}})
			j.cutOnceCommitted("file")
			change(t, glob(t, j.dir, "out/.dsort-job-*/unfinished-output")[0])
			resumed := poweredJob{Kind: "file"}.start(t, j.dir)
			resumed.succeeds()
			if _, got := outputOf(t, j.dir); !bytes.Equal(got, j.data().sorted) ||
				resumed.stderr.count("has committed [1-9]") != 1 {
				t.Error("the output is wrong, or the job had committed nothing")
			}
		})
	}
}

func TestInputIsOverwrittenWhileTheJobIsDown(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"file", "partitions", "wc"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{shares: []int{1}})
			input := filepath.Join(j.path("in", 0), "data")
			if kind == "wc" {
				writeFile(t, input, []byte(strings.Repeat("one two three four five six seven\n", 10)))
			}
			j.cutOnceCommitted(kind)
			overwrite(t, input, 0)
			poweredJob{Kind: kind}.start(t, j.dir).fails(`input \S*in/0/data changed`)
		})
	}
}

func TestJobResumesWithOtherSpellingsAndMoreMemory(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{data: medium, shares: []int{1}})
	check(t, os.Symlink(j.path("in", 0), filepath.Join(j.dir, "link")))
	run := func(script string) *process { return start(t, nil, "sh", "-c", `cd "$1"; `+script, dsort, j.dir) }
	const first = `exec "$0" sort in/0 -o out/ --state state --memory 64MB`
	run(`ulimit -f 200; trap "" XFSZ; ` + first).fails("file too large")
	// A file too many makes the job fail at its very end, with every partition committed.
	stray := filepath.Join(j.dir, "out", "partition.999999")
	writeFile(t, stray, nil)
	run(first).fails("partition.999999 appeared")
	check(t, os.Remove(stray))
	committed := j.partitions()
	run(`cd in; exec "$0" sort ../link -o "$1/./out/" --state ../state --memory 1GB --threads 5`).succeeds()
	j.requireKept(committed)
	if !j.outputIsRight() {
		t.Error("the output is not the stable sort of the input")
	}
}
