package launch

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/kube"
	"github.com/dsort/dsort/internal/mem"
)

const maxWorkersPerHost = 1024

// Site is where workers run, and with what. Zero values mean the defaults.
type Site struct {
	// Hosts are reached by ssh. With neither them, Slurm nor Kube, workers run on this host.
	Hosts []string
	Slurm bool
	Kube  *kube.Options
	// RemoteBinaries are builds of this program for hosts that cannot run this one.
	RemoteBinaries []string
	// AgentsInProcess runs the agents of this host as goroutines, without an Extension. That spares a user's
	// program more runs of its main, but nobody cleans up if this process is killed.
	AgentsInProcess bool
	// ByNode keeps each worker, and its agent, to one NUMA node, if a host's workers divide evenly among its nodes.
	ByNode bool
	Paths
	Memory                                   int64
	Threads                                  int
	JoinTimeout, WorkerTimeout, StallTimeout time.Duration
}

// IsLocal reports whether all workers run on this host.
func (s *Site) IsLocal() bool { return len(s.Hosts) == 0 && !s.Slurm && s.Kube == nil }

// Check refuses settings, and numbers of workers, that no hosts could run.
func (s *Site) Check(workers ...int) error {
	switch {
	case len(s.Hosts) > 0 && s.Slurm:
		return errors.New("--hosts and --slurm both say where to run; give one of them")
	case s.Kube != nil && (len(s.Hosts) > 0 || s.Slurm):
		return errors.New("--kube says where to run; drop it, or --hosts and --slurm")
	case s.IsLocal() && len(s.RemoteBinaries) > 0:
		return errors.New("--remote-binary is for other hosts; it needs --hosts, --slurm or --kube")
	case slices.Contains(slices.Concat(s.Dirs, s.Tmp, s.Inputs, s.RemoteBinaries), ""):
		return errors.New("a path is empty; write . for the current directory")
	case s.Memory != 0 && s.Memory < mem.MinBudget:
		return errors.New("--memory is too little; give at least 64MB")
	case s.Threads < 0 || min(s.JoinTimeout, s.WorkerTimeout, s.StallTimeout) < 0:
		return errors.New("--threads and the timeouts must not be negative")
	case s.Kube != nil:
		return errors.Join(checkWorkers(job.MaxWorkers, workers...), s.Kube.Check())
	case s.Slurm:
		return checkWorkers(job.MaxWorkers, workers...)
	}
	return checkWorkers(max(len(s.Hosts), 1), workers...)
}

// MakeInputsAbsolute readies inputs on shared storage for other hosts, which have other working directories.
func (s *Site) MakeInputsAbsolute() (err error) {
	s.Inputs = slices.Clone(s.Inputs)
	for i := 0; i < len(s.Inputs) && err == nil && !s.IsLocal(); i++ {
		s.Inputs[i], err = filepath.Abs(s.Inputs[i])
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
