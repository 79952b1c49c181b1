package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal returns what a shell script shows on a terminal of the given type.
func onTerminal(t *testing.T, term, script string) string {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("there are no terminals here:", err)
	}
	defer func() { _ = screen.Close() }()
	fd := int(screen.Fd())
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0),
		unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}))
	terminal, openErr := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(os.Environ(), "TERM="+term), terminal
	if err := errors.Join(cmd.Start(), terminal.Close()); err != nil {
		t.Fatal(err)
	}
	shown, _ := io.ReadAll(screen) // a terminal that has been closed ends with an error
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v: %s", err, shown)
	}
	return string(shown)
}

func TestADumbTerminalGetsNoCursorCodes(t *testing.T) {
	t.Parallel()
	// The pause lets validate draw its bar.
	const script = "dsort gen 1000 in && dsort sort in -o out && (cat out; sleep 0.4) | dsort validate -"
	if shown := onTerminal(t, "dumb", script); strings.Contains(shown, "\x1b") || !strings.Contains(shown, "sort: ") {
		t.Errorf("a dumb terminal shows %q", shown)
	}
	if shown := onTerminal(t, "xterm", script); !strings.Contains(shown, "\x1b[") {
		t.Errorf("another terminal shows %q", shown)
	}
}
