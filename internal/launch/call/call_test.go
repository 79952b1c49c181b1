package call

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsort/dsort/internal/heartbeat"
	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/test/actor"
)

// fakeAgent is the pipes of an agent.
type fakeAgent struct {
	heartbeat.Source
	io.Writer
	stop func(grace time.Duration) error
}

func (a fakeAgent) Stop(grace time.Duration) error { return a.stop(grace) }

// connect returns both ends of a connection, which lasts as long as the test.
func connect(t *testing.T, dial func() net.Conn, handlers ...Handler) (*Client, *Server) {
	in, stdin := net.Pipe()
	stdout, out := net.Pipe()
	s := NewServer()
	actor.Must(t, s.Handle(func(work func() error) error { return work() }, handlers...))
	s.Start(t.Context(), in, out, &atomic.Int64{})
	stop := func(time.Duration) error { return errors.Join(stdin.Close(), out.Close()) }
	c := NewClient(fakeAgent{stdout, stdin, stop}, time.Minute, func(link.News) {}, dial)
	t.Cleanup(c.Abandon)
	return c, s
}

func TestTunnelCarriesEveryByteBeforeTheEnd(t *testing.T) {
	masters := make(chan net.Conn, 1)
	_, s := connect(t, func() net.Conn {
		near, far := net.Pipe()
		masters <- far
		return near
	})
	open := func() (worker, master net.Conn) {
		worker, carried := net.Pipe()
		go s.Carry(t.Context(), carried)
		return worker, <-masters
	}
	sent := make([]byte, 3*link.StreamWindow)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	// Nobody reads this connection, and it must hold up no other.
	_, stuck := open()
	go func() { _, _ = stuck.Write(sent) }()
	for _, toMaster := range []bool{true, false} {
		from, to := open()
		if !toMaster {
			from, to = to, from
		}
		go func() {
			_, _ = from.Write(sent)
			_ = from.Close()
		}()
		if got, err := io.ReadAll(to); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("to the master %v: got %d of %d bytes, %v", toMaster, len(got), len(sent), err)
		}
	}
}

func TestACallThatWasOvertakenDoesNotCancelTheLaterOne(t *testing.T) {
	s := NewServer()
	defer func() { actor.Must(t, s.link.Session.Close()) }()
	later, _ := s.takeTurn(2)
	earlier, _ := s.takeTurn(1)
	if later.Err() != nil || earlier.Err() == nil {
		t.Errorf("the later call has %v, and the earlier one %v", later.Err(), earlier.Err())
	}
}

func TestACallToAnAgentThatIsLeavingIsLostAndNotRefused(t *testing.T) {
	const wait Method[None, None] = "wait"
	begun := make(chan struct{})
	c, s := connect(t, nil, wait.Handler(func(ctx context.Context, _ None) (None, error) {
		close(begun)
		<-ctx.Done()
		return None{}, ctx.Err()
	}))
	go func() {
		<-begun
		s.StopCalls()
		s.Tell(t.Context(), link.News{Leaving: "terminated"})
	}()
	actor.WantError(t, wait.Do(t.Context(), c, None{}), "lost the agent: terminated")
}

func TestGoodbyeCountsAfterHalfALine(t *testing.T) {
	for _, before := range []string{"", `{"Data":"AAEA`} {
		in := strings.NewReader("{}\n" + before + "\n" + link.Goodbye + "\n")
		connected := NewServer().Start(t.Context(), in, io.Discard, &atomic.Int64{})
		<-connected.Done()
		if err := context.Cause(connected); !errors.Is(err, link.ErrGoodbye) {
			t.Errorf("after %q: %v", before, err)
		}
	}
}

func TestALostAgent(t *testing.T) {
	for want, output := range map[string]string{
		"its last words": "Welcome!\n{}\n", "is no message": "{}\nWelcome!\n", "no word from it for 1m0s": "",
	} {
		inBubble(t, func(t *testing.T) {
			stdout, out := net.Pipe()
			if output != "" {
				go func() {
					_, _ = io.WriteString(out, output)
					_ = out.Close()
				}()
			}
			stop := func(time.Duration) error { return errors.New("its last words") }
			c := NewClient(fakeAgent{stdout, io.Discard, stop}, time.Minute, func(link.News) {}, nil)
			if err := ClaimDirs.Do(t.Context(), c, None{}); !IsLost(err) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestAnInterruptedCloseGivesUpOnASilentAgent(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		silent, _ := net.Pipe()
		killed := make(chan struct{})
		stop := func(grace time.Duration) error {
			if grace == 0 {
				close(killed)
			}
			<-killed
			return errors.New("signal: killed")
		}
		c := NewClient(fakeAgent{silent, io.Discard, stop}, time.Hour, func(link.News) {}, nil)
		interrupted, cancel := context.WithCancel(t.Context())
		cancel()
		start := time.Now()
		if err := c.Close(interrupted); !errors.Is(err, ErrSilent) || time.Since(start) != InterruptedTimeout {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

// inBubble is synctest.Test for code that uses yamux, which keeps its timers in a pool of the whole process. A timer
// must not leave its bubble, and two collections empty that pool.
func inBubble(t *testing.T, test func(*testing.T)) {
	emptyPools := func() {
		runtime.GC()
		runtime.GC()
	}
	emptyPools()
	defer emptyPools()
	synctest.Test(t, test)
}
