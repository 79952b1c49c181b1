package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/worker"
)

const (
	// supervisedEnv tells a worker that it has inherited the two pipes below.
	supervisedEnv = "DSORT_SUPERVISED"
	lifelineFD    = 3 // ends when the supervisor does
	exitReportFD  = 4 // gets an exitReport when the worker ends of its own accord
	maxExitReport = 1 << 20

	// orphanGrace is how long a worker has to clean up once its supervisor is gone.
	orphanGrace = 10 * time.Second
)

// workMethod runs a worker until its job ends.
const workMethod Method[workRequest, None] = "work"

type workRequest struct {
	Args  []string
	Token auth.Token
	// Restarts bounds how often the worker is started again.
	Restarts int
}

// exitReport is how a worker says why it ends. Without one, it has died.
type exitReport struct {
	Error string `json:",omitempty"`
	// CutOff says that it has lost its master. A supervisor outlives the job only briefly, so the
	// job most likely waits for this worker.
	CutOff bool `json:",omitempty"`
}

// supervise runs this executable until it ends of its own accord, and starts it again if it dies instead, by a
// signal, a crash or os.Exit. note hears of each death, and of every line that the worker prints.
func supervise(ctx context.Context, w workRequest, note func(string)) error {
	executable, err := self()
	if err != nil {
		return err
	}
	for deaths := 1; ; deaths++ {
		pid, err := w.runOnce(ctx, executable, note)
		_, died := errors.AsType[*ExitError](err)
		switch {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case !died:
			return err
		case deaths > w.Restarts:
			return fmt.Errorf("the worker died %d times, lastly with: %w", deaths, err)
		}
		note(fmt.Sprintf("worker process %d died (%v); starting it again", pid, err))
	}
}

func (w workRequest) runOnce(ctx context.Context, executable string, note func(string)) (pid int, err error) {
	theirLifeline, lifeline, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer closeAll(theirLifeline, lifeline)
	reports, theirReports, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer closeAll(reports, theirReports)

	stderr := &stderrTail{forward: note}
	cmd := exec.CommandContext(ctx, executable, w.Args...)
	cmd.Env = append(os.Environ(), auth.Env+"="+string(w.Token), supervisedEnv+"=1")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = stderr, stderr, []*os.File{theirLifeline, theirReports}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// The grace can be short, since the agent removes whatever the worker leaves.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, killGrace
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("cannot start a worker: %w", err)
	}
	closeAll(theirReports)
	var report exitReport
	received := make(chan error, 1)
	go func() { received <- json.NewDecoder(io.LimitReader(reports, maxExitReport)).Decode(&report) }()
	pid = cmd.Process.Pid
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return pid, err
	}
	_ = reports.SetReadDeadline(time.Now().Add(pipeGrace)) // every pipe takes one
	exit := &ExitError{Err: &exec.ExitError{ProcessState: cmd.ProcessState}, Stderr: stderr.finish()}
	switch missing := <-received; {
	case missing != nil:
		return pid, exit
	case report.CutOff:
		return pid, &ExitError{Err: &ReportedError{report.Error}}
	case report.Error != "":
		return pid, &ReportedError{report.Error}
	}
	return pid, nil
}

// Supervised is a worker's side of its agent, and does nothing in any other process. The context that it returns
// ends when the agent does, and the process soon after, come what may.
//
// Call report with the outcome on the way to an orderly exit, and not in a defer, which a panic would run.
// If it returns true, the agent passes the error on, and this process should not print it.
func Supervised(parent context.Context) (ctx context.Context, report func(error) bool) {
	if os.Getenv(supervisedEnv) == "" {
		return parent, func(error) bool { return false }
	}
	// Programs that the worker starts are not supervised.
	_ = os.Unsetenv(supervisedEnv) // cannot fail for a valid name
	syscall.CloseOnExec(lifelineFD)
	syscall.CloseOnExec(exitReportFD)
	lifeline, reports := os.NewFile(lifelineFD, "lifeline"), os.NewFile(exitReportFD, "exit report")

	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		_, _ = lifeline.Read(make([]byte, 1)) // nothing is ever sent
		cancel(errors.New("the process that started this worker is gone"))
		time.Sleep(orphanGrace)
		os.Exit(1)
	}()
	return ctx, func(outcome error) bool {
		var r exitReport
		if outcome != nil {
			r.Error = outcome.Error()
			_, r.CutOff = errors.AsType[*worker.CutOffError](outcome)
		}
		return json.NewEncoder(reports).Encode(r) == nil
	}
}
