package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
)

var oddArgs = []string{
	"", "-x", "two words", `'"`, "$(touch harm) `touch harm`; touch harm",
	"line\nbreak\r", `\`, "~ * !! {a,b}", "é\xff",
}

// echo checks arguments and streams on a host, and returns the file that ran there.
func echo(t *testing.T, h *Host) (executable string) {
	t.Helper()
	p, err := h.start(t.Context(), act("echo", oddArgs...)...)
	if err != nil {
		t.Error(err)
		return ""
	}
	const input = "\n~.\x00\xff\r\n"
	_, _ = io.WriteString(p.stdin, input)
	_ = p.stdin.Close()
	<-p.done
	output, readErr := io.ReadAll(p.lines)
	executable, rest, _ := strings.Cut(string(output), "\n")
	err = errors.Join(readErr, p.stop(cleanUpGrace))
	if want := fmt.Sprintf("%q\n%s", oddArgs, input); rest != want || err != nil {
		t.Errorf("got %q, %v; want %q", rest, err, want)
	}
	return executable
}

func TestLocalProcessGetsArgumentsAndStreams(t *testing.T) { echo(t, localHost()) }

func TestExitErrorQuotesStderr(t *testing.T) {
	for _, c := range []struct {
		args []string
		want string
	}{
		{act("fail", "1", "2", "", "3\r", "\x1b[2Jno\tspace"), "2; 3; [2Jno space (exit status 1)"},
		{act("fail", strings.Repeat("x", 50_000)), strings.Repeat("x", keptBytes) + " (exit status 1)"},
		{act("panic"), "panic: out of cheese (exit status 2)"},
		{act("exit", "", "", ""), "exit status 3"},
	} {
		p, err := localHost().start(t.Context(), c.args...)
		must(t, err)
		if err := p.stop(cleanUpGrace); err == nil || err.Error() != c.want {
			t.Errorf("got %q, want %q", err, c.want)
		}
	}
}

func TestStderrIsForwardedInWholeLines(t *testing.T) {
	var got []string
	words := stderrTail{forward: func(line string) { got = append(got, line) }}
	for _, piece := range []string{"o", "ne\r\ntwo\nthr", "ee"} {
		fmt.Fprint(&words, piece)
	}
	words.finish()
	if text := strings.Join(got, "|"); text != "one|two|three" {
		t.Errorf("got %q", text)
	}
}

func TestStopEndsAStoppedProcessThatIgnoresItsStdin(t *testing.T) {
	fifo := newFIFO(t)
	p, err := localHost().start(t.Context(), act("linger", fifo)...)
	must(t, err)
	_, rest := awaitLinger(t, fifo)
	must(t, p.os.Signal(syscall.SIGSTOP))
	wantError(t, p.stop(0), "terminated")
	wantCleanEnd(t, rest)
}

func TestNothingStartsAfterAnInterruption(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := localHost().start(ctx, act("succeed")...)
	wantError(t, err, "context canceled")
}
