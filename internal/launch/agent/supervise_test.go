package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/test/actor"
)

func TestSuperviseRestartsOnlyTheDead(t *testing.T) {
	for _, c := range []struct {
		args            []string
		restarts, again int
		want            string
	}{
		{actor.Args("succeed"), 3, 0, "<nil>"},
		{actor.Args("fail", "the job failed"), 3, 0, "the job failed"},
		{actor.Args("exit"), 3, 3, "the worker died 4 times; the last error was: exit status 0"},
		{actor.Args("exit", ""), 1, 1, "the worker died 2 times; the last error was: exit status 1"},
		{actor.Args("panic"), 0, 0, "the worker died 1 times; the last error was: panic: out of " +
			"cheese (exit status 2)"},
	} {
		again := 0
		err := superviseAlone(t.Context(), call.WorkRequest{Args: c.args, Restarts: c.restarts}, func(note string) {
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
	actor.Must(t, superviseAlone(t.Context(), call.WorkRequest{Args: actor.Args("token"), Token: "secret"}, note))
	err := superviseAlone(t.Context(), call.WorkRequest{Args: actor.Args("chatter")}, note)
	if got := strings.Join(notes, "|"); got != "secret |dsort: this is no error" || !call.IsReported(err) {
		t.Errorf("got %q and %#v", got, err)
	}
	actor.WantError(t, err, "this is")
}

func TestKilledWorkerComesBackAndStopsWhenTold(t *testing.T) {
	fifo, cause := actor.NewFIFO(t), errors.New("enough")
	ctx, cancel := context.WithCancelCause(t.Context())
	died, proceed, ended := make(chan string), make(chan bool), make(chan error)
	go func() {
		w := call.WorkRequest{Args: actor.Args("linger", fifo), Restarts: 1}
		ended <- superviseAlone(ctx, w, func(note string) {
			died <- note
			<-proceed
		})
	}()
	pid, _ := actor.AwaitLinger(t, fifo)
	actor.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	actor.WantError(t, errors.New(<-died), "killed", fmt.Sprint(pid))
	close(proceed)
	_, rest := actor.AwaitLinger(t, fifo)
	cancel(cause)
	if err := <-ended; !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
	actor.WantCleanEnd(t, rest)
}

func TestSilentWorkerIsKilledAndStartedAgain(t *testing.T) {
	fifo := actor.NewFIFO(t)
	died, ended := make(chan string), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		w := call.WorkRequest{Args: actor.Args("linger", fifo), Restarts: 1, Timeout: 2 * time.Second}
		ended <- superviseAlone(ctx, w, func(note string) { died <- note })
	}()
	pid, _ := actor.AwaitLinger(t, fifo)
	actor.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	actor.WantError(t, errors.New(<-died), "killed after 2s without a heartbeat", fmt.Sprint(pid))
	_, rest := actor.AwaitLinger(t, fifo)
	cancel()
	actor.WantError(t, <-ended, "canceled")
	actor.WantCleanEnd(t, rest)
}

func TestWorkerDoesNotOutliveItsSupervisor(t *testing.T) {
	fifo := actor.NewFIFO(t)
	p, err := launcher.Local().Start(t.Context(), actor.Args("supervise", actor.Args("linger", fifo)...)...)
	actor.Must(t, err)
	_, rest := actor.AwaitLinger(t, fifo)
	var supervisor int
	_, err = fmt.Fscanln(p, &supervisor)
	actor.Must(t, err)
	actor.Must(t, syscall.Kill(supervisor, syscall.SIGKILL))
	actor.WantCleanEnd(t, rest)
	actor.WantError(t, p.Stop(process.CleanUpGrace), "killed")
}
