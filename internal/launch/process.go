package launch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// stopGrace leaves a process time to remove its files, which may be terabytes.
	stopGrace = 2 * time.Minute
	// killGrace is the time from SIGTERM to SIGKILL.
	killGrace = 5 * time.Second
	// stderrGrace bounds the wait for the end of stderr, which a process's own children may hold open.
	stderrGrace = 2 * time.Second
)

// Process is this executable, running on a Host.
type Process struct {
	Stdin io.WriteCloser
	// Stdout stays readable after the process has ended, until Stop. srun passes it on a line at a
	// time, so every message should end in a newline.
	Stdout io.Reader

	process       *os.Process
	stdin, stdout *os.File
	lines         *bufio.Reader
	done          chan struct{}
	err           error
	// onlyConnects says that the process here is a mere connection, whose end the far one survives.
	onlyConnects bool
}

// Error is a failure on a host.
type Error struct {
	Host string
	Err  error
	// Words is the end of what the host wrote to stderr, on one line.
	Words string
}

func (e *Error) Error() string {
	if e.Words == "" {
		return fmt.Sprintf("%s: %v", e.Host, e.Err)
	}
	return fmt.Sprintf("%s: %s (%v)", e.Host, e.Words, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

func startProcess(host string, cmd *exec.Cmd, stderr io.Writer) (*Process, error) {
	theirStdin, stdin, err := os.Pipe()
	if err != nil {
		return nil, &Error{Host: host, Err: err}
	}
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		closeAll(theirStdin, stdin)
		return nil, &Error{Host: host, Err: err}
	}
	defer closeAll(theirStdin, theirStdout)
	words := &lastWords{forward: stderr}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirStdin, theirStdout, words, stderrGrace
	// Without a terminal nothing can prompt, and Ctrl-C reaches only the launcher, which stops the rest in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		closeAll(stdin, stdout)
		return nil, &Error{Host: host, Err: err}
	}
	lines := bufio.NewReader(stdout)
	p := &Process{
		Stdin: stdin, Stdout: lines,
		process: cmd.Process, stdin: stdin, stdout: stdout, lines: lines, done: make(chan struct{}),
	}
	go func() {
		defer close(p.done)
		err := cmd.Wait()
		if last := words.finish(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			p.err = &Error{Host: host, Err: err, Words: last}
		}
	}()
	return p, nil
}

// Wait waits for the process to end, and returns an *Error unless it exited with 0.
// It may be called many times, from any goroutine.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop closes the process's stdin, waits for it to end, and returns what Wait does.
// A process that takes minutes is killed. Stop too may be called many times.
func (p *Process) Stop() error { return p.stopWithin(stopGrace) }

// HangUp drops the connection to a host that no longer answers, so that Stop need not wait for it.
// If the process there still lives, its stdin ends. HangUp does nothing, and reports false, where it
// would kill the process before that has cleaned up: on this host, and under srun.
func (p *Process) HangUp() bool {
	if p.onlyConnects {
		p.signal(syscall.SIGKILL)
	}
	return p.onlyConnects
}

func (p *Process) stopWithin(grace time.Duration) error {
	defer closeAll(p.stdout)
	closeAll(p.stdin)
	if !p.endsWithin(grace) {
		p.signal(syscall.SIGTERM)
		if !p.endsWithin(killGrace) {
			p.signal(syscall.SIGKILL)
		}
	}
	return p.Wait()
}

// signal reaches the whole group, which holds ssh's proxy command too.
func (p *Process) signal(s syscall.Signal) {
	if p.process.Signal(syscall.Signal(0)) == nil {
		_ = syscall.Kill(-p.process.Pid, s) // fails only if all have ended since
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

// closeAll closes pipes, where a close can fail only by being the second.
func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close()
	}
}
