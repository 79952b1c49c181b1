package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/data/location"
)

// pathWords are what the help text of a flag calls its value if that is a path.
var pathWords = []string{"FILE", "DIR", "PATH", "OUTPUT", "SUMMARY"}

// localFlags take no path in a store.
var localFlags = []string{"dir", "tmp", "state", "json", "token-file", "cpuprofile", "trace"}

// readAsMeant makes every command below root read whole numbers as decimal, and ~ as the home directory.
// Doing so for the whole tree leaves no flag out.
func readAsMeant(root *cobra.Command) {
	expand := func(path string) string {
		expanded, err := expandHome(path)
		if err != nil {
			fmt.Fprintf(root.ErrOrStderr(), "warning: %s is taken as it is, since %v\n", path, err)
		}
		return expanded
	}
	visitFlags(root, func(flag *pflag.Flag) {
		switch word, _ := pflag.UnquoteUsage(flag); {
		case flag.Value.Type() == "int" || flag.Value.Type() == "int64":
			beforeSet(flag, decimal)
		case slices.Contains(pathWords, word):
			beforeSet(flag, func(path string) (string, error) {
				if location.IsObject(path) && slices.Contains(localFlags, flag.Name) && !isJobs(flag) {
					return "", errors.New("that must be a local path")
				}
				if err := location.CheckScheme(path); err != nil && !isJobs(flag) {
					return "", err
				}
				return expand(path), nil
			})
		case word == "LIST":
			beforeSet(flag, func(list string) (string, error) {
				if file, ok := strings.CutPrefix(list, "@"); ok {
					return "@" + expand(file), location.CheckScheme(file)
				}
				return list, nil
			})
		}
	})
	around(root, func(cmd *cobra.Command, run func() error) error {
		args := cmd.Flags().Args()
		for i, arg := range args {
			if err := location.CheckScheme(arg); err != nil {
				return Usagef("%w", err)
			}
			args[i] = expand(arg)
		}
		return run()
	})
}

// visitFlags visits each flag of cmd and of the commands below it once.
func visitFlags(cmd *cobra.Command, visit func(*pflag.Flag)) {
	cmd.LocalFlags().VisitAll(visit)
	for _, sub := range cmd.Commands() {
		visitFlags(sub, visit)
	}
}

// beforeSet passes what the user typed for flag through rewrite.
func beforeSet(flag *pflag.Flag, rewrite func(string) (string, error)) {
	flag.Value = &rewritten{Value: flag.Value, rewrite: rewrite}
	if flag.DefValue == "[]" {
		flag.DefValue = "" // pflag hides an empty list in the help only if the value is of its own type
	}
}

type rewritten struct {
	pflag.Value
	rewrite func(string) (string, error)
	given   []string
}

func (r *rewritten) Set(text string) error {
	text, err := r.rewrite(text)
	if err != nil {
		return err
	}
	r.given = append(r.given, text)
	return r.Value.Set(text)
}

var leadingZeros = regexp.MustCompile(`^([+-]?)0+(\d)`)

// decimal drops the leading zeros that pflag would take for octal. A base that is spelt out, as in 0x10, stays.
func decimal(text string) (string, error) {
	text = leadingZeros.ReplaceAllString(strings.TrimSpace(text), "$1$2")
	switch _, err := strconv.ParseInt(text, 0, 64); {
	case errors.Is(err, strconv.ErrRange):
		return "", errors.New("that number is too large")
	case err != nil:
		return "", errors.New("write a whole number, like 16")
	}
	return text, nil
}

// expandHome expands ~ and ~user/, which a shell leaves alone after an = sign or in quotes.
// With an error it returns path as it is.
func expandHome(path string) (string, error) {
	first, _, hasSlash := strings.Cut(path, "/")
	name, ok := strings.CutPrefix(first, "~")
	if !ok || name != "" && !hasSlash { // ~backup is a file, even where backup is a user
		return path, nil
	}
	home, err := os.UserHomeDir()
	if name != "" {
		account, lookupErr := user.Lookup(name)
		if lookupErr != nil {
			return path, nil
		}
		home, err = account.HomeDir, nil
	}
	if _, statErr := os.Lstat(first); statErr == nil {
		err = fmt.Errorf("./%s exists; for the home directory, write %s", first, cmp.Or(home, "its path"))
	}
	if err != nil {
		return path, err
	}
	return home + path[len(first):], nil
}
