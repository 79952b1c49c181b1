package call

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"
)

// WorkerFlags are the flags of "dsort worker" that a cluster gives to its workers.
type WorkerFlags struct {
	JoinTimeout, StallTimeout time.Duration
	Memory                    int64
	Threads                   int
	Tmp, Inputs, Outputs      []string
}

// Args returns the flags as arguments.
func (w WorkerFlags) Args() []string {
	args := []string{
		fmt.Sprint("--join-timeout=", w.JoinTimeout), fmt.Sprint("--stall-timeout=", w.StallTimeout),
		fmt.Sprintf("--memory=%dB", w.Memory), fmt.Sprint("--threads=", w.Threads),
	}
	add := func(flag string, paths []string) {
		for _, path := range paths {
			args = append(args, flag, path)
		}
	}
	add("--tmp", w.Tmp)
	add("-I", w.Inputs)
	add("-O", w.Outputs)
	return args
}

// ParseWorkerFlags reads what Args returned, for a program that has no worker command.
func ParseWorkerFlags(args []string) (w WorkerFlags, _ error) {
	flags := pflag.NewFlagSet("worker", pflag.ContinueOnError)
	flags.DurationVar(&w.JoinTimeout, "join-timeout", 0, "")
	flags.DurationVar(&w.StallTimeout, "stall-timeout", 0, "")
	flags.Func("memory", "", func(text string) error {
		_, err := fmt.Sscanf(text, "%dB", &w.Memory)
		return err
	})
	flags.IntVar(&w.Threads, "threads", 0, "")
	flags.StringArrayVar(&w.Tmp, "tmp", nil, "")
	flags.StringArrayVarP(&w.Inputs, "input", "I", nil, "")
	flags.StringArrayVarP(&w.Outputs, "output", "O", nil, "")
	err := flags.Parse(args)
	return w, err
}
