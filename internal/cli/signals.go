package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/parallel"
)

// echoTime is how soon after one signal a second one counts as the same request. timeout(1) and sudo deliver a signal
// twice.
const echoTime = 100 * time.Millisecond

// watchSignals returns a context that ends at SIGINT, SIGTERM or SIGHUP. A second one ends the process.
func watchSignals(parent context.Context) (_ context.Context, stop func()) {
	// A write to a closed stdout or stderr must return an error, so that the command can clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stopContext := signal.NotifyContext(parent, signals...)
	received := make(chan os.Signal, 2)
	signal.Notify(received, signals...)
	go func() {
		if isRepeated(received) {
			os.Exit(1)
		}
	}()
	return ctx, func() {
		stopContext()
		signal.Stop(received)
		close(received)
	}
}

// isRepeated waits for a second signal that is no echo of the first. It returns false if the channel is closed first.
func isRepeated(received <-chan os.Signal) bool {
	<-received
	firstAt := time.Now()
	for range received {
		if time.Since(firstAt) > echoTime {
			return true
		}
	}
	return false
}

// Abandonable returns a RunE that ends at the first signal, even while run waits on a pipe or a terminal.
// It is for commands that leave nothing to clean up.
func Abandonable(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		work := func() (struct{}, error) { return struct{}{}, run(cmd, args) }
		_, err := parallel.UnlessCancelled(cmd.Context(), work)
		return err
	}
}
