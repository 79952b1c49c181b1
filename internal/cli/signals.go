package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/parallel"
)

const (
	// echoTime is how soon after a signal another is the same request: timeout(1) and sudo deliver one twice.
	echoTime = 100 * time.Millisecond
	// lastWriteTime is how long a command that was told to stop waits for the reader of its results.
	lastWriteTime = time.Second
)

var errNoReader = errors.New("nothing reads it")

// watchSignals returns a context that ends at SIGINT, SIGTERM or SIGHUP. A second one ends the process.
func watchSignals(parent context.Context) (_ context.Context, stop func()) {
	// A closed stdout or stderr must be an error that cleans up, not a sudden death.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stopContext := signal.NotifyContext(parent, signals...)
	received := make(chan os.Signal, 2)
	signal.Notify(received, signals...)
	go func() {
		<-received
		firstAt := time.Now()
		for range received {
			if time.Since(firstAt) > echoTime {
				os.Exit(1)
			}
		}
	}()
	return ctx, func() {
		stopContext()
		signal.Stop(received)
		close(received)
	}
}

// Abandonable returns a RunE that ends at the first signal, even while run waits on a pipe or a terminal.
// It is for commands that leave nothing to clean up.
func Abandonable(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return unlessCancelled(cmd.Context(), func() error { return run(cmd, args) })
	}
}

func unlessCancelled(ctx context.Context, work func() error) error {
	_, err := parallel.UnlessCancelled(ctx, func() (struct{}, error) { return struct{}{}, work() })
	return err
}

// lastWrite runs write even if ctx has ended, but then abandons it if nobody reads.
func lastWrite(ctx context.Context, write func() error) error {
	late, done := parallel.Outlast(ctx, lastWriteTime, errNoReader)
	defer done()
	return unlessCancelled(late, write)
}
