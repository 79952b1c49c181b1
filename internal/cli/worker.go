package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/cluster"
)

// WorkerCommand returns the command that joins a master's job, if it is of one of these kinds.
func WorkerCommand(kinds ...cluster.Kind) *cobra.Command {
	var (
		resources                  Resources
		outputs                    []string
		listen, advertise, network string
		tokenFile                  string
		config                     cluster.WorkerConfig
	)
	cmd := &cobra.Command{
		Use:   "worker HOST:PORT [-I DIR... -O DIR]",
		Short: "Join a master's job",
		Long: "Worker joins the master at HOST:PORT, and exits 0 if the job succeeds. With -I and -O it works on its\n" +
			"own disks; without them, on the master's shared storage. If it dies, start it again the same way.",
		Args: cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	inputs := &pathList{flags: flags}
	flags.VarP(inputs, "input", "I", "this worker's input; several files or directories may follow")
	flags.StringArrayVarP(&outputs, "output", "O", nil, "`DIR` for this worker's output; repeat it for several disks")
	flags.StringVar(&listen, "listen", "", "`HOST:PORT` for its peers (default: a free port)")
	flags.StringVar(&advertise, "advertise", "", "the `HOST` by which peers reach it (default: the address from which it reached the master)")
	flags.Var(Timeout(&config.JoinTimeout, cluster.DefaultJoinTimeout), "join-timeout", "how long to wait for the master to start")
	NetworkFlag(flags, &network)
	tokenFlag(flags, &tokenFile)
	resources.AddFlags(flags)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		paths, rest := inputs.claim(args)
		switch {
		case len(rest) != 1:
			return Usagef("give the master's HOST:PORT first, and inputs after -I")
		case len(paths) > 0 && len(outputs) == 0:
			return Usagef("-I needs -O, the directory for this worker's output")
		}
		err := cmp.Or(CheckPaths(slices.Concat(rest, paths, outputs)...), checkAddress("the master's address", rest[0]),
			checkAddress("--listen", listen), resources.Settle(1))
		if err != nil {
			return err
		}
		w := resources.Worker()
		w.Kinds, w.Master, w.Inputs, w.Outputs = kinds, rest[0], paths, outputs
		w.Listen, w.Advertise, w.Network, w.JoinTimeout = listen, advertise, network, config.JoinTimeout
		w.Note = func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), text) }
		if w.Token, _, err = auth.Load(tokenFile); err != nil {
			return err
		}
		return cluster.RunWorker(cmd.Context(), w)
	}
	return cmd
}

// pathList is a flag that also takes the plain arguments that follow it, in the order typed.
type pathList struct {
	flags *pflag.FlagSet
	paths []string
	// after has the number of plain arguments that came before each path.
	after []int
}

func (l *pathList) Set(path string) error {
	l.paths, l.after = append(l.paths, path), append(l.after, l.flags.NArg())
	return nil
}

func (*pathList) String() string { return "" }
func (*pathList) Type() string   { return "DIR" }

// claim returns the flag's paths, and the arguments that came before it. If there are none, the last is left over.
func (l *pathList) claim(args []string) (paths, rest []string) {
	if len(l.paths) == 0 {
		return nil, args
	}
	if rest = args[:l.after[0]]; len(rest) == 0 {
		args, rest = args[:len(args)-1], args[len(args)-1:]
	}
	ends := append(l.after[1:], len(args))
	for i, path := range l.paths {
		paths = append(append(paths, path), args[min(l.after[i], len(args)):min(ends[i], len(args))]...)
	}
	return paths, rest
}
