// Package cli holds what the dsort command and users' MapReduce programs share: flags, signals
// and exit codes.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/optionname"
)

// ExitError ends the program with a code of its own. With a nil Err nothing more is printed.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("exit status %d", e.Code)
	}
	return e.Err.Error()
}

func (e *ExitError) Unwrap() error { return e.Err }

// Usagef returns an error that exits with the code for bad usage.
func Usagef(format string, args ...any) error {
	return &ExitError{Code: 2, Err: fmt.Errorf(format, args...)}
}

// Execute runs root on args and returns the exit code: 0 on success, 1 when a command's RunE
// fails, and 2 when the command line is refused before that. SIGINT, SIGTERM and SIGHUP cancel
// the command's context, and a second one ends the process.
func Execute(root *cobra.Command, args []string) int {
	ctx, stop := watchSignals(cmp.Or(root.Context(), context.Background()))
	defer stop()
	readAsMeant(root)
	groupHelp(root)
	started := false
	around(root, func(_ *cobra.Command, run func() error) error {
		started = true
		return run()
	})
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetArgs(args)
	ctx, report := launch.Supervised(ctx)
	cmd, err := root.ExecuteContextC(ctx)
	reported := report(err)
	if err == nil {
		return 0
	}
	code := 1
	switch exit, ok := errors.AsType[*ExitError](err); {
	case ok && exit.Err == nil:
		return exit.Code
	case ok:
		code = exit.Code
	case !started:
		code, err = 2, fmt.Errorf("%w\nRun '%s --help' for usage", err, cmd.CommandPath())
	}
	if message := complaint(err); message != "" && !reported {
		fmt.Fprintf(root.ErrOrStderr(), "%s: %s\n", root.Name(), message)
	}
	return code
}

// complaint returns the lines of err that are worth printing. That stdout's reader has left, as head does, is not.
// It goes by the text, which is all that is left of a worker's error.
func complaint(err error) string {
	readerLeft := &fs.PathError{Op: "write", Path: os.Stdout.Name(), Err: syscall.EPIPE}
	lines := slices.DeleteFunc(strings.Split(optionname.AsFlags(err), "\n"), func(line string) bool {
		return strings.HasSuffix(line, readerLeft.Error())
	})
	text := strings.Join(slices.Compact(lines), "\n")
	if strings.Contains(text, syscall.EMFILE.Error()) {
		text += "; raise `ulimit -n`"
	}
	return text
}

// Arguments is a command's Args that takes from least to most of them, and otherwise shows its synopsis.
func Arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		synopsis := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s", synopsis)
		case len(args) > most:
			return fmt.Errorf("%q is an argument too many: %s", args[most], synopsis)
		}
		return nil
	}
}

// around wraps the work of cmd and of all the commands below it.
func around(cmd *cobra.Command, wrap func(cmd *cobra.Command, run func() error) error) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			return wrap(cmd, func() error { return run(cmd, args) })
		}
	}
	for _, sub := range cmd.Commands() {
		around(sub, wrap)
	}
}
