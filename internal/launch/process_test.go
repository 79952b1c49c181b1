package launch

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
)

var oddArgs = []string{"", "-x", "two words", `'"`, "$(touch harm) `touch harm`; touch harm", "line\nbreak\r", `\`, "~ * !! {a,b}", "é\xff"}

// echo checks arguments and streams on a host, and returns the file that ran there.
func echo(t *testing.T, h *Host) (executable string) {
	t.Helper()
	p, err := h.Start(t.Context(), Command{Args: act("echo", oddArgs...)})
	if err != nil {
		t.Error(err)
		return ""
	}
	const input = "\n~.\x00\xff\r\n"
	_, _ = io.WriteString(p.Stdin, input)
	_ = p.Stdin.Close()
	waitErr := p.Wait()
	output, readErr := io.ReadAll(p.Stdout)
	executable, rest, _ := strings.Cut(string(output), "\n")
	if want := fmt.Sprintf("%q\n%s", oddArgs, input); rest != want || waitErr != nil || readErr != nil || p.Stop() != nil {
		t.Errorf("got %q, %v, %v; want %q", rest, waitErr, readErr, want)
	}
	return executable
}

func localHost(t *testing.T) *Host {
	t.Helper()
	hosts, err := Local(1)
	must(t, err)
	return hosts[0]
}

func TestLocalProcessGetsArgumentsAndStreams(t *testing.T) { echo(t, localHost(t)) }

func TestWaitShowsHostAndLastWords(t *testing.T) {
	for _, c := range []struct {
		args []string
		want string
	}{
		{act("fail", "1", "2", "", "3\r", "\x1b[2Jno\tspace"), "localhost: 2; 3; [2Jno space (exit status 1)"},
		{act("fail", strings.Repeat("x", 50_000)), "localhost: " + strings.Repeat("x", keptBytes) + " (exit status 1)"},
		{act("panic"), "localhost: panic: out of cheese (exit status 2)"},
		{act("exit", "", "", ""), "localhost: exit status 3"},
	} {
		p, err := localHost(t).Start(t.Context(), Command{Args: c.args})
		must(t, err)
		if err := p.Stop(); err == nil || err.Error() != c.want {
			t.Errorf("got %q, want %q", err, c.want)
		}
	}
}

type writes []string

func (w *writes) Write(data []byte) (int, error) {
	*w = append(*w, string(data))
	return len(data), nil
}

func TestStderrIsForwardedInWholeLines(t *testing.T) {
	var got writes
	words := lastWords{forward: &got}
	for _, piece := range []string{"o", "ne\r\ntwo\nthr", "ee"} {
		fmt.Fprint(&words, piece)
	}
	words.finish()
	if text := strings.Join(got, "|"); text != "one\n|two\n|three\n" {
		t.Errorf("got %q", text)
	}
}

func TestStopEndsAProcessThatIgnoresItsStdin(t *testing.T) {
	fifo := newFIFO(t)
	p, err := localHost(t).Start(t.Context(), Command{Args: act("linger", fifo)})
	must(t, err)
	_, rest := awaitLinger(t, fifo)
	wantError(t, p.stopWithin(0), "terminated")
	wantCleanEnd(t, rest)
}

func TestNothingStartsAfterAnInterruption(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := localHost(t).Start(ctx, Command{Args: act("succeed")})
	wantError(t, err, "localhost: context canceled")
}

func TestSpreadDealsInTurn(t *testing.T) {
	var got string
	for _, h := range Spread([]*Host{{Name: "a"}, {Name: "b"}}, 5) {
		got += h.Name
	}
	if got != "ababa" {
		t.Errorf("got %s", got)
	}
}
