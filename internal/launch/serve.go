package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// agentArgument is the one argument of an agent's process.
	agentArgument = "agent"
	// outboxSize is how many messages may wait for a launcher that is slow to read.
	outboxSize = 64
)

// Extension is what a program's agents do besides holding directories and running workers.
type Extension struct {
	Handlers []Handler
	// Progress takes the bytes that handlers get done, for Cluster.Progress.
	Progress atomic.Int64
	// Close, unless nil, is called before the agent removes its directories.
	Close func() error
}

// ServeIfAgent does an agent's work and exits, if a Cluster has started this process. Otherwise it returns at once.
func ServeIfAgent(extension *Extension) {
	if !slices.Equal(os.Args[1:], []string{agentArgument}) {
		return
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A closed stdout must be an error that cleans up, not a sudden death.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// Whatever the program has printed so far must not share a line with a message, nor what it prints later.
	messages := os.Stdout
	fmt.Fprintln(messages)
	os.Stdout = os.Stderr
	if err := serve(ctx, os.Stdin, messages, extension); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// server is the state of an agent. One call at a time touches it.
type server struct {
	*Extension
	space    workspace
	handlers []Handler
	outbox   chan message
}

// serve answers calls until in or ctx ends, and then removes all that it made.
func serve(ctx context.Context, in io.Reader, out io.Writer, extension *Extension) error {
	s := &server{Extension: extension, outbox: make(chan message, outboxSize)}
	s.handlers = append([]Handler{
		inspectMethod.Handler(s.space.inspect), claimMethod.Handler(s.space.claim), StatMethod.Handler(stat),
		reachMethod.Handler(reach), moveMethod.Handler(move), workMethod.Handler(s.work),
	}, extension.Handlers...)
	serving, stop := context.WithCancelCause(ctx)
	calls := make(chan message)
	// Neither is waited for: a pipe that blocks must not hold up the clean-up.
	go func() { stop(readMessages(serving, in, calls)) }()
	// The beats go on through the clean-up, which may be long, and must not look like a vanished host.
	writing, stopWriting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWriting()
	go func() { stop(s.writeMessages(writing, out)) }()

	cancelCall := func() {}
	for serving.Err() == nil {
		select {
		case call := <-calls:
			cancelCall()
			cancelCall = s.begin(serving, call)
		case <-serving.Done():
		}
	}
	cancelCall()
	var err error
	if s.Close != nil {
		err = s.Close()
	}
	err = errors.Join(err, s.space.remove())
	if cause := context.Cause(serving); !errors.Is(cause, io.EOF) && err == nil {
		return fmt.Errorf("stopped: %w", cause)
	}
	return err
}

// begin starts on a call, and returns the function that cancels it and waits for its end.
func (s *server) begin(serving context.Context, call message) (cancelCall func()) {
	ctx, cancel := context.WithCancel(serving)
	done := make(chan struct{})
	go func() {
		defer close(done)
		body, err := s.answer(ctx, call)
		reply := message{ID: call.ID, Body: body}
		if err != nil {
			reply.Error = err.Error()
		}
		s.send(ctx, reply)
	}()
	return func() {
		cancel()
		<-done
	}
}

func (s *server) answer(ctx context.Context, call message) ([]byte, error) {
	i := slices.IndexFunc(s.handlers, func(h Handler) bool { return h.method == call.Method })
	if i < 0 {
		return nil, fmt.Errorf("the agent has no method %q", call.Method)
	}
	return s.handlers[i].answer(ctx, call.Body)
}

func (s *server) work(ctx context.Context, w workRequest) (None, error) {
	return None{}, supervise(ctx, w, func(text string) { s.send(ctx, message{Note: text}) })
}

func (s *server) send(ctx context.Context, m message) {
	select {
	case s.outbox <- m:
	case <-ctx.Done():
	}
}

// writeMessages writes the outbox, and heartbeats. A launcher that no longer listens is one that has left.
func (s *server) writeMessages(ctx context.Context, out io.Writer) error {
	encoder, beat := json.NewEncoder(out), time.NewTicker(beatInterval)
	defer beat.Stop()
	for {
		var m message
		select {
		case m = <-s.outbox:
		case <-beat.C:
		case <-ctx.Done():
			return nil
		}
		m.Progress = s.Progress.Swap(0)
		if err := encoder.Encode(m); err != nil {
			return io.EOF
		}
	}
}
