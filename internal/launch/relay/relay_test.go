package relay

import (
	"context"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/test/actor"
)

func TestMain(m *testing.M) {
	actor.Main(m, func(ctx context.Context, part string, args []string) error {
		if part == "relay" {
			Serve(ctx, os.Stdin, os.Stdout)
		}
		return actor.Play(ctx, part, args)
	})
}

// localRelay starts its relays on this host.
type localRelay struct {
	*Relay
	opened []*process.Process
}

func (r *localRelay) open(ctx context.Context) (link.Process, error) {
	p, err := Command{Args: actor.Args("relay")}.start(ctx)
	r.opened = append(r.opened, p)
	return p, err
}

func (r *localRelay) start(ctx context.Context, args ...string) (*process.Process, error) {
	return r.Start(ctx, r.open, Command{Args: args})
}

// startCat returns a program that runs until its stdin ends.
func (r *localRelay) startCat(t *testing.T) *process.Process {
	p, err := r.Start(t.Context(), r.open, Command{Program: "cat"})
	actor.Must(t, err)
	return p
}

func TestProgramsShareOneRelayWhichEndsWithTheLast(t *testing.T) {
	r := &localRelay{Relay: New(time.Minute)}
	first := r.startCat(t)
	var programs sync.WaitGroup
	for range 4 {
		programs.Go(func() { actor.Echo(t, r.start) })
	}
	programs.Wait()
	actor.Must(t, first.Stop(time.Minute))
	if _, err := r.opened[0].Write(nil); len(r.opened) != 1 || err == nil {
		t.Errorf("%d relays, and a write to the first gives %v", len(r.opened), err)
	}
}

func TestAProgramsEndIsReported(t *testing.T) {
	r := &localRelay{Relay: New(time.Minute)}
	_, err := r.Start(t.Context(), r.open, Command{Program: "no-such-program"})
	actor.WantError(t, err, exec.ErrNotFound.Error())

	p, err := r.start(t.Context(), actor.Args("fail", "out of cheese")...)
	actor.Must(t, err)
	actor.WantError(t, p.Stop(time.Minute), "out of cheese (exit status 1)")

	fifo := actor.NewFIFO(t)
	p, err = r.start(t.Context(), actor.Args("linger", fifo)...)
	actor.Must(t, err)
	_, rest := actor.AwaitLinger(t, fifo)
	if p.Stop(0) == nil {
		t.Error("a program that was stopped has succeeded")
	}
	_, err = io.ReadAll(rest) // the FIFO ends when the program does
	actor.Must(t, err)
}

func TestALostRelayFailsItsProgramsAndIsReplaced(t *testing.T) {
	r := &localRelay{Relay: New(time.Minute)}
	p := r.startCat(t)
	process.ClosePipes(r.opened[0].Stdout)
	_, err := io.ReadAll(p)
	actor.Must(t, err)
	actor.Echo(t, r.start)
	actor.WantError(t, p.Stop(time.Minute), "its relay")
}

func TestAGoodbyeReachesThePrograms(t *testing.T) {
	r := &localRelay{Relay: New(time.Minute)}
	fifo := actor.NewFIFO(t)
	p, err := r.Start(t.Context(), r.open,
		Command{Program: "sh", Args: []string{"-c", `{ echo $$; cat; } >"$0"`, fifo}})
	actor.Must(t, err)
	_, rest := actor.AwaitLinger(t, fifo)
	_, err = io.WriteString(r.opened[0], "\n"+link.Goodbye+"\n")
	actor.Must(t, err)
	if heard, err := io.ReadAll(rest); string(heard) != "\n"+link.Goodbye+"\n" || err != nil {
		t.Errorf("the program heard %q, %v", heard, err)
	}
	actor.WantError(t, p.Stop(time.Minute), "its relay")
}
