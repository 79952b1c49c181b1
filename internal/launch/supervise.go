package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/auth"
)

const (
	// DefaultRestarts is how often Supervise starts a dead worker again, unless told otherwise.
	DefaultRestarts = 3

	// supervisedEnv tells a worker that it has inherited the two pipes below.
	supervisedEnv = "DSORT_SUPERVISED"
	lifelineFD    = 3 // ends when the supervisor does
	farewellFD    = 4 // gets a byte when the worker ends of its own accord

	// orphanGrace is how long a worker has to clean up once it is told to stop, or its supervisor is gone.
	orphanGrace = 10 * time.Second
)

// Worker describes a process for Supervise.
type Worker struct {
	Args  []string
	Token auth.Token
	// Env is added to this process's environment.
	Env []string
	// Restarts bounds how often a dead worker is started again: DefaultRestarts if zero, never if negative.
	Restarts int
	// Stderr, unless nil, gets the worker's stderr and stdout, a whole line in each Write.
	Stderr io.Writer
	// Started, unless nil, hears of each start.
	Started func(pid int)
	// Died, unless nil, hears of each death after which the worker is started again.
	Died func(cause error)
}

// ExitError is how a supervised worker ended, if not with success.
type ExitError struct {
	// Died is false if the worker ended of its own accord, as it does when the job fails.
	Died bool
	// State is the exit status or the signal, and Words the end of its stderr.
	State, Words string
}

func (e *ExitError) Error() string {
	switch {
	case e.Words == "":
		return e.State
	case !e.Died:
		return e.Words
	}
	return fmt.Sprintf("%s (%s)", e.Words, e.State)
}

// Supervise runs this executable on this host until it ends of its own accord, and returns nil if
// that was with success. A worker that dies instead, by a signal, a crash or an os.Exit that
// bypasses Supervised's farewell, is started again. When ctx ends, the worker is told to stop;
// Supervise waits for that, and returns ctx's cause unless the worker still succeeded.
func Supervise(ctx context.Context, w Worker) error {
	executable, err := self()
	if err != nil {
		return err
	}
	for deaths := 1; ; deaths++ {
		err := w.live(ctx, executable)
		exit, ok := errors.AsType[*ExitError](err)
		switch {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case !ok || !exit.Died:
			return err
		case w.Restarts < 0:
			return fmt.Errorf("the worker died: %w", err)
		case deaths > cmp.Or(w.Restarts, DefaultRestarts):
			return fmt.Errorf("the worker died %d times, lastly with: %w", deaths, err)
		case w.Died != nil:
			w.Died(err)
		}
	}
}

// live runs the worker once.
func (w Worker) live(ctx context.Context, executable string) error {
	theirLifeline, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer closeAll(theirLifeline, lifeline)
	farewell, theirFarewell, err := os.Pipe()
	if err != nil {
		return err
	}
	defer closeAll(farewell, theirFarewell)

	words := &lastWords{forward: w.Stderr}
	cmd := exec.CommandContext(ctx, executable, w.Args...)
	cmd.Env = append(append(os.Environ(), w.Env...), auth.Env+"="+string(w.Token), supervisedEnv+"=1")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = words, words, []*os.File{theirLifeline, theirFarewell}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = orphanGrace
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot start a worker: %w", err)
	}
	closeAll(theirFarewell)
	if w.Started != nil {
		w.Started(cmd.Process.Pid)
	}
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return err
	}
	last, died := words.finish(), !heard(farewell)
	if !died && cmd.ProcessState.Success() {
		return nil
	}
	return &ExitError{Died: died, State: cmd.ProcessState.String(), Words: last}
}

// heard reports whether a process that has ended wrote to the pipe. A child of its own may still hold that open.
func heard(pipe *os.File) bool {
	_ = pipe.SetReadDeadline(time.Now().Add(stderrGrace)) // every pipe takes one
	n, _ := pipe.Read(make([]byte, 1))
	return n == 1
}

// Supervised is the worker's side of Supervise, and does nothing in any other process. The context
// that it returns ends when the supervisor does, and the process soon after, come what may.
// Call farewell on the way to an orderly exit, and not in a defer, which a panic would run.
func Supervised(parent context.Context) (ctx context.Context, farewell func()) {
	if os.Getenv(supervisedEnv) == "" {
		return parent, func() {}
	}
	// Programs that the worker starts are not supervised.
	_ = os.Unsetenv(supervisedEnv) // cannot fail for a valid name
	syscall.CloseOnExec(lifelineFD)
	syscall.CloseOnExec(farewellFD)
	lifeline, farewellPipe := os.NewFile(lifelineFD, "lifeline"), os.NewFile(farewellFD, "farewell")

	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		_, _ = lifeline.Read(make([]byte, 1)) // nothing is ever sent
		cancel(errors.New("the process that started this worker is gone"))
		time.Sleep(orphanGrace)
		os.Exit(1)
	}()
	return ctx, sync.OnceFunc(func() {
		_, _ = farewellPipe.Write([]byte{0}) // fails only if there is nobody left to tell
	})
}
