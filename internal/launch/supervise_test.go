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
		args            []string
		restarts, again int
		want            string
	}{
		{act("succeed"), 3, 0, "<nil>"},
		{act("fail", "the job failed"), 3, 0, "the job failed"},
		{act("exit"), 3, 3, "the worker died 4 times, lastly with: exit status 0"},
		{act("exit", ""), 1, 1, "the worker died 2 times, lastly with: exit status 1"},
		{act("panic"), 0, 0, "the worker died 1 times, lastly with: panic: out of cheese (exit status 2)"},
	} {
		again := 0
		err := superviseAlone(t.Context(), workRequest{Args: c.args, Restarts: c.restarts}, func(note string) {
			again += strings.Count(note, "starting it again")
		})
		if fmt.Sprint(err) != c.want || again != c.again {
			t.Errorf("%q: %d restarts, %q; want %d, %q", c.args, again, err, c.again, c.want)
		}
	}
}

func TestWorkerGetsTheTokenAndItsOutputIsNoError(t *testing.T) {
	var notes []string
	note := func(text string) { notes = append(notes, text) }
	must(t, superviseAlone(t.Context(), workRequest{Args: act("token"), Token: "secret"}, note))
	err := superviseAlone(t.Context(), workRequest{Args: act("chatter")}, note)
	if got := strings.Join(notes, "|"); got != "secret |dsort: this is no error" || !IsReported(err) {
		t.Errorf("got %q and %#v", got, err)
	}
	wantError(t, err, "this is")
}

func TestKilledWorkerComesBackAndStopsWhenTold(t *testing.T) {
	fifo, cause := newFIFO(t), errors.New("enough")
	ctx, cancel := context.WithCancelCause(t.Context())
	died, proceed, ended := make(chan string), make(chan bool), make(chan error)
	go func() {
		ended <- superviseAlone(ctx, workRequest{Args: act("linger", fifo), Restarts: 1}, func(note string) {
			died <- note
			<-proceed
		})
	}()
	pid, _ := awaitLinger(t, fifo)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	wantError(t, errors.New(<-died), "killed", fmt.Sprint(pid))
	close(proceed)
	_, rest := awaitLinger(t, fifo)
	cancel(cause)
	if err := <-ended; !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
	wantCleanEnd(t, rest)
}

func TestSilentWorkerIsKilledAndStartedAgain(t *testing.T) {
	fifo := newFIFO(t)
	died, ended := make(chan string), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		w := workRequest{Args: act("linger", fifo), Restarts: 1, Silence: 2 * time.Second}
		ended <- superviseAlone(ctx, w, func(note string) { died <- note })
	}()
	pid, _ := awaitLinger(t, fifo)
	time.Sleep(2 * beatInterval)
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	wantError(t, errors.New(<-died), "killed after 2s of silence", fmt.Sprint(pid))
	_, rest := awaitLinger(t, fifo)
	cancel()
	wantError(t, <-ended, "canceled")
	wantCleanEnd(t, rest)
}

func TestWorkerDoesNotOutliveItsSupervisor(t *testing.T) {
	fifo := newFIFO(t)
	p, err := localHost().start(t.Context(), act("supervise", act("linger", fifo)...)...)
	must(t, err)
	_, rest := awaitLinger(t, fifo)
	must(t, p.os.Kill())
	wantCleanEnd(t, rest)
	wantError(t, p.stop(cleanUpGrace), "killed")
}
