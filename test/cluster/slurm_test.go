//go:build linux && cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dsort/dsort/test/testhosts"
)

func TestSlurmOutsideAnAllocation(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySlurm, testhosts.Options{Hosts: 1})
	said := start(t, s.Hosts[0], nil, dsort, "bench", "--slurm", "--dir", s.disk).wantExit(1)
	wantText(t, said, "inside a Slurm allocation", "salloc")
	must(t, s.leftovers())
}

// benchIn runs a small benchmark under salloc, whose own arguments are the words of request.
func (s *site) benchIn(request string) *process {
	s.t.Helper()
	line := append(strings.Fields(request),
		dsort, "bench", "--slurm", "--dir", s.disk, "--size=6MB", "--no-probe", "--json=result.json")
	return start(s.t, s.Hosts[0], []string{"SLURM_LABELIO=1"}, "salloc", line...)
}

func TestWorkersFollowTheAllocation(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySlurm, testhosts.Options{Hosts: 3})
	for _, c := range []struct {
		request, hosts string
		threads        int
		granted        int64
	}{
		{"--nodelist=node[2-3] --nodes=2 --ntasks-per-node=1 --mem=400", "node2,node3", 1, 400 << 20},
		{"--nodelist=node[1,3] -N2 --ntasks-per-node=2 --cpus-per-task=2 --mem-per-cpu=75",
			"node1,node3", 0, 300 << 20},
	} {
		trial := s.wantValid(s.benchIn(c.request))
		wantHosts(t, trial, c.hosts)
		for _, w := range trial.Workers {
			if w.Memory != c.granted/2 || c.threads > 0 && w.Threads != c.threads {
				t.Errorf("%s: %s has %d threads and %d bytes", c.request, w.Host.Name, w.Threads, w.Memory)
			}
		}
	}
}

// The job's own variables, and the user's, are srun's options too.
func TestVariablesOfTheJobDoNotShapeItsSteps(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySlurm, testhosts.Options{Hosts: 2})
	p := s.benchIn(`--nodes=2 --mem=400 env SLURM_GPUS=8 SLURM_DEBUG=1 SLURM_NTASKS_PER_GPU=2 SLURM_EXACT=1
		SLURM_MEM_PER_CPU=9999 SLURM_GRES=gpu:4 SLURM_HINT=nomultithread SLURM_BCAST=/none SLURM_REMOTE_CWD=/none`)
	wantHosts(t, s.wantValid(p), "node1,node2")
}

// newSlurmSite is newSite with further lines for slurm.conf.
func newSlurmSite(t *testing.T, hosts int, settings ...string) *site {
	s := &site{Cluster: newCluster(t, testhosts.Options{Hosts: hosts}), t: t, launcher: bySlurm, program: dsort}
	s.disk = filepath.Join(s.Dir, "disk")
	for _, h := range s.Hosts {
		must(t, h.Tmpfs(s.disk, 1<<30))
	}
	must(t, s.StartSlurm(settings...))
	return s
}

func TestALongPrologIsAwaited(t *testing.T) {
	t.Parallel()
	prolog := filepath.Join(t.TempDir(), "prolog")
	must(t, os.WriteFile(prolog, []byte("#!/bin/sh\nexec /bin/sleep 33\n"), 0o700))
	s := newSlurmSite(t, 2, "Prolog="+prolog)
	wantHosts(t, s.wantValid(s.start("bench", "--size=6MB", "--no-probe")), "node1,node2")
}

// The ports are too few for a step on each node, let alone one for each worker.
func TestStepsKeepWithinTheirPorts(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, 8, "SrunPortRange=60001-60031")
	if trial := s.wantValid(s.start("bench", "--size=6MB", "--no-probe", "--workers=9")); len(trial.Workers) != 9 {
		t.Errorf("it ran on %d workers", len(trial.Workers))
	}
}

// submit runs the example batch script as job 1.
func (s *site) submit(flags ...string) *process {
	s.t.Helper()
	script, err := filepath.Abs("../../examples/slurm/bench.sbatch")
	must(s.t, err)
	line := []string{"--wait", fmt.Sprint("--nodes=", len(s.Hosts)), script, "--dir", s.disk, "--no-probe"}
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Log(s.batchOutput())
		}
	})
	return start(s.t, s.Hosts[0], []string{"DSORT=" + dsort}, "sbatch", append(line, flags...)...)
}

func (s *site) batchOutput() string {
	text, _ := os.ReadFile(filepath.Join(s.Hosts[0].Dir, "dsort-1.out")) // missing until the job starts
	return string(text)
}

func TestExampleBatchScript(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySlurm, testhosts.Options{Hosts: 2})
	s.submit("--size", "6MB", "--trials", "1").wantExit(0)
	must(t, s.leftovers())
	wantHosts(t, readTrial(t, filepath.Join(s.Hosts[0].Dir, "dsort-1.json")), "node1,node2")
	wantText(t, s.batchOutput(), "Sorted 6.00 MB")
}

func TestSlurmEndsTheJob(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]string{
		"scancel": "scancel 1",
		// Slurm looks at time limits twice a minute, and the example asks for a warning a minute ahead. With a nearer
		// limit, Slurm would send two signals in a row, and the second would end dsort before it has said anything.
		"time limit": "scontrol update job 1 EndTime=now+59",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, bySlurm, testhosts.Options{Hosts: 2, Rate: slowLink / 10})
			s.submit("--size", "100MB")
			awaitShuffle(t, s.Hosts[1], 400_000)
			pidOf(t, s.Hosts[1], "worker")
			start(t, s.Hosts[0], nil, "sh", "-c", end).wantExit(0)
			await(t, s.leftovers)
			wantText(t, s.batchOutput(), "dsort: stopped")
		})
	}
}
