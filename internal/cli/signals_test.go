package cli

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"
)

func TestASecondSignalEndsACommandThatIsStuck(t *testing.T) {
	const childEnv = "DSORT_TEST_STUCK"
	if os.Getenv(childEnv) != "" {
		Execute(&cobra.Command{RunE: func(cmd *cobra.Command, _ []string) error {
			fmt.Println("running")
			<-cmd.Context().Done()
			fmt.Println("cleaning up")
			time.Sleep(time.Minute)
			return nil
		}}, []string{})
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	child.Env = append(os.Environ(), childEnv+"=1")
	stdout, err := child.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(stdout)
	for _, want := range []string{"running", "cleaning up"} {
		if !lines.Scan() || lines.Text() != want {
			t.Fatalf("got %q, want %q", lines.Text(), want)
		}
		if err := child.Process.Signal(syscall.SIGINT); err != nil {
			t.Fatal(err)
		}
	}
	// The child takes a signal that follows the first too closely for its echo, so the signals go on until it ends.
	again := time.NewTicker(echoTime / 2)
	defer again.Stop()
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	for {
		select {
		case <-again.C:
			_ = child.Process.Signal(syscall.SIGINT) // it may have ended just now
		case err := <-ended:
			if child.ProcessState.ExitCode() != 1 {
				t.Errorf("it ended with %v", err)
			}
			return
		}
	}
}

func TestOnlyALateSignalCountsAsASecond(t *testing.T) {
	for gap, want := range map[time.Duration]bool{0: false, echoTime: false, echoTime + 1: true} {
		synctest.Test(t, func(t *testing.T) {
			received := make(chan os.Signal)
			go func() {
				defer close(received)
				received <- syscall.SIGINT
				time.Sleep(gap)
				received <- syscall.SIGINT
			}()
			if got := isRepeated(received); got != want {
				t.Errorf("after %v: got %v", gap, got)
			}
		})
	}
}
