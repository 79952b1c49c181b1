package launch

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func newFIFO(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "fifo")
	must(t, syscall.Mkfifo(path, 0o600))
	return path
}

// awaitLinger waits for a process that plays "linger", and returns its pid and what it says later.
func awaitLinger(t *testing.T, path string) (pid int, rest io.Reader) {
	t.Helper()
	fifo, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { closeAll(fifo) })
	_ = fifo.SetDeadline(time.Now().Add(time.Minute)) // not on every system
	lines := bufio.NewReader(fifo)
	_, err = fmt.Fscanln(lines, &pid)
	must(t, err)
	return pid, lines
}

func wantCleanEnd(t *testing.T, rest io.Reader) {
	t.Helper()
	if said, err := io.ReadAll(rest); string(said) != "cleaned up\n" || err != nil {
		t.Errorf("the worker said %q, %v", said, err)
	}
}

func TestSuperviseRestartsOnlyTheDead(t *testing.T) {
	for _, c := range []struct {
		args             []string
		restarts, starts int
		want             string
	}{
		{act("succeed"), 0, 1, "<nil>"},
		{act("fail", "the job failed"), 0, 1, "the job failed"},
		{act("exit"), 0, 1 + DefaultRestarts, "the worker died 4 times, lastly with: exit status 0"},
		{act("exit", ""), 1, 2, "the worker died 2 times, lastly with: exit status 1"},
		{act("panic"), -1, 1, "the worker died: panic: out of cheese (exit status 2)"},
	} {
		starts, deaths := 0, 0
		err := Supervise(t.Context(), Worker{
			Args: c.args, Restarts: c.restarts, Started: func(int) { starts++ }, Died: func(error) { deaths++ },
		})
		if fmt.Sprint(err) != c.want || starts != c.starts || deaths != starts-1 {
			t.Errorf("%q: %d starts, %d restarts, %q; want %d starts, %q", c.args, starts, deaths, err, c.starts, c.want)
		}
	}
}

func TestSuperviseGivesTheTokenAndForwardsOutput(t *testing.T) {
	var output strings.Builder
	must(t, Supervise(t.Context(), Worker{Args: act("token"), Token: "secret", Env: []string{"EXTRA=more"}, Stderr: &output}))
	if output.String() != "secret more \n" {
		t.Errorf("got %q", &output)
	}
}

func TestKilledWorkerComesBackAndStopsWhenTold(t *testing.T) {
	fifo, cause := newFIFO(t), errors.New("enough")
	ctx, cancel := context.WithCancelCause(t.Context())
	died, proceed, ended := make(chan error), make(chan bool), make(chan error)
	go func() {
		ended <- Supervise(ctx, Worker{Args: act("linger", fifo), Died: func(err error) { died <- err; <-proceed }})
	}()
	pid, _ := awaitLinger(t, fifo)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	wantError(t, <-died, "killed")
	close(proceed)
	_, rest := awaitLinger(t, fifo)
	cancel(cause)
	if err := <-ended; !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
	wantCleanEnd(t, rest)
}

func TestWorkerDoesNotOutliveItsSupervisor(t *testing.T) {
	fifo := newFIFO(t)
	p, err := localHost(t).Start(t.Context(), Command{Args: act("supervise", act("linger", fifo)...)})
	must(t, err)
	_, rest := awaitLinger(t, fifo)
	must(t, p.process.Kill())
	wantCleanEnd(t, rest)
	wantError(t, p.Stop(), "killed")
}
