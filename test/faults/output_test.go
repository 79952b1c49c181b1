package faults_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func requireContent(t *testing.T, path string, want []byte) {
	t.Helper()
	if !bytes.Equal(readFile(t, path), want) {
		t.Errorf("%s has changed", path)
	}
}

// Each bindfs mount has locks of its own, as each host has on NFS.
func TestRestartSparesPeersInTheSameDirectory(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shares: []int{1, 1}})
	common := filepath.Join(j.dir, "common")
	for i := range j.workers {
		mountFUSE(t, common, j.path("out", i))
	}
	held := j.startHeld(inMerge)
	j.master.until("the peer's partition", func() bool { return len(glob(t, common, "partition.*")) > 0 })
	held.kill()
	j.startWorker(0)
	j.master.succeeds()
	for _, w := range j.workers {
		w.succeeds()
	}
	if !bytes.Equal(readPartitions(t, common), j.data().sorted) {
		t.Error("the output is not the stable sort of the input")
	}
}

func TestResultFileIsAWorkersInput(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	input := filepath.Join(j.path("in", 1), "data")
	before := readFile(t, input)
	j.startMaster("--json", input, "--force")
	j.startWorker(1).fails()
	j.master.fails(`the master would replace \S+/in/1/data, which worker \S+/out/1 reads`)
	requireContent(t, input, before)
	if left := contents(t, j.path("in", 1)); len(left) != 1 {
		t.Errorf("the input's directory holds %q", left)
	}
}

func TestOldOutputIsAnotherWorkersInput(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shares: []int{1, 1}})
	old := filepath.Join(j.path("out", 0), "partition.000000")
	writeFile(t, old, tiny().sorted)
	j.startMaster("--force")
	j.startWorker(0)
	j.startWorker(1, "-I", j.path("out", 0))
	j.master.fails(`worker \S+/out/0 would replace partition.000000, which worker \S+/out/1 reads`)
	for _, w := range j.workers {
		w.fails()
	}
	requireContent(t, old, tiny().sorted)
	if j.trial().Error == nil {
		t.Error("the result file has no error")
	}
}

func TestCommittedPartitionIsHarmed(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(path string) error{
		"removed": os.Remove,
		"cut":     func(path string) error { return os.Truncate(path, 100) },
	} {
		for _, setup := range everySetup[1:3] {
			t.Run(fmt.Sprintf("%s,%v", name, setup), func(t *testing.T) {
				t.Parallel()
				j := newJob(t, setup)
				held := j.startHeld(pastCommit, "--validate=false")
				victim := filepath.Join(j.path("out", 1), "partition.000001")
				if j.shared {
					victim = filepath.Join(j.dir, "out", "partition.000001")
				}
				j.master.until("its commit", func() bool { return len(glob(t, victim, "")) > 0 })
				check(t, harm(victim))
				held.release()
				// One that is harmed in the very moment of its commit is made again.
				if j.master.wait() != 0 {
					// What is not as it was committed is not the job's to remove, and so its directory stays marked.
					for _, w := range j.workers {
						w.wait()
					}
					if os.Remove(victim) == nil {
						j.removeMarker(filepath.Dir(victim))
					}
					j.everyoneFails(`partition.000001 was removed or changed`)
				} else if !j.outputIsRight() {
					t.Error("the job succeeded without its output")
				}
			})
		}
	}
}

func TestPartitionAppearsDuringTheJob(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"partition.000000", "partition.000077"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{})
			held := j.startHeld(inMerge)
			theirs := filepath.Join(j.path("out", 0), name)
			writeFile(t, theirs, []byte("another job's"))
			held.release()
			j.master.fails(name + " appeared during the job")
			for _, w := range j.workers {
				w.fails()
			}
			requireContent(t, theirs, []byte("another job's"))
			check(t, os.Remove(theirs))
			j.holdsNothing("out")
		})
	}
}

func TestForceKeepsModes(t *testing.T) {
	t.Parallel()
	modes := []fs.FileMode{0o600, 0o640}
	for _, setup := range everySetup[1:3] {
		t.Run(setup.String(), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup)
			place := func(i int) string {
				if j.shared {
					return fmt.Sprintf("%s/out/partition.%06d", j.dir, i)
				}
				return fmt.Sprintf("%s/partition.%06d", j.path("out", i), i)
			}
			for i, mode := range modes {
				writeFile(t, place(i), nil)
				check(t, os.Chmod(place(i), mode))
			}
			j.startMaster("--force")
			j.startRest()
			j.everyoneSucceeds()
			for i, mode := range modes {
				if info, err := os.Stat(place(i)); err != nil || info.Mode() != mode {
					t.Errorf("%s lacks the mode %v: %v, %v", place(i), mode, info, err)
				}
			}
		})
	}
}
