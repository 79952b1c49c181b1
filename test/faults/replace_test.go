package faults_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/dsort/dsort/test/teststore"
)

// validate returns the exit code of dsort validate, and whether it has called the output unfinished.
func (j *testJob) validate(paths ...string) (code int, unfinished bool) {
	p := start(j.t, j.env, dsort, append([]string{"validate"}, paths...)...)
	return p.wait(), p.stderr.count("did not finish") > 0
}

func (j *testJob) outputPath() string {
	if j.toStore {
		return bucket + "out"
	}
	return filepath.Join(j.dir, "out")
}

// writeEarlierResult gives the output a result whose partitions are divided unlike the job's, and returns its bytes.
func (j *testJob) writeEarlierResult() []byte {
	earlier := tiny().sorted
	for i := range 4 {
		name, content := fmt.Sprintf("partition.%06d", i), earlier[300*i:][:300]
		switch {
		case j.toStore:
			j.store.Put("out/"+name, content)
		case j.shared:
			writeFile(j.t, filepath.Join(j.dir, "out", name), content)
		default:
			writeFile(j.t, filepath.Join(j.path("out", i/3), name), content)
		}
	}
	return earlier
}

// visible returns what a reader finds in the output, which is nothing that is hidden.
func (j *testJob) visible() (all []byte) {
	if j.toStore {
		_, all = j.store.Objects("out/partition.")
		return all
	}
	for _, path := range contents(j.t, filepath.Join(j.dir, "out")) {
		if !strings.Contains(strings.TrimPrefix(path, j.dir), "/.") {
			all = append(all, readFile(j.t, path)...)
		}
	}
	return all
}

func TestKilledJobsOutputIsRefused(t *testing.T) {
	t.Parallel()
	for _, setup := range everySetup[1:3] {
		t.Run(setup.String(), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup)
			committed := j.killOnceCommitted()
			for _, path := range []string{j.outputPath(), committed[0]} {
				if code, unfinished := j.validate(path); code != 1 || !unfinished {
					t.Errorf("validate %s exits with %d", path, code)
				}
			}
			start(t, nil, dsort, "sort", j.outputPath(), "-o", filepath.Join(j.dir, "more")).fails("did not finish")
			j.startMaster("--force")
			j.startRest()
			j.everyoneSucceeds()
		})
	}
}

func TestEarlierResultOutlastsAJobThatFailsOrIsKilled(t *testing.T) {
	t.Parallel()
	for _, setup := range everySetup[1:3] {
		t.Run(setup.String(), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup)
			earlier := j.writeEarlierResult()
			for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
				j.startHeld(inSync, "--force")
				j.master.until("a partition", func() bool {
					return len(glob(t, j.dir, "out/.dsort-job-*/p*"))+len(glob(t, j.dir, "out/*/.dsort-job-*/p*")) > 0
				})
				j.killAll(signal)
				if code, _ := j.validate(j.outputPath()); code != 0 || !bytes.Equal(j.visible(), earlier) {
					t.Fatalf("after %v the earlier result is not whole, or validate exits with %d", signal, code)
				}
			}
			j.startMaster("--force")
			j.startRest()
			j.everyoneSucceeds()
		})
	}
}

func TestEarlierResultOutlastsAnOutputThatIsNotValid(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	earlier := j.writeEarlierResult()
	held := j.startHeld(pastCommit, "--force")
	overwrite(t, glob(t, j.dir, "out/0/.dsort-job-*/partition.*")[0], 50)
	held.release()
	j.master.fails("the output is not valid")
	for _, w := range j.workers {
		w.fails()
	}
	if !bytes.Equal(readPartitions(t, j.outputPath()), earlier) {
		t.Error("the earlier result is not whole")
	}
}

// The second rename of a worker's one partition is the one that ends the job.
func TestWorkerIsKilledWhileTheResultIsReplaced(t *testing.T) {
	t.Parallel()
	for _, at := range []trap{{At: `^mark `}, {At: atCommit, Skip: 1}} {
		for _, loss := range losses[:2] {
			t.Run(fmt.Sprint(at.At, "loses", loss), func(t *testing.T) {
				t.Parallel()
				j := newJob(t, setup{transport: "tcp"})
				j.writeEarlierResult()
				j.startMaster("--force")
				held := j.startTrapped(0, at)
				j.startRest()
				held.await(sprung, 1)
				held.kill()
				if code, unfinished := j.validate(j.outputPath()); at.Skip > 0 && (code != 1 || !unfinished) {
					t.Errorf("validate exits with %d while the result is being replaced", code)
				}
				j.wipe(0, loss...)
				j.startWorker(0)
				j.everyoneSucceeds()
			})
		}
	}
}

func TestWorkerFinishesReplacingTheResultDespiteASignal(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{transport: "tcp"})
	j.writeEarlierResult()
	j.startMaster("--force")
	held := j.startTrapped(0, trap{At: atCommit, Skip: 1})
	j.startRest()
	held.await(sprung, 1)
	held.signal(syscall.SIGTERM)
	held.await("a second signal would leave it unfinished", 1)
	held.release()
	j.everyoneSucceeds()
}

// At whichever moment the power fails, a reader finds the earlier result, the new one, or a marker.
func TestPowerIsCutWhileAResultIsReplaced(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true, shares: []int{1}})
	found, step := map[string]bool{}, 1
	if testing.Short() {
		step = 2
	}
	for cut, done := 1, false; !done && !t.Failed(); cut += step {
		durable{}.restore(t, j.dir)
		earlier := j.writeEarlierResult()
		job := poweredJob{Kind: "partitions", Force: true, CutAt: cut}
		done = !j.cutPower(job)
		switch visible := j.visible(); {
		case len(glob(t, j.dir, "out/.dsort-unfinished*")) > 0:
			found["a marker"] = true
		case bytes.Equal(visible, earlier):
			found["the earlier result"] = true
		case bytes.Equal(visible, j.data().sorted):
			found["the new result"] = true
		default:
			t.Errorf("cut %d: the output is neither result, and has no marker: %q", cut, glob(t, j.dir, "out/*"))
		}
		if !done {
			poweredJob{Kind: job.Kind, Force: true}.start(t, j.dir).succeeds()
			if !j.outputIsRight() {
				t.Errorf("cut %d: the output is wrong", cut)
			}
		}
	}
	if len(found) != 3 {
		t.Errorf("the cuts left only %v", found)
	}
}

// The marker of one kind of job says nothing of another kind's files.
func TestSortAndMapReduceShareADirectory(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true, shares: []int{1}})
	input := filepath.Join(j.path("in", 0), "data")
	writeFile(t, input, []byte(strings.Repeat("one two three four five six seven\n", 10)))
	j.cutOnceCommitted("wc")
	check(t, os.RemoveAll(j.stateDir()))
	writeFile(t, input, j.data().input)
	earlier := j.writeEarlierResult()
	const limited = `ulimit -f 200; trap "" XFSZ; exec "$0" sort "$1" -o "$2" --force`
	start(t, nil, "sh", "-c", limited, dsort, input, j.outputPath()).fails("file too large")
	if !bytes.HasSuffix(j.visible(), earlier) {
		t.Error("the earlier sort is gone")
	}
	start(t, nil, dsort, "sort", input, "-o", j.outputPath(), "--force").succeeds()
	start(t, nil, dsort, "mr", "wc", glob(t, j.dir, "out/mr-out-*")[0], "-o", j.dir+"/more").fails("did not finish")
}

func TestHalfReplacedResultOutlastsAJobThatFails(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true, shares: []int{1}})
	j.writeEarlierResult()
	cutInTheMove := poweredJob{Kind: "partitions", Force: true, CutOn: `^rename \S*/out/partition`}
	if cutInTheMove.start(t, j.dir).wait() != cutCode {
		t.Fatal("the job was not killed")
	}
	const limited = `ulimit -f 200; trap "" XFSZ; exec "$0" sort "$1" -o "$2" --force`
	start(t, nil, "sh", "-c", limited, dsort, j.path("in", 0), j.outputPath()).fails("file too large")
	var hidden []byte
	for _, path := range glob(t, j.dir, "out/.dsort-job-*/partition.*") {
		hidden = append(hidden, readFile(t, path)...)
	}
	if code, unfinished := j.validate(j.outputPath()); !bytes.Equal(hidden, j.data().sorted) || !unfinished {
		t.Errorf("the only complete result is gone, or validate exits with %d", code)
	}
	start(t, nil, dsort, "sort", j.path("in", 0), "-o", j.outputPath(), "--force").succeeds()
	if !j.outputIsRight() {
		t.Error("the output is not the stable sort of the input")
	}
}

func TestSignalWhileTheResultIsReplacedDoesNotFailTheJob(t *testing.T) {
	t.Parallel()
	for _, at := range []trap{{At: `^mark `}, {At: atCommit, Skip: 1}} {
		j := newJob(t, setup{transport: "tcp", state: true})
		j.writeEarlierResult()
		j.startMaster("--force")
		held := j.startTrapped(0, at)
		j.startRest()
		held.await(sprung, 1)
		j.master.signal(syscall.SIGTERM)
		j.master.await("is being put in place", 1)
		held.release()
		j.everyoneSucceeds()
	}
}

// The job would otherwise wait for the whole join timeout if the worker did not come back.
func TestSignalStopsAJobThatLosesAWorkerWhileTheResultIsReplaced(t *testing.T) {
	t.Parallel()
	for _, signalFirst := range []bool{true, false} {
		j := newJob(t, setup{transport: "tcp", state: true})
		j.writeEarlierResult()
		j.startMaster("--force")
		held := j.startTrapped(0, trap{At: atCommit, Skip: 1})
		j.startRest()
		held.await(sprung, 1)
		if signalFirst {
			j.master.signal(syscall.SIGTERM)
			j.master.await("is being put in place", 1)
			held.kill()
		} else {
			held.kill()
			j.master.await("lost worker", 1)
			j.master.signal(syscall.SIGTERM)
		}
		j.master.fails("stopped")
		j.startMaster("--force")
		j.startWorker(0)
		j.everyoneSucceeds()
	}
}

func TestSignalStopsAWorkerWhosePeerIsLostWhileTheResultIsReplaced(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{transport: "tcp", state: true})
	j.writeEarlierResult()
	j.startMaster("--force")
	held := j.startTrapped(0, trap{At: atCommit, Skip: 1})
	j.startRest()
	held.await(sprung, 1)
	j.workers[1].signal(syscall.SIGTERM)
	j.workers[1].await("is being put in place", 1)
	held.kill()
	j.workers[1].fails("stopped")
	j.startWorker(0)
	j.startWorker(1)
	j.everyoneSucceeds()
}

func TestBothResultsMustFit(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shares: []int{1}})
	if _, ok := j.spareOnTmpfs(0); !ok {
		t.Skip("a small file system needs root")
	}
	small := j.spares[0]
	for _, out := range []string{small + "/dir/", small + "/file"} {
		start(t, nil, dsort, "sort", j.path("in", 0), "-o", out).succeeds()
		start(t, nil, dsort, "sort", j.path("in", 0), "-o", out, "--force").fails(
			`too little disk space .* the earlier result \(3.0 MB\) stays until the new one is complete`)
		if code, _ := j.validate(out); code != 0 {
			t.Errorf("the earlier result in %s is gone", out)
		}
		check(t, os.RemoveAll(out))
	}
}

func TestEarlierObjectsOutlastAJobThatIsStopped(t *testing.T) {
	s := newStore(t, 60_000)
	for _, c := range []struct{ out, key string }{{"out/", "out/partition.000007"}, {"one", "one"}} {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			s.Put(c.key, s.sorted[:100])
			// The new objects are whole by the time that they are read back.
			held := s.holdIf(0, func(r *http.Request) bool {
				return r.Header.Get("Range") != "" && strings.Contains(r.URL.Path, ".dsort-job-") && !isProbe(r)
			})
			p := s.sort("-o", bucket+c.out, "--force", "--validate")
			p.reaches(held)
			p.signal(signal)
			p.wait()
			s.start("validate", "--records=1", bucket+c.out).succeeds()
		}
		s.sort("-o", bucket+c.out, "--force", "--validate").succeeds()
		s.want(c.out, s.sorted)
		s.want(".dsort", nil)
	}
}

func TestKilledJobsPrefixIsRefused(t *testing.T) {
	s := newStore(t, 60_000)
	held := s.holdAt(http.MethodPost, "uploadId", 1)
	p := s.sort("-o", bucket+"out/")
	p.reaches(held)
	p.kill()
	s.start("validate", bucket+"out").fails("did not finish")
}

func TestStoreThatLacksARequestIsRefusedBeforeAnyWork(t *testing.T) {
	s := newStore(t, 30)
	for name, lacks := range map[string]func(*http.Request) bool{
		"parts": func(r *http.Request) bool { return r.URL.Query().Has("partNumber") },
		"completions": func(r *http.Request) bool {
			return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
		},
		"copies": func(r *http.Request) bool { return r.Header.Get(teststore.CopySource) != "" },
	} {
		s.lacks.Store(&lacks)
		for _, c := range []struct{ out, key string }{{"out/", "out/partition.000000"}, {"one", "one"}} {
			s.Put(c.key, s.sorted[:100])
			p := s.sort("-o", bucket+c.out, "--force", "--validate")
			p.fails("501 NotImplemented")
			if p.stderr.count(anyPhase) > 0 {
				t.Errorf("without %s, the job on %s began", name, c.out)
			}
			s.want(c.out, s.sorted[:100])
			s.want(".dsort", nil)
		}
	}
}
