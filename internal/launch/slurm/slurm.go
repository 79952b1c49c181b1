// Package slurm is the launcher for the nodes of a Slurm allocation.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/launch/install"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/launch/relay"
)

var errNoAllocation = errors.New(
	"--slurm works only inside a Slurm allocation; try: salloc --nodes 4 --exclusive dsort bench --slurm")

// node is what an allocation grants on one host.
type node struct {
	name   string
	cores  int
	memory int64
}

// Launcher uses every node of the allocation that this process runs in. Each program that it starts is a job step.
type Launcher struct{}

func (Launcher) Check() error                { return nil }
func (Launcher) Close(context.Context) error { return nil }

func (Launcher) Open(ctx context.Context, request launcher.Request) ([]*launcher.Machine, error) {
	nodes, err := allocation(os.Getenv)
	if err != nil {
		return nil, err
	}
	srun, err := exec.LookPath("srun")
	if err != nil {
		return nil, fmt.Errorf("--slurm needs srun: %w", err)
	}
	steps := &steps{Request: request, srun: srun, env: slices.DeleteFunc(os.Environ(), shapesStep)}
	perRelay := groupSize(readConfig(ctx), len(nodes))
	var shared *relay.Relay
	machines := make([]*launcher.Machine, len(nodes))
	for i, n := range nodes {
		machines[i] = &launcher.Machine{
			Name: n.name, Start: steps.direct(n), Grant: launcher.Grant{Cores: n.cores, Memory: n.memory},
		}
		if perRelay > 0 {
			if i%perRelay == 0 {
				shared = relay.New(request.SilenceTimeout)
			}
			machines[i].Start = steps.through(shared, n)
		}
	}
	return machines, nil
}

// steps starts programs as job steps. The first step on a node waits for its Prolog, which may take minutes.
type steps struct {
	launcher.Request
	srun string
	env  []string
}

// direct runs srun on this host.
func (s *steps) direct(n node) launcher.StartFunc {
	return func(ctx context.Context, args ...string) (*process.Process, error) {
		cmd := exec.Command(s.srun, n.srunArgs()...)
		cmd.Env = s.env
		start := func() (*process.Process, error) { return process.Start(cmd) }
		return s.Installer.StartIn(ctx, install.Shell{Start: start, Queued: s.JoinTimeout}, args...)
	}
}

// through has a relay run srun. The relay is on the node that first needs it.
func (s *steps) through(shared *relay.Relay, n node) launcher.StartFunc {
	return func(ctx context.Context, args ...string) (*process.Process, error) {
		start := func() (*process.Process, error) {
			// Otherwise each node of the group would wait in turn for a relay that does not start.
			ctx, cancel := context.WithTimeoutCause(ctx, s.JoinTimeout,
				fmt.Errorf("no step has started within %v; raise --join-timeout", s.JoinTimeout))
			defer cancel()
			srun := relay.Command{Program: "srun", Args: n.srunArgs(), Env: s.env}
			return shared.Start(ctx, relay.On(s.direct(n)), srun)
		}
		return s.Installer.StartIn(ctx, install.Shell{Start: start, Queued: s.JoinTimeout}, args...)
	}
}

func (n node) srunArgs() []string {
	return []string{
		"--job-name=dsort", "--nodes=1", "--ntasks=1", "--nodelist=" + n.name, fmt.Sprint("--cpus-per-task=", n.cores),
		"--overlap", "--gres=none", "--mpi=none", "--export=ALL", "--quiet", "/bin/sh",
	}
}

// passedToSrun has the prefixes of the variables that say which job a step belongs to, how to reach its
// controller, and in what surroundings its tasks run.
var passedToSrun = []string{
	"SLURM_JOB", "SLURM_ARRAY_", "SLURM_HET_SIZE", "SLURM_SUBMIT_", "SLURM_NODELIST", "SLURM_NODE_ALIASES",
	"SLURM_CONF", "SLURM_JWT", "SLURM_SACK_", "SLURM_CLUSTERS", "SLURM_CLUSTER_NAME", "SLURM_WORKING_CLUSTER",
	"SLURM_STEPMGR", "SLURM_SPANK_", "SLURM_RLIMIT_", "SLURM_UMASK", "SLURM_NETWORK", "SLURM_CPU_FREQ_REQ",
	"SLURM_CONTAINER", "SRUN_CONTAINER",
}

// shapesStep reports whether srun might take a variable for an option. It has about a hundred of those, and each
// release adds some. Most describe the whole job's tasks, GPUs or streams, and contradict a step of one task.
func shapesStep(variable string) bool {
	starts := func(prefix string) bool { return strings.HasPrefix(variable, prefix) }
	return (starts("SLURM_") || starts("SLURMD_") || starts("SRUN_")) && !slices.ContainsFunc(passedToSrun, starts)
}

// allocation reads the variables that salloc and sbatch set.
func allocation(getenv func(string) string) ([]node, error) {
	list := getenv("SLURM_JOB_NODELIST")
	if getenv("SLURM_JOB_ID") == "" || list == "" {
		return nil, errNoAllocation
	}
	names, err := hostlist.Parse(list)
	if err != nil {
		return nil, fmt.Errorf("SLURM_JOB_NODELIST: %w", err)
	}
	counts := getenv("SLURM_JOB_CPUS_PER_NODE")
	cores := parseCounts(counts)
	if len(cores) != len(names) {
		return nil, fmt.Errorf("SLURM_JOB_CPUS_PER_NODE is %q, not the cores of %d nodes", counts, len(names))
	}
	// Both variables are in MiB. If they are unset or zero, the job has all of the memory.
	perNode, _ := strconv.ParseUint(getenv("SLURM_MEM_PER_NODE"), 10, 32)
	perCore, _ := strconv.ParseUint(getenv("SLURM_MEM_PER_CPU"), 10, 32)
	nodes := make([]node, len(names))
	for i, name := range names {
		nodes[i] = node{name: name, cores: cores[i], memory: int64(perNode) << 20}
		if perNode == 0 {
			nodes[i].memory = int64(perCore) * int64(cores[i]) << 20
		}
	}
	return nodes, nil
}

// parseCounts expands Slurm's 72(x2),36 to 72, 72, 36. It returns nil for anything else.
func parseCounts(text string) (counts []int) {
	for item := range strings.SplitSeq(text, ",") {
		countText, timesText, repeated := strings.Cut(strings.TrimSuffix(item, ")"), "(x")
		if !repeated {
			timesText = "1"
		}
		count, countErr := strconv.ParseUint(countText, 10, 16)
		times, timesErr := strconv.ParseUint(timesText, 10, 16)
		if countErr != nil || timesErr != nil || count == 0 || len(counts)+int(times) > hostlist.MaxHosts {
			return nil
		}
		counts = append(counts, slices.Repeat([]int{int(count)}, int(times))...)
	}
	return counts
}
