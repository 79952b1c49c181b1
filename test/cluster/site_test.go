//go:build linux && cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

// launcher is how dsort reaches the hosts.
type launcher string

const (
	bySSH   launcher = "ssh"
	bySlurm launcher = "slurm"
)

// site is a cluster for bench, probe and mr, which are started on its first host.
type site struct {
	*testhosts.Cluster
	t        *testing.T
	launcher launcher
	program  string
	// disk is a path at which each host has a file system of its own.
	disk string
}

func newSite(t *testing.T, by launcher, options testhosts.Options) *site {
	t.Helper()
	s := &site{Cluster: newCluster(t, options), t: t, launcher: by, program: dsort}
	s.disk = filepath.Join(s.Dir, "disk")
	for _, h := range s.Hosts {
		must(t, h.Tmpfs(s.disk, 1<<30))
	}
	if by == bySlurm {
		must(t, s.StartSlurm())
	} else {
		must(t, s.StartSSH())
	}
	return s
}

func eachLauncher(t *testing.T, test func(t *testing.T, by launcher)) {
	for _, by := range []launcher{bySSH, bySlurm} {
		t.Run(string(by), func(t *testing.T) {
			t.Parallel()
			test(t, by)
		})
	}
}

// start runs bench or probe on every host's own disk.
func (s *site) start(command string, flags ...string) *process {
	s.t.Helper()
	return s.launch(append([]string{command, "--dir", s.disk}, flags...)...)
}

// launch runs the program with workers on every host. Under Slurm, each node grants 1 core and 400 MiB.
func (s *site) launch(args ...string) *process {
	s.t.Helper()
	args = append(args, "--json", "result.json")
	if s.launcher == bySSH {
		return start(s.t, s.Hosts[0], nil, s.program, append(args, "--hosts", s.HostList())...)
	}
	salloc := []string{fmt.Sprint("--nodes=", len(s.Hosts)), "--ntasks-per-node=1", "--mem=400", s.program}
	return start(s.t, s.Hosts[0], nil, "salloc", slices.Concat(salloc, args, []string{"--slurm"})...)
}

// startSlowBench returns early in a shuffle. Over slow links, about seven seconds of that are left.
func (s *site) startSlowBench(flags ...string) *process {
	s.t.Helper()
	p := s.start("bench", append(flags, "--no-probe", fmt.Sprint("--size=", 3*len(s.Hosts)*share, "B"))...)
	p.awaitText(&p.stderr, "merge")
	awaitShuffle(s.t, s.Hosts[1], 300_000)
	return p
}

// wantValid waits for a benchmark to succeed and clean up.
func (s *site) wantValid(p *process) *resultfile.Trial {
	s.t.Helper()
	trial := s.wantSuccess(p)
	if trial.Valid == nil || !*trial.Valid || trial.Records == 0 {
		s.t.Errorf("%d records, and not found valid", trial.Records)
	}
	return trial
}

func (s *site) wantSuccess(p *process) *resultfile.Trial {
	s.t.Helper()
	p.wantExit(0)
	must(s.t, s.leftovers())
	return readTrial(s.t, filepath.Join(s.Hosts[0].Dir, "result.json"))
}

// leftovers names a file or a process of dsort's, if there is one on any host.
func (s *site) leftovers() error {
	for _, h := range s.Hosts {
		files, err := os.ReadDir(h.Path(s.disk))
		must(s.t, err)
		if len(files) > 0 {
			return fmt.Errorf("%s is left with %v", h.Name, files)
		}
		for _, p := range processesOf(s.t, h) {
			if name := filepath.Base(p.Args[0]); strings.HasPrefix(name, "dsort") || name == "ssh" || name == "srun" {
				return fmt.Errorf("%s still runs %q", h.Name, p.Args)
			}
		}
	}
	return nil
}

func processesOf(t *testing.T, h *testhosts.Host) []testhosts.Process {
	t.Helper()
	list, err := h.Processes()
	must(t, err)
	return list
}

// pidOf finds the process that runs a dsort command on a host.
func pidOf(t *testing.T, h *testhosts.Host, command string) int {
	t.Helper()
	list := processesOf(t, h)
	i := slices.IndexFunc(list, func(p testhosts.Process) bool { return len(p.Args) > 1 && p.Args[1] == command })
	if i < 0 {
		t.Fatalf("%s runs no %s, but %v", h.Name, command, list)
	}
	return list[i].PID
}

func wantHosts(t *testing.T, trial *resultfile.Trial, want string) {
	t.Helper()
	var names []string
	for _, w := range trial.Workers {
		names = append(names, w.Host.Name)
	}
	if got := strings.Join(names, ","); got != want {
		t.Errorf("the workers ran on %s, want %s", got, want)
	}
}
