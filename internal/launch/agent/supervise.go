package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/heartbeat"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/loan"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// supervisedEnv tells a worker how many files it has inherited: the pipes below, and then its agent's locks.
	supervisedEnv = "DSORT_SUPERVISED"
	lifelineFD    = 3 // is closed when the agent ends
	exitReportFD  = 4 // gets heartbeats, and an exitReport when the worker ends of its own accord
	loansFD       = 5 // is the first of package loan's pipes

	// orphanGrace is how long a worker has to clean up once its agent is gone.
	orphanGrace = 10 * time.Second
	// exitGrace bounds the wait for a worker that is ending. It has memory to free, and a disk may hold it up.
	exitGrace = 30 * time.Second
)

// exitReport is how a worker says why it ends. A worker that ends without one has died.
type exitReport struct {
	// Beat makes the report only a heartbeat.
	Beat    bool   `json:",omitempty"`
	Stalled bool   `json:",omitempty"`
	Error   string `json:",omitempty"`
	// CutOff says that the worker has lost its master. An agent outlives the job only briefly, so the
	// job most likely still waits for this worker.
	CutOff bool `json:",omitempty"`
}

// supervise runs this executable until it ends of its own accord, and starts it again if it dies instead, by a
// signal, a crash or os.Exit, or falls silent. note hears of each death, and of every line that the worker prints.
// The worker inherits the locks, so that no other agent takes over files which it may still write.
func supervise(ctx context.Context, w call.WorkRequest, locks []*os.File, note func(string)) (call.WorkAnswer, error) {
	executable, err := process.Self()
	if err != nil {
		return call.WorkAnswer{}, err
	}
	for deaths := 1; ; deaths++ {
		pid, report, err := runOnce(ctx, w, executable, locks, note)
		if err == nil && report.CutOff {
			err = &process.ExitError{Err: errors.New(report.Error)}
		}
		_, died := errors.AsType[*process.ExitError](err)
		switch {
		case (err != nil || report.Error != "") && ctx.Err() != nil:
			return call.WorkAnswer{}, context.Cause(ctx)
		case report.Stalled:
			return call.WorkAnswer{Stalled: report.Error}, nil
		case !died && report.Error != "":
			return call.WorkAnswer{}, &launcher.ReportedError{Message: report.Error}
		case !died:
			return call.WorkAnswer{}, err
		case deaths > w.Restarts:
			return call.WorkAnswer{}, fmt.Errorf("the worker died %d times; the last error was: %w", deaths, err)
		}
		note(fmt.Sprintf("worker process %d died (%v); starting it again", pid, err))
	}
}

func runOnce(
	ctx context.Context, w call.WorkRequest, executable string, locks []*os.File, note func(string),
) (pid int, _ exitReport, err error) {
	theirLifeline, lifeline, err := os.Pipe()
	if err != nil {
		return 0, exitReport{}, err
	}
	defer process.ClosePipes(theirLifeline, lifeline)
	reports, theirReports, err := os.Pipe()
	if err != nil {
		return 0, exitReport{}, err
	}
	defer process.ClosePipes(reports, theirReports)
	loans, stopLending, err := loan.PassOn()
	if err != nil {
		return 0, exitReport{}, err
	}
	defer stopLending()

	output := &process.StderrTail{Forward: note}
	cmd := exec.CommandContext(ctx, executable, w.Args...)
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.ExtraFiles = slices.Concat([]*os.File{theirLifeline, theirReports}, loans, locks)
	cmd.Env = append(os.Environ(), auth.Env+"="+string(w.Token), fmt.Sprint(supervisedEnv, "=", len(cmd.ExtraFiles)))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = process.KillGrace // it can be short, since the agent removes whatever the worker leaves
	if err := cmd.Start(); err != nil {
		return 0, exitReport{}, fmt.Errorf("cannot start a worker: %w", err)
	}
	process.ClosePipes(theirReports)
	report, err := await(ctx, cmd, output, reports, w.Timeout)
	return cmd.Process.Pid, report, err
}

// await returns the worker's report, or a *process.ExitError.
func await(
	ctx context.Context, cmd *exec.Cmd, output *process.StderrTail, reports *os.File, timeout time.Duration,
) (exitReport, error) {
	exited := make(chan error, 1)
	go func() {
		exited <- cmd.Wait()
		time.AfterFunc(process.PipeGrace, func() { process.ClosePipes(reports) })
	}()
	late, done := parallel.Outlast(ctx, exitGrace, nil)
	defer done()
	report, readErr := parallel.UnlessCancelled(late, func() (exitReport, error) {
		return readReport(reports, timeout)
	})
	if report.Stalled {
		return report, nil // the disk may never let the worker exit
	}
	if readErr != nil {
		_ = cmd.Process.Kill() // unless it is silent, it has ended already
	}
	late, cancel := context.WithTimeout(late, exitGrace)
	defer cancel()
	var death process.ExitError
	select {
	case err := <-exited:
		if cmd.ProcessState == nil {
			return exitReport{}, err
		}
		death = process.ExitError{Err: &exec.ExitError{ProcessState: cmd.ProcessState}, Stderr: output.Finish()}
		if errors.Is(readErr, os.ErrDeadlineExceeded) {
			death = process.ExitError{Err: fmt.Errorf("killed after %v without a heartbeat", timeout)}
		}
	case <-late.Done():
		death.Err = process.ErrUnkillable
	}
	if readErr != nil {
		return exitReport{}, &death
	}
	return report, nil
}

// readReport skips heartbeats until the report comes. The timeout starts with the first heartbeat, because a user's
// program may take any time to become a worker.
func readReport(reports *os.File, timeout time.Duration) (exitReport, error) {
	var limit time.Duration
	decoder := json.NewDecoder(heartbeat.Reader{Source: reports, Timeout: func() time.Duration { return limit }})
	for {
		var report exitReport
		if err := decoder.Decode(&report); err != nil || !report.Beat {
			return report, err
		}
		limit = timeout
	}
}
