package faults_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/local"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/peers/shufflenet"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/test/testkeys"
)

// These jobs run inside the test, where every file operation can be counted and made to fail.

type faultFunc = func(op, path string) error

// notes is an observer that keeps only those.
type notes struct{ transcript }

func (*notes) Phase(resultfile.PhaseName, int64) {}
func (*notes) Progress(int64)                    {}
func (n *notes) Note(text string)                { fmt.Fprintln(n, text) }

// innerJob is a way to sort a job's input into its out/.
type innerJob struct {
	name    string
	data    func() data
	file    bool // one file rather than partitions
	cold    bool
	cluster bool
}

var (
	tiny      = dataOf(testkeys.ThreeKeys, record.Gensort, 12)
	innerJobs = []innerJob{
		{name: "file", data: small, file: true},
		{name: "partitions", data: small},
		{name: "cold file", data: small, file: true, cold: true},
		{name: "file by way of runs", data: large, file: true},
		{name: "two workers", data: tiny, cluster: true},
	}
)

func (in innerJob) newJob(t *testing.T) *testJob {
	if in.cluster {
		return newJob(t, setup{data: in.data, shares: []int{1, 1}})
	}
	return newJob(t, setup{data: in.data, shares: []int{1}})
}

func (in innerJob) run(j *testJob, said *notes, fault faultFunc) error {
	config := master.Config{Observer: said, Cold: in.cold}
	workerConfig := func(i int) worker.Config {
		return worker.Config{
			Memory: mem.MinBudget, Threads: 2, Tmp: []string{j.tmp(i)}, Fault: fault, RunsOnDisk: true,
		}
	}
	if !in.cluster {
		alone := local.Sort{
			Options: sortjob.Options{Layout: record.Gensort},
			Inputs:  []string{j.path("in", 0)}, Output: j.path("out", 0) + "/",
			Job: config, Worker: workerConfig(0),
		}
		if in.file {
			alone.Output += "sorted"
		}
		_, err := alone.Run(j.t.Context())
		return err
	}
	var workers sync.WaitGroup
	errs := make([]error, len(j.workers))
	config.Planner = sortjob.NewPlanner(sortjob.Options{Layout: record.Gensort})
	config.Workers = len(j.workers)
	config.Listen = anyPort
	config.Token = token
	config.Transport = "tcp"
	config.WorkerTimeout = waitLimit
	config.Listening = func(address netip.AddrPort) error {
		for i := range j.workers {
			w := workerConfig(i)
			w.Kinds = []job.Type{sortjob.Kind}
			w.Note = said.Note
			w.Master = address.String()
			w.Token = token
			w.Listen = anyPort
			w.PeerNetwork = shufflenet.Listen
			w.Inputs = []string{j.path("in", i)}
			w.Outputs = []string{j.path("out", i)}
			workers.Go(func() { errs[i] = worker.Run(j.t.Context(), w) })
		}
		return nil
	}
	_, err := master.Run(j.t.Context(), config)
	workers.Wait()
	return errors.Join(err, errors.Join(errs...))
}

// isRight reports whether out/ holds the sorted input and nothing else.
func (in innerJob) isRight(j *testJob) bool {
	if !in.file {
		return j.outputIsRight()
	}
	path := filepath.Join(j.path("out", 0), "sorted")
	return slices.Equal(contents(j.t, j.path("out", 0)), []string{path}) &&
		bytes.Equal(readFile(j.t, path), j.data().sorted)
}

// tally counts operations by their kind and their file's, since their order varies.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *tally) add(op, path string) (kind string, nth int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	file, _, _ := strings.Cut(strings.Trim(filepath.Base(path), "0123456789."), "-")
	kind = op + " " + file
	c.counts[kind]++
	return kind, c.counts[kind]
}

// turns returns which of so many operations to fail: all, unless they are many or the job is large.
func turns(count int, large bool) (nths []int) {
	for nth := 1; nth <= count; nth++ {
		if nth == count || !large && (count <= 16 || nth <= 2 || nth == count/2) {
			nths = append(nths, nth)
		}
	}
	return nths
}

// An operation fails once, or from then on. The outcome is the right bytes, or that error and nothing left.
func TestEachFileOperationFails(t *testing.T) {
	t.Parallel()
	for i, in := range innerJobs {
		t.Run(in.name, func(t *testing.T) {
			longIf(t, i%2 == 1)
			t.Parallel()
			j, all := in.newJob(t), tally{counts: map[string]int{}}
			check(t, in.run(j, &notes{}, func(op, path string) error { all.add(op, path); return nil }))
			failures := 0
			for _, kind := range slices.Sorted(maps.Keys(all.counts)) {
				for _, nth := range turns(all.counts[kind], len(j.data().input) > len(small().input)) {
					for _, lasting := range []bool{false, true} {
						if in.failAt(j, kind, nth, lasting) {
							failures++
						}
					}
				}
			}
			t.Logf("%d failed jobs, from %v", failures, all.counts)
			if failures == 0 {
				t.Error("no fault took effect")
			}
		})
	}
}

func (in innerJob) failAt(j *testJob, kind string, nth int, lasting bool) (failed bool) {
	check(j.t, os.RemoveAll(filepath.Join(j.dir, "out")))
	seen, said := tally{counts: map[string]int{}}, &notes{}
	err := in.run(j, said, func(op, path string) error {
		if k, n := seen.add(op, path); k == kind && (n == nth || lasting && n > nth) {
			return syscall.EIO
		}
		return nil
	})
	what := fmt.Sprintf("%s, number %d, lasting %v, gave %v", kind, nth, lasting, err)
	left := contents(j.t, filepath.Join(j.dir, "out"))
	switch {
	case err != nil && (!strings.Contains(err.Error(), syscall.EIO.Error()) || !strings.Contains(err.Error(), j.dir)):
		j.t.Errorf("%s, which lacks the cause or the path", what)
	case err == nil && lasting && nth == 1 && !mayFail(kind, said):
		j.t.Errorf("%s: the error was swallowed", what)
	// Only an output whose directory could not be synced at the very end may stand, whole, after a failure.
	case err == nil ||
		strings.HasPrefix(kind, "sync directory") && (in.file || strings.Contains(err.Error(), "output is complete")):
		if !in.isRight(j) {
			j.t.Errorf("%s, and a wrong output", what)
		}
	case len(left) > 0:
		j.t.Errorf("%s, and left %q", what, left)
	}
	j.holdsNothing("tmp")
	return err != nil
}

// mayFail reports whether a job can do without an operation. Runs are closed when all their bytes have
// been read and checked, so a warning does for that.
func mayFail(kind string, said *notes) bool {
	warned := said.count(`warning: .*`+syscall.EIO.Error()) > 0
	return strings.HasPrefix(kind, "open direct") || kind == "close run" && warned
}

func TestPlainFileSystem(t *testing.T) {
	t.Parallel()
	for _, in := range innerJobs {
		in.cold = true
		j := in.newJob(t)
		err := in.run(j, &notes{}, func(op, path string) error {
			switch op {
			case "open direct", "sync directory":
				return syscall.EINVAL
			case "allocate", "write back", "evict":
				return syscall.EOPNOTSUPP
			case "close":
				// Such a file system would not have removed it.
				_, err := os.Stat(path)
				if err != nil {
					t.Errorf("%s: removed while open: %v", in.name, err)
				}
			}
			return nil
		})
		if err != nil || !in.isRight(j) {
			t.Errorf("%s: the output is wrong, or %v", in.name, err)
		}
	}
}
