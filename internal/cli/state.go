package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
)

// State is where a job keeps its journal, if it does.
type State struct {
	Dir  string
	flag *pflag.Flag
}

// AddFlags adds --state.
func (s *State) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.Dir, "state", "", "keep a journal in `DIR`, from which the same command resumes the job")
	s.flag = flags.Lookup("state")
}

// freeFlags may change when a job is resumed, since the result does not depend on them.
var freeFlags = append([]string{
	"state", "force", "tmp", "listen", "network", "hosts", "slurm", "token-file", "json", "label", "quiet", "metrics",
	"join-timeout", "worker-timeout", "stall-timeout", "price-per-hour", "price-per-1000-gets", "price-per-1000-puts",
	"cpuprofile", "trace", "remote-binary", "kube",
}, kubeFlags...)

// resourceFlags may change too. Journals of every release hold them, so it is the comparison that leaves them out.
var resourceFlags = []string{"--memory", "--threads"}

// jobArguments returns what a command line says of the job.
func jobArguments(cmd *cobra.Command) ([]journal.Argument, error) {
	// The program's own name is left out, since a user's may be built anew under another.
	command := strings.TrimSpace(strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()))
	operands := journal.Argument{Name: "INPUT", Value: asPaths(cmd.Flags().Args())}
	if _, named, found := strings.Cut(cmd.Use, " "); found {
		operands.Name, _, _ = strings.Cut(strings.Fields(named)[0], "...")
	}
	var failures []error
	locate := func(words []string) (paths []journal.Path) {
		for _, word := range words {
			path, err := journal.Locate(word)
			paths = append(paths, path)
			failures = append(failures, err)
		}
		return paths
	}
	if operands.Name == "INPUT" {
		operands.Paths = locate(cmd.Flags().Args())
	}
	arguments := []journal.Argument{{Name: "the command", Value: []byte(command)}, operands}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if slices.Contains(freeFlags, f.Name) && !isJobs(f) {
			return
		}
		argument := journal.Argument{Name: "--" + f.Name, Value: []byte(f.Value.String())}
		word, _ := pflag.UnquoteUsage(f)
		if typed, ok := f.Value.(*rewritten); ok && slices.Contains(pathWords, word) {
			argument.Value = asPaths(typed.given)
			argument.Paths = locate(typed.given)
		} else if ok && len(argument.Value) == 0 {
			argument.Value = asPaths(typed.given)
		}
		if string(argument.Value) != f.DefValue {
			arguments = append(arguments, argument)
		}
	})
	return arguments, errors.Join(failures...)
}

// isJobs reports whether a flag is a MapReduce job's own, which may have the name of one of dsort's.
func isJobs(f *pflag.Flag) bool {
	value := f.Value
	if typed, ok := value.(*rewritten); ok {
		value = typed.Value
	}
	_, is := value.(jobFlag)
	return is
}

// asPaths drops what a shell's completion may add to a path.
func asPaths(words []string) []byte {
	paths := make([]string, len(words))
	for i, word := range words {
		paths[i] = filepath.Clean(word)
	}
	return []byte(shellescape.QuoteCommand(paths))
}

// Run calls run with the job's journal open, if there is to be one. run must write the result file, unless the
// journal is fenced, since the journal goes only after that.
func (s *State) Run(cmd *cobra.Command, job *master.Config, inputs []string, run func() error) (err error) {
	if !s.flag.Changed {
		return run()
	}
	if err := CheckPaths(s.Dir); err != nil {
		return err
	}
	for _, in := range inputs {
		if output.CheckApart(s.Dir, []string{in}, nil) != nil && !isMissing(in) {
			return Usagef("--state %s is, or lies inside, input %s; keep it somewhere else", s.Dir, in)
		}
	}
	arguments, err := jobArguments(cmd)
	if err != nil {
		return err
	}
	job.Journal, err = journal.Open(cmd.Context(), journal.Options{
		Dir: s.Dir, Arguments: arguments, MayChange: resourceFlags, Overtake: !job.OwnsWorkers,
		Silence:      cmp.Or(job.WorkerTimeout, protocol.DefaultWorkerTimeout),
		StallTimeout: cmp.Or(job.StallTimeout, protocol.DefaultStallTimeout),
	})
	if err != nil {
		return err
	}
	err = run()
	if err != nil && job.Journal.IsResumable() && !job.Journal.IsFenced() {
		err = fmt.Errorf("%w\nwhat is done is kept: the same command resumes the job on the same input; "+
			"for other input or other flags, remove the journal in %s and give --force", err, s.Dir)
	}
	return errors.Join(err, job.Journal.Close())
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return err != nil
}
