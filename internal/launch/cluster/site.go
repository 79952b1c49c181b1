package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/install"
	"github.com/dsort/dsort/internal/launch/kube"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/slurm"
	"github.com/dsort/dsort/internal/launch/ssh"
	"github.com/dsort/dsort/internal/mem"
)

const maxWorkersPerHost = 1024

// Site is where workers run, and with what. Zero values mean the defaults.
type Site struct {
	// Hosts are reached by ssh. With neither them, Slurm nor Kube, workers run on this host.
	Hosts []string
	Slurm bool
	Kube  *kube.Options
	// UsesStore gives the hosts what this process's environment says of an object store.
	UsesStore bool
	// RemoteBinaries are builds of this program for hosts that cannot run this one.
	RemoteBinaries []string
	// ServeInProcess, unless nil, is agent.ServeInProcess, and runs the agents of this host as goroutines. That spares
	// a user's program more calls of its main, but nobody cleans up if this process is killed.
	ServeInProcess func(in io.Reader, out io.Writer) error
	// ByNode keeps each worker, and its agent, to one NUMA node, if a host's workers divide evenly among its nodes.
	ByNode bool
	// LeavesOut goes on without the hosts that fail a check, and without the directories that a host cannot use.
	LeavesOut bool
	call.Paths
	Memory                                   int64
	Threads                                  int
	JoinTimeout, WorkerTimeout, StallTimeout time.Duration
}

// choice is a launcher, with the flag that asks for it.
type choice struct {
	flag string
	launcher.Launcher
}

// launchers returns the launchers that the site asks for. This is where a new launcher is named.
func (s *Site) launchers() (chosen []choice) {
	if len(s.Hosts) > 0 {
		chosen = append(chosen, choice{"--hosts", ssh.Launcher(s.Hosts)})
	}
	if s.Slurm {
		chosen = append(chosen, choice{"--slurm", slurm.Launcher{}})
	}
	if s.Kube != nil {
		chosen = append(chosen, choice{"--kube", &kube.Launcher{Options: *s.Kube}})
	}
	return chosen
}

// IsLocal reports whether all workers run on this host.
func (s *Site) IsLocal() bool { return len(s.launchers()) == 0 }

// Manifests returns what a cluster of so many pods would create.
func (s *Site) Manifests(workers int) ([]byte, error) {
	installer, err := install.New(s.RemoteBinaries)
	if err != nil {
		return nil, err
	}
	return s.Kube.Manifest(context.Background(), launcher.Request{
		Workers: workers, Installer: installer, JoinTimeout: cmp.Or(s.JoinTimeout, protocol.DefaultJoinTimeout),
	})
}

// Check refuses settings, and numbers of workers, that no hosts could run.
func (s *Site) Check(workers ...int) error {
	chosen := s.launchers()
	switch {
	case len(chosen) > 1:
		return fmt.Errorf("%s and %s both say where to run; give one of them", chosen[0].flag, chosen[1].flag)
	case s.IsLocal() && len(s.RemoteBinaries) > 0:
		return errors.New("--remote-binary is for other hosts; it needs --hosts, --slurm or --kube")
	case slices.Contains(slices.Concat(s.Dirs, s.Tmp, s.Inputs, s.RemoteBinaries), ""):
		return errors.New("a path is empty; write . for the current directory")
	case s.Memory != 0 && s.Memory < mem.MinBudget:
		return errors.New("--memory is too little; give at least 64MB")
	case s.Threads < 0 || min(s.JoinTimeout, s.WorkerTimeout, s.StallTimeout) < 0:
		return errors.New("--threads and the timeouts must not be negative")
	case s.IsLocal():
		return checkWorkers(1, workers...)
	}
	return errors.Join(checkWorkers(cmp.Or(len(s.Hosts), job.MaxWorkers), workers...), chosen[0].Check())
}

// MakeInputsAbsolute readies inputs on shared storage for other hosts, which have other working directories.
func (s *Site) MakeInputsAbsolute() (err error) {
	s.Inputs = slices.Clone(s.Inputs)
	for i := 0; i < len(s.Inputs) && err == nil && !s.IsLocal(); i++ {
		if !location.IsObject(s.Inputs[i]) {
			s.Inputs[i], err = filepath.Abs(s.Inputs[i])
		}
	}
	return err
}

func checkWorkers(hosts int, counts ...int) error {
	most := min(hosts*maxWorkersPerHost, job.MaxWorkers)
	for _, n := range counts {
		if n < 1 || n > most {
			return fmt.Errorf("--workers %d is not between 1 and %d", n, most)
		}
	}
	return nil
}
