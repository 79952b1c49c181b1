package agent

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/probe"
)

// outboxSize is how many messages may wait for a launcher that is slow to read.
const outboxSize = 64

// Command returns the hidden command that Start runs.
func Command() *cobra.Command {
	return &cobra.Command{
		Use: CommandName, Short: "Serve bench or probe on standard input and output", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return Serve(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}

// agent is the state of an agent's process. One request at a time touches it.
type agent struct {
	token auth.Token
	space *workspace
	link  *probe.Link
	peers []netip.AddrPort
	// workerInputs is what Prepare picked.
	workerInputs []string

	outbox    chan message
	generated atomic.Int64
}

// Serve answers requests until in or ctx ends, and then removes all that it made.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	a := &agent{outbox: make(chan message, outboxSize)}
	serving, stop := context.WithCancelCause(ctx)
	calls := make(chan call)
	// Neither is waited for: a pipe that blocks must not hold up the clean-up.
	go func() { stop(readLines(serving, in, calls)) }()
	// The beats go on through the clean-up, which may be long, and must not look like a vanished host.
	speaking, hush := context.WithCancel(context.WithoutCancel(ctx))
	defer hush()
	go func() { stop(a.speak(speaking, out)) }()

	abandon := func() {}
	for serving.Err() == nil {
		select {
		case c := <-calls:
			abandon()
			abandon = a.begin(serving, c)
		case <-serving.Done():
		}
	}
	abandon()
	err := a.hangUp()
	if a.space != nil {
		err = cmp.Or(a.space.remove(), err)
	}
	if cause := context.Cause(serving); !errors.Is(cause, io.EOF) && err == nil {
		return fmt.Errorf("stopped: %w", cause)
	}
	return err
}

// begin starts on a call, and returns the function that cancels it and waits for its end.
func (a *agent) begin(serving context.Context, c call) (abandon func()) {
	ctx, cancel := context.WithCancel(serving)
	done := make(chan struct{})
	go func() {
		defer close(done)
		answer, err := a.answer(ctx, c.Request)
		reply := message{ID: c.ID, Answer: answer}
		if err != nil {
			reply = message{ID: c.ID, Error: err.Error()}
		}
		a.say(ctx, reply)
	}()
	return func() {
		cancel()
		<-done
	}
}

func (a *agent) answer(ctx context.Context, r Request) (none Answer, err error) {
	switch {
	case r.Open != nil && a.space == nil:
		a.token = auth.Token(r.Open.Token)
		if a.space, err = inspect(*r.Open); err != nil {
			return none, err
		}
		return Answer{Host: mem.Budget{Memory: mem.DefaultBudget(1), Threads: runtime.GOMAXPROCS(0)}}, nil
	case a.space == nil:
	case r.Claim:
		return a.space.claim()
	case a.space.data == nil:
	case r.Reach != nil:
		return a.reach(ctx, *r.Reach)
	case r.Check != nil:
		return none, a.space.check(*r.Check)
	case r.Probe != nil:
		return a.probe(ctx, *r.Probe)
	case r.Listen != nil:
		return a.listen(*r.Listen)
	case r.Clear != nil:
		return none, cmp.Or(a.hangUp(), a.space.clear(r.Clear.Inputs))
	case r.Generate != nil:
		return a.generate(ctx, *r.Generate)
	case r.Prepare != nil:
		return none, a.prepare(*r.Prepare)
	case r.Work != nil:
		return none, a.work(ctx, *r.Work)
	case r.Keep != nil:
		return none, a.space.keep(*r.Keep)
	case a.link == nil:
	case r.Greet != nil:
		a.peers = r.Greet.Peers
		return none, a.link.Greet(ctx, a.peers, r.Greet.Patience)
	case r.Flood && len(a.peers) > 0:
		a.link.Flood(a.peers)
		return none, nil
	case r.Measure > 0:
		rate, err := a.link.Measure(ctx, r.Measure)
		return Answer{Rate: rate}, err
	}
	return none, errors.New("the agent got a request out of turn")
}

func (a *agent) say(ctx context.Context, m message) {
	select {
	case a.outbox <- m:
	case <-ctx.Done():
	}
}

// speak writes the outbox, and heartbeats. A launcher that no longer listens is one that has left.
func (a *agent) speak(ctx context.Context, out io.Writer) error {
	encoder, beat := json.NewEncoder(out), time.NewTicker(beatInterval)
	defer beat.Stop()
	for {
		var m message
		select {
		case m = <-a.outbox:
		case <-beat.C:
		case <-ctx.Done():
			return nil
		}
		if m.Generated = a.generated.Swap(0); encoder.Encode(m) != nil {
			return io.EOF
		}
	}
}

// readLines passes on the messages in r. At their end it returns io.EOF.
func readLines[T call | message](ctx context.Context, r io.Reader, to chan<- T) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxMessage)
	for lines.Scan() {
		var next T
		if json.Unmarshal(lines.Bytes(), &next) != nil {
			return fmt.Errorf("the line %.40q is no message between dsort bench and its agent", lines.Bytes())
		}
		select {
		case to <- next:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return cmp.Or(lines.Err(), io.EOF)
}
