package cli

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/engine/journal"
)

// freeFlags may change when a job is resumed, since the result does not depend on them.
var freeFlags = slices.Concat([]string{
	"state", "force", "tmp", "listen", "network", "token-file", "json", "label", "quiet", "metrics",
	"join-timeout", "worker-timeout", "stall-timeout", "price-per-hour", "price-per-1000-gets", "price-per-1000-puts",
	"cpuprofile", "trace",
}, launcherFlags, kubeFlags)

// resourceFlags may change too. They are stored in the journal, but left out when the arguments are compared.
var resourceFlags = []string{"--memory", "--threads", "--transport"}

// jobArguments returns the parts of a command line that must be the same when the job is resumed.
func jobArguments(cmd *cobra.Command) ([]journal.Argument, error) {
	// The program's own name is left out, since a user's program may be built again under another name.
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
		if slices.Contains(freeFlags, f.Name) && !belongsToJob(f) {
			return
		}
		argument := journal.Argument{Name: "--" + f.Name, Value: []byte(f.Value.String())}
		if paths, isPath := flagvalue.GivenPaths(f.Value); isPath {
			argument.Value = asPaths(paths)
			argument.Paths = locate(paths)
		}
		if string(argument.Value) != f.DefValue {
			arguments = append(arguments, argument)
		}
	})
	return arguments, errors.Join(failures...)
}

// asPaths joins paths as a shell would read them. It drops what a shell's completion may add, such as a last slash.
func asPaths(words []string) []byte {
	paths := make([]string, len(words))
	for i, word := range words {
		paths[i] = filepath.Clean(word)
	}
	return []byte(shellescape.QuoteCommand(paths))
}
