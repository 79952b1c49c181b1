package launch

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// cleanUpGrace leaves an agent time to remove its files, which may be terabytes.
	cleanUpGrace = 2 * time.Minute
	// killGrace is the time from SIGTERM to SIGKILL.
	killGrace = time.Second
	// pipeGrace bounds the wait for the end of a pipe, which a process's own children may hold open.
	pipeGrace = 2 * time.Second
)

var errUnkillable = errors.New("it cannot be killed, as happens while a disk holds it up")

// process is this executable, or the ssh, srun or kubectl that runs it on another host.
type process struct {
	stdin, stdout *os.File
	// lines is stdout. It stays readable after the process has ended, until stop.
	lines *bufio.Reader

	watchdog atomic.Pointer[watchdog]

	os   *os.Process
	done chan struct{}
	err  error
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	theirStdin, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		closeAll(theirStdin, stdin)
		return nil, err
	}
	defer closeAll(theirStdin, theirStdout)
	stderr := &stderrTail{}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirStdin, theirStdout, stderr, pipeGrace
	// Without a terminal nothing can prompt, and Ctrl-C reaches only the launcher, which stops the rest in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		closeAll(stdin, stdout)
		return nil, err
	}
	p := &process{stdin: stdin, stdout: stdout, lines: bufio.NewReader(stdout), os: cmd.Process}
	p.done = make(chan struct{})
	go func() {
		defer close(p.done)
		if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			p.err = &ExitError{Err: err, Stderr: stderr.finish()}
		}
	}()
	return p, nil
}

// stop closes the process's stdin, and waits for its end, which it forces once grace has passed. It returns
// an *ExitError unless the process exited with 0. It may be called many times, from any goroutine.
func (p *process) stop(grace time.Duration) error {
	defer closeAll(p.stdout)
	p.watchdog.Swap(nil).dismiss()
	closeAll(p.stdin)
	if !p.endsWithin(grace) {
		p.signal(syscall.SIGTERM)
		p.signal(syscall.SIGCONT) // a stopped process would not hear it
		if !p.endsWithin(killGrace) {
			p.signal(syscall.SIGKILL)
		}
	}
	if !p.endsWithin(pipeGrace + killGrace) {
		return &ExitError{Err: errUnkillable}
	}
	return p.err
}

// signal reaches the whole group, which holds ssh's proxy command too.
func (p *process) signal(s syscall.Signal) {
	if p.os.Signal(syscall.Signal(0)) == nil {
		_ = syscall.Kill(-p.os.Pid, s) // fails only if all have ended since
	}
}

func (p *process) endsWithin(limit time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(limit):
		return false
	}
}

// closeAll closes pipes, where a close can fail only by being the second.
func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close()
	}
}
