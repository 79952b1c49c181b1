package cli

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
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
		time.Sleep(3 * echoTime)
		if err := child.Process.Signal(syscall.SIGINT); err != nil {
			t.Fatal(err)
		}
	}
	if err := child.Wait(); child.ProcessState.ExitCode() != 1 {
		t.Errorf("it ended with %v", err)
	}
}
