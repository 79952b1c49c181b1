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
	"github.com/dsort/dsort/internal/launch/launcher"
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

func (Launcher) Open(_ context.Context, request launcher.Request) ([]*launcher.Machine, error) {
	nodes, err := allocation(os.Getenv)
	if err != nil {
		return nil, err
	}
	srun, err := exec.LookPath("srun")
	if err != nil {
		return nil, fmt.Errorf("--slurm needs srun: %w", err)
	}
	env := slices.DeleteFunc(os.Environ(), shapesStep)
	machines := make([]*launcher.Machine, len(nodes))
	for i, n := range nodes {
		machines[i] = request.Through(n.name, func() *exec.Cmd {
			cmd := exec.Command(srun, "--job-name=dsort", "--nodes=1", "--ntasks=1", "--nodelist="+n.name,
				fmt.Sprint("--cpus-per-task=", n.cores), "--overlap", "--gres=none", "--mpi=none", "--export=ALL",
				"--quiet", "/bin/sh")
			cmd.Env = env
			return cmd
		})
		machines[i].Grant = launcher.Grant{Cores: n.cores, Memory: n.memory}
	}
	return machines, nil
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
