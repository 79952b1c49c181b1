package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/auth"
)

const (
	// supervisedEnv tells a worker how many files it has inherited: the two pipes below, and then its agent's locks.
	supervisedEnv = "DSORT_SUPERVISED"
	lifelineFD    = 3 // ends when the supervisor does
	exitReportFD  = 4 // gets heartbeats, and an exitReport when the worker ends of its own accord

	// orphanGrace is how long a worker has to clean up once its supervisor is gone.
	orphanGrace = 10 * time.Second
	// exitGrace bounds the wait for a worker that is ending. It has memory to free, and a stalled disk may keep it.
	exitGrace = 30 * time.Second
)

// workMethod runs a worker until its job ends.
const workMethod Method[workRequest, workAnswer] = "work"

type workRequest struct {
	// Address, if it is valid, is where the worker finds the tunnel to its master. Args then follow the command.
	Address netip.Addr
	Args    []string
	Token   auth.Token
	// Restarts bounds how often the worker is started again.
	Restarts int
	// Silence is how long a worker may send no heartbeat before it is killed. Zero means no limit.
	Silence time.Duration
}

type workAnswer struct {
	// Stalled is the worker's error, if a disk of its own has stalled.
	Stalled string
}

// exitReport is how a worker says why it ends. Without one, it has died.
type exitReport struct {
	// Beat makes it only a sign of life.
	Beat    bool   `json:",omitempty"`
	Stalled bool   `json:",omitempty"`
	Error   string `json:",omitempty"`
	// CutOff says that it has lost its master. A supervisor outlives the job only briefly, so the
	// job most likely waits for this worker.
	CutOff bool `json:",omitempty"`
}

// supervise runs this executable until it ends of its own accord, and starts it again if it dies instead, by a
// signal, a crash or os.Exit, or falls silent. note hears of each death, and of every line that the worker prints.
// The worker inherits the locks, so that no other agent takes over files which it may still write.
func supervise(ctx context.Context, w workRequest, locks []*os.File, note func(string)) (workAnswer, error) {
	executable, err := self()
	if err != nil {
		return workAnswer{}, err
	}
	for deaths := 1; ; deaths++ {
		pid, report, err := w.runOnce(ctx, executable, locks, note)
		if err == nil && report.CutOff {
			err = &ExitError{Err: &ReportedError{report.Error}}
		}
		_, died := errors.AsType[*ExitError](err)
		switch {
		case (err != nil || report.Error != "") && ctx.Err() != nil:
			return workAnswer{}, context.Cause(ctx)
		case report.Stalled:
			return workAnswer{Stalled: report.Error}, nil
		case !died && report.Error != "":
			return workAnswer{}, &ReportedError{report.Error}
		case !died:
			return workAnswer{}, err
		case deaths > w.Restarts:
			return workAnswer{}, fmt.Errorf("the worker died %d times, lastly with: %w", deaths, err)
		}
		note(fmt.Sprintf("worker process %d died (%v); starting it again", pid, err))
	}
}

func (w workRequest) runOnce(
	ctx context.Context, executable string, locks []*os.File, note func(string),
) (pid int, _ exitReport, err error) {
	theirLifeline, lifeline, err := os.Pipe()
	if err != nil {
		return 0, exitReport{}, err
	}
	defer closeAll(theirLifeline, lifeline)
	reports, theirReports, err := os.Pipe()
	if err != nil {
		return 0, exitReport{}, err
	}
	defer closeAll(reports, theirReports)

	c := &child{stderr: &stderrTail{forward: note}, cmd: exec.CommandContext(ctx, executable, w.Args...)}
	cmd := c.cmd
	cmd.Stdout, cmd.Stderr = c.stderr, c.stderr
	cmd.ExtraFiles = append([]*os.File{theirLifeline, theirReports}, locks...)
	cmd.Env = append(os.Environ(), auth.Env+"="+string(w.Token), fmt.Sprint(supervisedEnv, "=", len(cmd.ExtraFiles)))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// The grace can be short, since the agent removes whatever the worker leaves.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, killGrace
	if err := cmd.Start(); err != nil {
		return 0, exitReport{}, fmt.Errorf("cannot start a worker: %w", err)
	}
	closeAll(theirReports)
	report, err := c.await(ctx, reports, w.Silence)
	return cmd.Process.Pid, report, err
}

// child is a worker's process.
type child struct {
	cmd    *exec.Cmd
	stderr *stderrTail
	beats  atomic.Int64
}

// readReport counts heartbeats until the report comes. It returns nil if none does.
func (c *child) readReport(reports io.Reader) *exitReport {
	for decoder := json.NewDecoder(reports); ; c.beats.Add(1) {
		var report exitReport
		if decoder.Decode(&report) != nil {
			return nil
		} else if !report.Beat {
			return &report
		}
	}
}

// await returns the worker's report, or an *ExitError. Its first heartbeat comes when the program has got that far,
// and silence is counted in ticks from then on, so that an agent which was suspended blames nobody.
func (c *child) await(ctx context.Context, reports *os.File, limit time.Duration) (exitReport, error) {
	received, exited := make(chan *exitReport, 1), make(chan error, 1)
	go func() { received <- c.readReport(reports) }()
	go func() { exited <- c.cmd.Wait() }()
	var report *exitReport
	var silence, ending time.Duration
	var killed error
	tick := time.NewTicker(beatInterval)
	defer tick.Stop()
	for beats := int64(0); ending < exitGrace && (report == nil || !report.Stalled); {
		select {
		case report = <-received:
			received = nil
		case err := <-exited:
			if received != nil {
				_ = reports.SetReadDeadline(time.Now().Add(pipeGrace)) // every pipe takes one
				report = <-received
			}
			return c.outcome(report, killed, err)
		case <-tick.C:
			silence += beatInterval
			if now := c.beats.Load(); now == 0 || now > beats {
				silence, beats = 0, now
			}
			if report != nil || killed != nil || ctx.Err() != nil {
				ending += beatInterval
			} else if limit > 0 && silence > limit {
				killed = fmt.Errorf("killed after %v of silence", limit)
				_ = c.cmd.Process.Kill() // it may have ended just now
			}
		}
	}
	if report != nil {
		return *report, nil
	}
	return exitReport{}, &ExitError{Err: errUnkillable}
}

func (c *child) outcome(report *exitReport, killed, waitErr error) (exitReport, error) {
	switch {
	case c.cmd.ProcessState == nil:
		return exitReport{}, waitErr
	case report != nil:
		c.stderr.finish()
		return *report, nil
	case killed != nil:
		return exitReport{}, &ExitError{Err: killed}
	}
	return exitReport{}, &ExitError{Err: &exec.ExitError{ProcessState: c.cmd.ProcessState}, Stderr: c.stderr.finish()}
}
