package slurm

import (
	"fmt"
	"strings"
	"testing"
)

func TestAllocation(t *testing.T) {
	const job = "JOB_ID=7 JOB_NODELIST=n[1-2],big JOB_CPUS_PER_NODE="
	for env, want := range map[string]string{
		job + "2(x2),8":                  "[{n1 2 0} {n2 2 0} {big 8 0}] <nil>",
		job + "2(x3) MEM_PER_NODE=1":     "[{n1 2 1048576} {n2 2 1048576} {big 2 1048576}] <nil>",
		job + "1,2,4 MEM_PER_CPU=1":      "[{n1 1 1048576} {n2 2 2097152} {big 4 4194304}] <nil>",
		job + "2(x2)":                    "the cores of 3 nodes",
		job + "many":                     "the cores of 3 nodes",
		"JOB_ID=7 JOB_NODELIST=n[":       "SLURM_JOB_NODELIST",
		"CONF=/etc/slurm/elsewhere.conf": "only inside a Slurm allocation",
	} {
		variables := map[string]string{}
		for pair := range strings.FieldsSeq(env) {
			name, value, _ := strings.Cut(pair, "=")
			variables["SLURM_"+name] = value
		}
		nodes, err := allocation(func(name string) string { return variables[name] })
		if got := fmt.Sprint(nodes, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", env, got, want)
		}
	}
}

func TestRelaysAreUsedOnlyWherePortsAreScarce(t *testing.T) {
	for _, test := range []struct {
		ports       string
		nodes, want int
	}{{"0-0", 5000, 0}, {"", 5000, 0}, {"60001-61000", 100, 0}, {"60001-61000", 101, 11}, {"60001-61000", 5000, 71}} {
		config := "SrunEpilog              = (null)\nSrunPortRange           = " + test.ports + "\n"
		if got := groupSize(config, test.nodes); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestSrunGetsNoOptionsFromTheEnvironment(t *testing.T) {
	for names, want := range map[string]bool{
		"SLURM_GPUS SLURM_GPUS_PER_TASK SLURM_DEBUG SLURM_NTASKS_PER_GPU SLURM_MEM_PER_CPU SLURM_EXACT": true,
		"SLURM_HINT SLURM_TRES_PER_TASK SLURM_LABELIO SLURMD_DEBUG SRUN_OUTPUT SLURM_NOT_INVENTED_YET":  true,
		"SLURM_JOB_ID SLURM_JOB_NODELIST SLURM_CONF SLURM_CONF_SERVER SLURM_JWT PATH HOME":              false,
	} {
		for name := range strings.FieldsSeq(names) {
			if shapesStep(name+"=1") != want {
				t.Errorf("%s: is it kept from srun? want %v", name, want)
			}
		}
	}
}
