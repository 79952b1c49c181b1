package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// ErrNoAllocation is Slurm's error outside salloc and sbatch.
var ErrNoAllocation = errors.New("--slurm works only inside a Slurm allocation; try: salloc --nodes 4 --exclusive dsort bench --slurm")

// node is what an allocation grants on one host.
type node struct {
	name   string
	cores  int
	memory int64
}

// Slurm returns the nodes of the allocation that this process runs in, with the cores and memory
// that it grants on each. Every process is a job step of its own, started by srun.
func Slurm(ctx context.Context) ([]*Host, error) {
	nodes, err := allocation(os.Getenv)
	if err != nil {
		return nil, err
	}
	srun, err := exec.LookPath("srun")
	if err != nil {
		return nil, fmt.Errorf("--slurm needs srun: %w", err)
	}
	f, err := newFleet()
	if err != nil {
		return nil, err
	}
	env := slices.DeleteFunc(os.Environ(), shapesStep)
	hosts := make([]*Host, len(nodes))
	for i, n := range nodes {
		hosts[i] = f.host(n.name, func() *exec.Cmd {
			cmd := exec.Command(srun, "--job-name=dsort", "--nodes=1", "--ntasks=1", "--nodelist="+n.name,
				fmt.Sprint("--cpus-per-task=", n.cores), "--overlap", "--mpi=none", "--export=ALL", "--quiet", "/bin/sh")
			cmd.Env = env
			return cmd
		})
		hosts[i].Cores, hosts[i].Memory = n.cores, n.memory
	}
	return hosts, ctx.Err()
}

// shapesStep reports whether a variable would make srun lay out other tasks than the one asked
// for, or redirect or label its streams.
func shapesStep(variable string) bool {
	return slices.ContainsFunc([]string{
		"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_DISTRIBUTION", "SLURM_CPU_BIND",
		"SLURM_HOSTFILE", "SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE",
		"SRUN_INPUT", "SRUN_OUTPUT", "SRUN_ERROR", "SLURM_EXCLUSIVE",
	}, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}

// allocation reads the variables that salloc and sbatch set.
func allocation(getenv func(string) string) ([]node, error) {
	list := getenv("SLURM_JOB_NODELIST")
	if getenv("SLURM_JOB_ID") == "" || list == "" {
		return nil, ErrNoAllocation
	}
	names, err := ParseHosts(list)
	if err != nil {
		return nil, fmt.Errorf("SLURM_JOB_NODELIST: %w", err)
	}
	counts := getenv("SLURM_JOB_CPUS_PER_NODE")
	cores := parseCounts(counts)
	if len(cores) != len(names) {
		return nil, fmt.Errorf("SLURM_JOB_CPUS_PER_NODE is %q, which does not give the cores of %d nodes", counts, len(names))
	}
	// Both are in MiB. Unset or zero, they grant the whole node.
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
		if countErr != nil || timesErr != nil || count == 0 || len(counts)+int(times) > MaxHosts {
			return nil
		}
		counts = append(counts, slices.Repeat([]int{int(count)}, int(times))...)
	}
	return counts
}
