package heartbeat

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func after(timeout time.Duration) func() time.Duration {
	return func() time.Duration { return timeout }
}

func TestReaderFailsOneTimeoutAfterTheLastHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		ctx, cancel := context.WithTimeout(t.Context(), 3500*time.Millisecond)
		defer cancel()
		outbox := make(chan string, 1)
		outbox <- "hello"
		go func() {
			_ = Send(ctx, time.Second, ".", outbox, func(text string) error {
				_, err := io.WriteString(far, text)
				return err
			})
		}()
		start := time.Now()
		reader := Reader{Source: near, Timeout: after(1050 * time.Millisecond), Step: 500 * time.Millisecond}
		got, err := io.ReadAll(reader)
		took := time.Since(start)
		if string(got) != "hello..." || !errors.Is(err, os.ErrDeadlineExceeded) || took != 4050*time.Millisecond {
			t.Errorf("got %q and %v after %v", got, err, took)
		}
	})
}

// suspended is a source whose reader is suspended for an hour during its first wait.
type suspended struct {
	io.Reader
	resumed bool
}

func (s *suspended) SetReadDeadline(time.Time) error { return nil }

func (s *suspended) Read(p []byte) (int, error) {
	if s.resumed {
		return s.Reader.Read(p)
	}
	time.Sleep(time.Hour)
	s.resumed = true
	return 0, os.ErrDeadlineExceeded
}

func TestReaderThatWasSuspendedDoesNotBlameItsPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &suspended{Reader: strings.NewReader("alive")}
		got, err := io.ReadAll(Reader{Source: source, Timeout: after(time.Second)})
		if string(got) != "alive" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
