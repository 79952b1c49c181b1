// Package actor lets a test binary play the programs that the launch packages start.
package actor

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/launch/process"
)

const flag = "--act"

// Args returns the arguments that make the test binary play a part.
func Args(part string, args ...string) []string { return append([]string{flag, part}, args...) }

// Main is a TestMain that runs the tests, unless the process is to play a part.
func Main(m *testing.M, play func(ctx context.Context, part string, args []string) error) {
	if len(os.Args) < 3 || os.Args[1] != flag {
		os.Exit(m.Run())
	}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	if err := play(ctx, os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Play plays a part. An unknown part succeeds at once.
func Play(ctx context.Context, part string, args []string) error {
	switch part {
	case "echo":
		executable, _ := os.Executable()
		fmt.Printf("%s\n%q\n", executable, args)
		_, err := io.Copy(os.Stdout, os.Stdin)
		return err
	case "fail":
		return fmt.Errorf("%s", strings.Join(args, "\n"))
	case "chatter":
		fmt.Fprintln(os.Stderr, "dsort: this is no error")
		return errors.New("this is")
	case "exit":
		os.Exit(len(args))
	case "panic":
		panic("out of cheese")
	case "linger":
		// Says its pid through a FIFO, which ends when this process does.
		fifo, err := os.OpenFile(args[0], os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		fmt.Fprintln(fifo, os.Getpid())
		<-ctx.Done()
		fmt.Fprintln(fifo, "cleaned up")
		return context.Cause(ctx)
	}
	return nil
}

var oddArgs = []string{
	"", "-x", "two words", `'"`, "$(touch injected) `touch injected`; touch injected",
	"line\nbreak\r", `\`, "~ * !! {a,b}", "é\xff",
}

// Echo checks that a program which start starts gets its arguments and streams, and returns the file that ran.
func Echo(t *testing.T, start func(context.Context, ...string) (*process.Process, error)) (executable string) {
	t.Helper()
	p, err := start(t.Context(), Args("echo", oddArgs...)...)
	if err != nil {
		t.Error(err)
		return ""
	}
	const input = "\n~.\x00\xff\r\n"
	_, _ = io.WriteString(p.Stdin, input)
	_ = p.Stdin.Close()
	output, readErr := io.ReadAll(p)
	executable, rest, _ := strings.Cut(string(output), "\n")
	err = errors.Join(readErr, p.Stop(process.CleanUpGrace))
	if want := fmt.Sprintf("%q\n%s", oddArgs, input); rest != want || err != nil {
		t.Errorf("got %q, %v; want %q", rest, err, want)
	}
	return executable
}

func NewFIFO(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "fifo")
	Must(t, syscall.Mkfifo(path, 0o600))
	return path
}

// AwaitLinger waits for a process that plays "linger", and returns its pid and what it says later.
func AwaitLinger(t *testing.T, path string) (pid int, rest io.Reader) {
	t.Helper()
	fifo, err := os.Open(path)
	Must(t, err)
	t.Cleanup(func() { process.ClosePipes(fifo) })
	_ = fifo.SetDeadline(time.Now().Add(time.Minute)) // not on every system
	lines := bufio.NewReader(fifo)
	_, err = fmt.Fscanln(lines, &pid)
	Must(t, err)
	return pid, lines
}

func WantCleanEnd(t *testing.T, rest io.Reader) {
	t.Helper()
	if said, err := io.ReadAll(rest); string(said) != "cleaned up\n" || err != nil {
		t.Errorf("the worker said %q, %v", said, err)
	}
}

func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func WantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}
