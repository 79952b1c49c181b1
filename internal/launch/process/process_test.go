package process_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/test/actor"
)

func TestMain(m *testing.M) { actor.Main(m, actor.Play) }

func TestLocalProcessGetsArgumentsAndStreams(t *testing.T) { actor.Echo(t, launcher.Local().Start) }

func TestExitErrorQuotesStderr(t *testing.T) {
	for _, c := range []struct {
		args []string
		want string
	}{
		{actor.Args("fail", "1", "2", "", "3\r", "\x1b[2Jno\tspace"), "2; 3; [2Jno space (exit status 1)"},
		{actor.Args("fail", strings.Repeat("x", 50_000)), strings.Repeat("x", 1000) + " (exit status 1)"},
		{actor.Args("panic"), "panic: out of cheese (exit status 2)"},
		{actor.Args("exit", "", "", ""), "exit status 3"},
	} {
		p, err := launcher.Local().Start(t.Context(), c.args...)
		actor.Must(t, err)
		if err := p.Stop(process.CleanUpGrace); err == nil || err.Error() != c.want {
			t.Errorf("got %q, want %q", err, c.want)
		}
	}
}

func TestStderrIsForwardedInWholeLines(t *testing.T) {
	var got []string
	words := process.StderrTail{Forward: func(line string) { got = append(got, line) }}
	for _, piece := range []string{"o", "ne\r\ntwo\nthr", "ee"} {
		fmt.Fprint(&words, piece)
	}
	words.Finish()
	if text := strings.Join(got, "|"); text != "one|two|three" {
		t.Errorf("got %q", text)
	}
}

func TestStopEndsAStoppedProcessThatIgnoresItsStdin(t *testing.T) {
	fifo := actor.NewFIFO(t)
	p, err := launcher.Local().Start(t.Context(), actor.Args("linger", fifo)...)
	actor.Must(t, err)
	pid, rest := actor.AwaitLinger(t, fifo)
	actor.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	actor.WantError(t, p.Stop(0), "terminated")
	actor.WantCleanEnd(t, rest)
}

func TestNothingStartsAfterAnInterruption(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := launcher.Local().Start(ctx, actor.Args("succeed")...)
	actor.WantError(t, err, "context canceled")
}
