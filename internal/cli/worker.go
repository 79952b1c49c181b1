package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/peers/shufflenet"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/launch/agent"
)

// WorkerCommand returns the command that joins a master's job, if it is of one of these kinds.
func WorkerCommand(kinds ...job.Type) *cobra.Command {
	var resources Resources
	var tokenFile string
	config := worker.Config{Kinds: kinds, OwnsProcess: true, PeerNetwork: shufflenet.Listen}
	cmd := &cobra.Command{
		Use:   "worker HOST:PORT [-I DIR... -O DIR]",
		Short: "Join a master's job",
		Long: "Worker joins the master at HOST:PORT, and exits 0 if the job succeeds. With -I and -O it works\n" +
			"on its own disks; without them, on the master's shared storage. If it dies, start it again the same way.",
		Args: Arguments(1, math.MaxInt),
	}
	flags := cmd.Flags()
	inputs := &pathList{flags: flags}
	flags.VarP(flagvalue.EachPath(inputs.add), "input", "I",
		"sort the files in `DIR`; more files or directories may follow")
	flags.VarP(flagvalue.Paths(&config.Outputs), "output", "O",
		"write this worker's partitions to `DIR`; repeat it for several disks")
	flags.StringVar(&config.Listen, "listen", "", "listen for peers at `HOST:PORT` (default: a free port)")
	flags.StringVar(&config.Advertise, "advertise", "",
		"have peers connect to `HOST` (default: the address from which the master was reached)")
	flags.Var(flagvalue.Timeout(&config.JoinTimeout, protocol.DefaultJoinTimeout), "join-timeout",
		"wait this long for the master to start or, if it has --state, to come back")
	flags.Var(flagvalue.Timeout(&config.StallTimeout, protocol.DefaultStallTimeout), "stall-timeout",
		"wait this long for a directory; the master's value applies once the worker has joined")
	NetworkFlag(flags, &config.Networks)
	tokenFlag(flags, &tokenFile)
	resources.AddFlags(flags)
	inputs.endAtFlags()

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		paths, rest := inputs.claim(args)
		switch {
		case len(rest) != 1:
			return Usagef("give the master's HOST:PORT first, inputs right after -I, " +
				"and each output directory after its own -O")
		case len(paths) > 0 && len(config.Outputs) == 0:
			return Usagef("-I needs -O, the directory for this worker's output")
		}
		err := errors.Join(CheckPaths(slices.Concat(rest, paths, config.Outputs)...),
			CheckAddress("the master's address", rest[0]), CheckAddress("--listen", config.Listen),
			checkHost("--advertise", config.Advertise), resources.Check())
		if err != nil {
			return err
		}
		config.Master = rest[0]
		config.Inputs = paths
		config.Supervised = agent.IsSupervised(cmd.Context())
		// The defaults for memory and threads depend on how many of the job's workers the host has.
		config.Memory = resources.Memory
		config.Threads = resources.Threads
		config.Tmp = resources.Tmp
		config.Note = func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), text) }
		if config.Token, config.TokenFile, err = auth.Load(tokenFile); err != nil {
			return err
		}
		return worker.Run(cmd.Context(), config)
	}
	return cmd
}

// pathList collects the values of a flag and the plain arguments right after them, in the order typed.
type pathList struct {
	flags *pflag.FlagSet
	lists []typedList
}

// typedList is one use of the flag: its value, and then the plain arguments from first to end.
type typedList struct {
	path       string
	first, end int
}

func (l *pathList) add(path string) {
	l.lists = append(l.lists, typedList{path, l.flags.NArg(), math.MaxInt})
}

func (l *pathList) endList() {
	if n := len(l.lists); n > 0 {
		l.lists[n-1].end = min(l.lists[n-1].end, l.flags.NArg())
	}
}

// endAtFlags makes every flag end the list before it, so that the c of "-I a -O b c" is not an input.
func (l *pathList) endAtFlags() {
	l.flags.VisitAll(func(f *pflag.Flag) {
		flagvalue.Intercept(f, func(text string) (string, error) {
			l.endList()
			return text, nil
		})
	})
}

// claim returns the flag's paths, and the other arguments. If the lists would take every argument, the last one is left
// over, since it must be the master's address.
func (l *pathList) claim(args []string) (paths, rest []string) {
	at := 0
	for _, list := range l.lists {
		end := min(list.end, len(args))
		rest = append(rest, args[at:list.first]...)
		paths = append(append(paths, list.path), args[list.first:end]...)
		at = end
	}
	rest = append(rest, args[at:]...)
	if n := len(l.lists); len(rest) == 0 && n > 0 && l.lists[n-1].first < len(args) {
		return paths[:len(paths)-1], paths[len(paths)-1:]
	}
	return paths, rest
}
