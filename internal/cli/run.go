// Package cli builds the command line that the dsort command shares with users' MapReduce programs.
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
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/launch/agent"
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
	readDecimal(root)
	around(root, expandArguments)
	groupHelp(root)
	started := false
	around(root, func(_ *cobra.Command, run func() error) error {
		started = true
		return run()
	})
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetArgs(args)
	ctx, report := agent.Supervised(ctx)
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
		code = 2
		err = fmt.Errorf("%w\nRun '%s --help' for usage", err, cmd.CommandPath())
	}
	if message := errorText(err); message != "" && !reported {
		fmt.Fprintf(root.ErrOrStderr(), "%s: %s\n", root.Name(), message)
	}
	return code
}

// errorText returns the lines of err that are worth printing. It leaves out that stdout's reader has gone, as head
// does. It matches on text, since only the text of a worker's error reaches the master.
func errorText(err error) string {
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

// Arguments returns a check that a command has from least to most arguments. Its error shows the synopsis.
func Arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		synopsis := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		switch {
		case len(args) < least:
			// The operands follow the command's name, in their order.
			operands := strings.Fields(strings.Replace(cmd.Use, " [flags]", "", 1))[1:]
			missing := strings.TrimSuffix(operands[len(args)], "...")
			return fmt.Errorf("%s is missing; usage: %s", strings.ReplaceAll(missing, "|", " or "), synopsis)
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q; usage: %s", args[most], synopsis)
		}
		return nil
	}
}

// readDecimal makes the integer flags of cmd, and of all the commands below it, read 010 as ten.
func readDecimal(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "int" || flag.Value.Type() == "int64" {
			flagvalue.Intercept(flag, flagvalue.Decimal)
		}
	})
	for _, sub := range cmd.Commands() {
		readDecimal(sub)
	}
}

// expandArguments reads a command's plain arguments as paths, in place, before it runs.
func expandArguments(cmd *cobra.Command, run func() error) (err error) {
	args := cmd.Flags().Args()
	for i, arg := range args {
		if args[i], err = flagvalue.ParsePath(arg); err != nil {
			return Usagef("%w", err)
		}
	}
	return run()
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
