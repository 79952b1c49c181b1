package faults_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/auth"
)

// waitLimit bounds every wait. It is far above what anything takes on a loaded machine.
const waitLimit = 2 * time.Minute

const token = "the-secret-of-these-tests"

// process is a running program, which is killed when its test ends.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr transcript
	exited         chan struct{}
}

// transcript collects what a process writes.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) count(pattern string) int {
	return len(regexp.MustCompile(pattern).FindAllStringIndex(s.String(), -1))
}

func start(t *testing.T, env []string, program string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Env = append(append(os.Environ(), auth.Env+"="+token, "GORACE=atexit_sleep_ms=0"), env...)
	p.cmd.Stdout = &p.stdout
	p.cmd.Stderr = &p.stderr
	var err error
	p.stdin, err = p.cmd.StdinPipe()
	check(t, err)
	check(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // ProcessState has the verdict
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if p.stderr.count(`panic:|fatal error:|DATA RACE|`+token) > 0 {
			t.Error("a process crashed, raced or showed the token")
		}
		if t.Failed() {
			t.Logf("%v (%v):\n%s", p.cmd.Args[1:], p.cmd.ProcessState, &p.stderr)
		}
	})
	return p
}

func (p *process) signal(s syscall.Signal) {
	_ = p.cmd.Process.Signal(s) // fails only if it has exited, which the test will see
}

// stop sends SIGSTOP, and waits until every thread has stopped, where /proc tells.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGSTOP)
	isRunning := func(path string) bool {
		status, err := os.ReadFile(path)
		return err == nil && !strings.Contains(string(status), "T (stopped)")
	}
	p.until("every thread to stop", func() bool {
		return !slices.ContainsFunc(glob(p.t, "/proc", fmt.Sprintf("%d/task/*/status", p.cmd.Process.Pid)), isRunning)
	})
}

// suspend stops the process for a time. That time is the fault itself, and no wait for something else.
func (p *process) suspend(duration time.Duration) {
	p.t.Helper()
	p.stop()
	time.Sleep(duration)
	p.signal(syscall.SIGCONT)
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// until waits for a condition, and reports whether it came true before the process exited.
func (p *process) until(what string, condition func() bool) bool {
	p.t.Helper()
	for deadline := time.Now().Add(waitLimit); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		exited := p.hasExited()
		if met := condition(); met || exited {
			return met
		}
	}
	p.t.Fatalf("%v: still waiting for %s", p.cmd.Args[1:], what)
	return false
}

// await waits until a pattern has come up so many times on stderr.
func (p *process) await(pattern string, times int) {
	p.t.Helper()
	if !p.until(pattern, func() bool { return p.stderr.count(pattern) >= times }) {
		p.t.Fatalf("%v exited without saying %q %d times", p.cmd.Args[1:], pattern, times)
	}
}

func (p *process) wait() (code int) {
	p.t.Helper()
	p.until("its exit", func() bool { return false })
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) succeeds() {
	p.t.Helper()
	if code := p.wait(); code != 0 {
		p.t.Fatalf("%v exited with %d", p.cmd.Args[1:], code)
	}
}

// fails waits for exit code 1 with an error that matches every pattern.
func (p *process) fails(patterns ...string) {
	p.t.Helper()
	if code := p.wait(); code != 1 {
		p.t.Fatalf("%v exited with %d, want 1", p.cmd.Args[1:], code)
	}
	for _, pattern := range patterns {
		if p.stderr.count(`(?m)^dsort: .*`+pattern) == 0 {
			p.t.Errorf("the error of %v does not match %q", p.cmd.Args[1:], pattern)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
