package sorter

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/measure/meter"
)

const (
	supervisorArgument = "sorter"
	readyLine          = "the supervisor is ready\n"
)

// init runs one command and exits, if Prepare has started this process. The program's own main then never runs.
//
// A supervisor is a process of its own for two reasons. It adopts the command's orphans, which a user's program should
// not have to do. And it outlives a benchmark that is killed, which it learns from the end of its stdin.
func init() {
	if !slices.Equal(os.Args[1:], []string{launcher.AgentArgument, supervisorArgument}) {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	fmt.Print("\n", readyLine)
	in := bufio.NewReader(os.Stdin)
	var line string
	if _, err := fmt.Fscanf(in, "%q\n", &line); err != nil {
		os.Exit(0) // the benchmark has given up
	}
	go func() {
		_, _ = io.Copy(io.Discard, in) // an error is an end too
		stop()
	}()
	r := supervise(ctx, line)
	// Only an exit code other than 0 makes package process pass on the command's last words.
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil || r.Failure != "" {
		os.Exit(1)
	}
	os.Exit(0)
}

func supervise(ctx context.Context, line string) (r report) {
	shell, err := startShell(line)
	if err != nil {
		return report{Failure: "could not be started: " + err.Error()}
	}
	exited, reaped := make(chan unix.WaitStatus, 1), make(chan struct{})
	go func() {
		defer close(reaped)
		reap(shell, exited)
	}()
	find := func() []processID {
		select {
		case <-reaped:
			return groupOf(shell)
		default:
			return descendants(shell)
		}
	}
	select {
	case status := <-exited:
		r.Failure = failureOf(status)
		r.Left = awaitEnd(ctx, find)
	case <-ctx.Done():
		r.Failure = "was interrupted"
	}
	if err := end(find); err != nil {
		r.Failure = err.Error()
	}
	r.Usage = meter.Children()
	return r
}

// startShell gives the command a process group of its own, so that its "kill 0" spares the supervisor. All that the
// command prints goes to stderr.
func startShell(line string) (processID, error) {
	nothing, err := os.Open(os.DevNull)
	if err := errors.Join(err, adoptOrphans()); err != nil {
		return 0, err
	}
	shell, err := os.StartProcess("/bin/sh", []string{"sh", "-c", line}, &os.ProcAttr{
		Files: []*os.File{nothing, os.Stderr, os.Stderr}, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		return 0, err
	}
	return processID(shell.Pid), nil
}

// reap waits for children, adopted ones included, until none is left.
func reap(shell processID, exited chan<- unix.WaitStatus) {
	for {
		var status unix.WaitStatus
		child, err := unix.Wait4(-1, &status, 0, nil)
		if processID(child) == shell {
			exited <- status
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func failureOf(status unix.WaitStatus) string {
	switch {
	case status.Signaled():
		return "was ended by " + unix.SignalName(status.Signal())
	case status.ExitStatus() != 0:
		return fmt.Sprint("exited with ", status.ExitStatus())
	}
	return ""
}
