package harness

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

// Command prepares a line to run in the working directory until ctx ends, through a wrapper if one is given.
func (l *Lab) Command(ctx context.Context, line string, wrapper ...string) *process {
	args := slices.Concat(wrapper, []string{"bash", "-o", "pipefail", "-c", line})
	p := &process{Cmd: exec.CommandContext(ctx, args[0], args[1:]...), line: line}
	p.Dir = l.Work
	p.Env = l.env
	p.Stderr = &p.stderr
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.Cancel = func() error { return p.signal(syscall.SIGTERM) }
	p.WaitDelay = 10 * time.Second
	return p
}

func (p *process) signal(signal syscall.Signal) error { return syscall.Kill(-p.Process.Pid, signal) }

// Explain adds the command and its last words to an error.
func (p *process) Explain(err error) error {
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

// Chore is the longest that anything but a contestant may take.
const Chore = time.Hour

// Do runs a line that is not measured.
func (l *Lab) Do(line string) error {
	ctx, cancel := context.WithTimeout(l.Ctx, Chore)
	defer cancel()
	p := l.Command(ctx, line)
	return p.Explain(p.Run())
}

// InRepository runs a line among the sources and returns its standard output, even if it fails.
func (l *Lab) InRepository(line string) (string, error) {
	ctx, cancel := context.WithTimeout(l.Ctx, Chore)
	defer cancel()
	var stdout strings.Builder
	p := l.Command(ctx, line)
	p.Dir = l.repository
	p.Stdout = &stdout
	if err := p.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%w\n%s", p.Explain(err), lastLines(stdout.String()))
	}
	return strings.TrimSpace(stdout.String()), nil
}
