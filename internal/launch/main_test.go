package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/dsort/dsort/internal/auth"
)

// actFlag makes the test binary play a part, since it is what the package starts.
const actFlag = "--act"

func act(part string, args ...string) []string { return append([]string{actFlag, part}, args...) }

func TestMain(m *testing.M) {
	ServeIfAgent(&Extension{})
	if len(os.Args) < 3 || os.Args[1] != actFlag {
		os.Exit(m.Run())
	}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	ctx, report := Supervised(ctx)
	err := play(ctx, os.Args[2], os.Args[3:])
	if reported := report(err); err != nil && !reported {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func play(ctx context.Context, part string, args []string) error {
	switch part {
	case "echo":
		executable, _ := os.Executable()
		fmt.Printf("%s\n%q\n", executable, args)
		_, err := io.Copy(os.Stdout, os.Stdin)
		return err
	case "fail":
		return fmt.Errorf("%s", strings.Join(args, "\n"))
	case "token":
		fmt.Println(os.Getenv(auth.Env), os.Getenv(supervisedEnv))
	case "chatter":
		fmt.Fprintln(os.Stderr, "dsort: this is no error")
		return errors.New("this is")
	case "exit":
		os.Exit(len(args))
	case "panic":
		panic("out of cheese")
	case "linger":
		// Says its pid through a FIFO, which ends when this process does.
		fifo, err := os.OpenFile(args[0], os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		fmt.Fprintln(fifo, os.Getpid())
		<-ctx.Done()
		fmt.Fprintln(fifo, "cleaned up")
		return context.Cause(ctx)
	case "supervise":
		return superviseAlone(ctx, workRequest{Args: args}, ignore)
	}
	return nil
}

func superviseAlone(ctx context.Context, w workRequest, note func(string)) error {
	_, err := supervise(ctx, w, nil, note)
	return err
}

func ignore(string) {}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}
