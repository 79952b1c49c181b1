// Package process controls the child processes through which a cluster reaches its agents.
package process

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// CleanUpGrace leaves an agent time to remove its files, which may be terabytes.
	CleanUpGrace = 2 * time.Minute
	// KillGrace is the time from SIGTERM to SIGKILL.
	KillGrace = time.Second
	// PipeGrace bounds the wait for the end of a pipe, which a process's own children may hold open.
	PipeGrace = 2 * time.Second
)

// ErrUnkillable is the error of a process that still runs after SIGKILL.
var ErrUnkillable = errors.New("it cannot be killed, as happens while a disk holds it up")

// ExitError is the end of a process that was killed, crashed, or exited without reporting why.
type ExitError struct {
	Err error
	// Stderr is the last of what the process wrote there, on one line.
	Stderr string
}

func (e *ExitError) Error() string {
	if e.Stderr == "" {
		return e.Err.Error()
	}
	return fmt.Sprintf("%s (%v)", e.Stderr, e.Err)
}

func (e *ExitError) Unwrap() error { return e.Err }

// Process is this executable, or the ssh, srun or kubectl that runs it on another host.
type Process struct {
	Stdin, Stdout *os.File
	// Reader buffers Stdout. It stays readable after the process has ended, until Stop.
	*bufio.Reader

	watchdog atomic.Pointer[Watchdog]
	signal   func(syscall.Signal)
	isRemote bool
	done     chan struct{}
	err      error
}

// Self returns the path of this executable.
func Self() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot find this program's own file: %w", err)
	}
	return path, nil
}

// Start starts a command in a session of its own. Without a terminal the command cannot prompt, and Ctrl-C reaches
// only this process, which stops the others in order.
func Start(cmd *exec.Cmd) (*Process, error) {
	p, theirStdin, theirStdout, err := withPipes()
	if err != nil {
		return nil, err
	}
	defer ClosePipes(theirStdin, theirStdout)
	stderr := &StderrTail{}
	cmd.Stdin = theirStdin
	cmd.Stdout = theirStdout
	cmd.Stderr = stderr
	cmd.WaitDelay = PipeGrace
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		ClosePipes(p.Stdin, p.Stdout)
		return nil, err
	}
	p.signal = func(s syscall.Signal) { signalGroup(cmd.Process, s) }
	go func() {
		defer close(p.done)
		if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			p.err = &ExitError{Err: err, Stderr: stderr.Finish()}
		}
	}()
	return p, nil
}

// Remote returns a process that runs elsewhere. carry passes its streams on, and returns its end.
func Remote(signal func(syscall.Signal), carry func(stdin io.Reader, stdout io.WriteCloser) error) (*Process, error) {
	p, theirStdin, theirStdout, err := withPipes()
	if err != nil {
		return nil, err
	}
	p.signal = signal
	p.isRemote = true
	go func() {
		defer close(p.done)
		defer ClosePipes(theirStdin, theirStdout)
		p.err = carry(theirStdin, theirStdout)
	}()
	return p, nil
}

func withPipes() (_ *Process, theirStdin, theirStdout *os.File, _ error) {
	theirStdin, stdin, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		ClosePipes(theirStdin, stdin)
		return nil, nil, nil, err
	}
	p := &Process{Stdin: stdin, Stdout: stdout, Reader: bufio.NewReader(stdout), done: make(chan struct{})}
	return p, theirStdin, theirStdout, nil
}

func (p *Process) Write(data []byte) (int, error)    { return p.Stdin.Write(data) }
func (p *Process) SetReadDeadline(t time.Time) error { return p.Stdout.SetReadDeadline(t) }

// Stop closes the process's stdin, and waits for its end, which it forces once grace has passed. It returns
// an *ExitError unless the process exited with 0. It may be called many times, from any goroutine.
func (p *Process) Stop(grace time.Duration) error {
	defer ClosePipes(p.Stdout)
	p.watchdog.Swap(nil).Dismiss()
	ClosePipes(p.Stdin)
	if !p.endsWithin(grace) {
		p.signal(syscall.SIGTERM)
		p.signal(syscall.SIGCONT) // a stopped process would not act on SIGTERM
		if !p.endsWithin(KillGrace) {
			p.signal(syscall.SIGKILL)
		}
	}
	if !p.endsWithin(PipeGrace + KillGrace) {
		return &ExitError{Err: ErrUnkillable}
	}
	return p.err
}

// signalGroup reaches the whole process group, which holds ssh's proxy command too.
func signalGroup(leader *os.Process, s syscall.Signal) {
	if leader.Signal(syscall.Signal(0)) == nil {
		_ = syscall.Kill(-leader.Pid, s) // fails only if the whole group has ended since
	}
}

func (p *Process) endsWithin(limit time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(limit):
		return false
	}
}

// ClosePipes closes pipes. Closing a pipe fails only if it is closed already.
func ClosePipes(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close()
	}
}
