package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// process is a shell command line, in a process group of its own.
type process struct {
	*exec.Cmd
	line   string
	stderr strings.Builder
}

// command prepares a line to run in the working directory until ctx ends, through a wrapper if one is given.
func (l *lab) command(ctx context.Context, line string, wrapper ...string) *process {
	args := slices.Concat(wrapper, []string{"bash", "-o", "pipefail", "-c", line})
	p := &process{Cmd: exec.CommandContext(ctx, args[0], args[1:]...), line: line}
	p.Dir, p.Env, p.Stderr = l.work, l.env, &p.stderr
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.Cancel = func() error { return p.signal(syscall.SIGTERM) }
	p.WaitDelay = 10 * time.Second
	return p
}

func (p *process) signal(signal syscall.Signal) error { return syscall.Kill(-p.Process.Pid, signal) }

// explain adds the command and its last words to an error.
func (p *process) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w\n%s", p.line, err, lastLines(p.stderr.String()))
}

func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(len(lines)-15, 0):], "\n")
}

// usage returns what the process and its children used. The peak is that of the largest of them.
func (p *process) usage() (peakRSS, diskRead int64) {
	usage := p.ProcessState.SysUsage().(*syscall.Rusage)
	return usage.Maxrss << 10, usage.Inblock * 512
}

func (p *process) cpuSeconds() float64 {
	return (p.ProcessState.UserTime() + p.ProcessState.SystemTime()).Seconds()
}

// chore is the longest that anything but a contestant may take.
const chore = time.Hour

// do runs a line that is not measured.
func (l *lab) do(line string) error {
	ctx, cancel := context.WithTimeout(l.ctx, chore)
	defer cancel()
	p := l.command(ctx, line)
	return p.explain(p.Run())
}

// inRepository runs a line among the sources and returns its standard output, even if it fails.
func (l *lab) inRepository(line string) (string, error) {
	ctx, cancel := context.WithTimeout(l.ctx, chore)
	defer cancel()
	var stdout strings.Builder
	p := l.command(ctx, line)
	p.Dir, p.Stdout = l.repository, &stdout
	if err := p.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%w\n%s", p.explain(err), lastLines(stdout.String()))
	}
	return strings.TrimSpace(stdout.String()), nil
}
