package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// agentArgument is the one argument of an agent's process.
	agentArgument = "agent"
	// outboxSize is how many messages may wait for a launcher that is slow to read.
	outboxSize = 64
	// signalGrace is how long an agent that is told to end waits for a successor. Slurm kills it after 30 s.
	signalGrace = 10 * time.Second
)

// Extension is what a program's agents do besides holding directories and running workers.
type Extension struct {
	Handlers []Handler
	// Progress takes the bytes that handlers get done, for Cluster.Progress.
	Progress atomic.Int64
	// Disks notices a handler whose files stall.
	Disks disk.Disks
	// Close, unless nil, is called before the agent removes its directories. Unless the run is over, the agent has
	// only lost its launcher, and others may still work.
	Close func(runIsOver bool) error
}

// ServeIfAgent does an agent's work and exits, if a Cluster has started this process. Otherwise it returns at once.
func ServeIfAgent(extension *Extension) {
	if slices.Equal(os.Args[1:], podArguments) {
		os.Exit(holdPod())
	}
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
	space  workspace
	beacon *beacon
	tunnel tunnel
	// shared is the master's storage, if this agent stands in for it there.
	shared   shared.Storage
	handlers []Handler
	outbox   chan message
}

// serve answers calls until in or ctx ends, and then removes all that it made, unless a successor ends it first.
func serve(ctx context.Context, in io.Reader, out io.Writer, extension *Extension) error {
	s := &server{
		Extension: extension, space: workspace{disks: &extension.Disks}, outbox: make(chan message, outboxSize),
	}
	s.handlers = []Handler{
		inspectMethod.Handler(s.space.inspect), claimMethod.Handler(s.space.claim), adoptMethod.Handler(s.adopt),
		StatMethod.Handler(stat), reachMethod.Handler(reach), beaconMethod.Handler(s.openBeacon),
		moveMethod.Handler(move), workMethod.Handler(s.work),
	}
	s.handlers = append(s.handlers, s.sharedHandlers()...)
	connected, disconnect := context.WithCancelCause(context.Background())
	defer disconnect(nil)
	s.tunnel.send = func(m message) { s.send(connected, m) }
	calls := make(chan message)
	// Neither is waited for: a pipe that blocks must not hold up the clean-up.
	go func() { disconnect(readMessages(connected, in, calls)) }()
	// The beats go on through the clean-up, which may be long, and must not look like a vanished host.
	writing, stopWriting := context.WithCancel(context.Background())
	defer stopWriting()
	go func() { disconnect(s.writeMessages(writing, out)) }()

	// After a signal it waits for the launcher's word or for a successor, but not for long.
	lingering, stopLingering := context.WithCancel(context.Background())
	defer stopLingering()
	cancelCall, saidGoodbye := func() {}, false
	for signalled := ctx.Done(); connected.Err() == nil && lingering.Err() == nil; {
		select {
		case call := <-calls:
			if call.Piece != nil {
				s.tunnel.receive(*call.Piece)
				continue
			}
			cancelCall()
			if call.Goodbye {
				saidGoodbye = true
				disconnect(io.EOF)
			} else if ctx.Err() == nil {
				cancelCall = s.begin(connected, call)
			}
		case <-signalled:
			signalled = nil
			time.AfterFunc(signalGrace, stopLingering)
			s.send(lingering, message{Goodbye: true, Error: context.Cause(ctx).Error()})
			cancelCall()
		case <-connected.Done():
		case <-lingering.Done():
		}
	}
	cancelCall()
	if !saidGoodbye {
		context.AfterFunc(ctx, func() { time.AfterFunc(signalGrace, stopLingering) })
		parallel.Pause(lingering, s.space.Patience)
	}
	// Without a goodbye the job may still run, and need the place where its workers stage their files.
	if s.shared != nil && !saidGoodbye {
		return nil
	}
	return s.cleanUp(context.Cause(connected), saidGoodbye || s.space.Patience == 0 && ctx.Err() == nil)
}

func (s *server) cleanUp(cause error, runIsOver bool) (err error) {
	if s.Close != nil {
		err = s.Close(runIsOver)
	}
	_, beaconErr := s.openBeacon(context.Background(), "")
	err = errors.Join(err, beaconErr, s.leaveShared())
	removeErr := s.space.remove()
	if stall, stalled := errors.AsType[*disk.StallError](removeErr); stalled {
		ctx, cancel := context.WithTimeout(context.Background(), killGrace)
		defer cancel()
		s.send(ctx, message{
			Note: fmt.Sprintf("warning: files are left in %s, whose disk has stalled", stall.Dir), Stuck: true,
		})
		<-ctx.Done() // for that to be written
	} else {
		err = errors.Join(err, removeErr)
	}
	if err == nil && cause != nil && !errors.Is(cause, io.EOF) {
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
			reply.Error = s.explain(err)
		}
		if ctx.Err() == nil {
			s.send(ctx, reply)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// explain returns the text of an error for the launcher.
func (s *server) explain(err error) string {
	if s.space.AccessAdvice != "" && errors.Is(err, fs.ErrPermission) {
		return err.Error() + "; " + s.space.AccessAdvice
	}
	return err.Error()
}

func (s *server) answer(ctx context.Context, call message) ([]byte, error) {
	isCalled := func(h Handler) bool { return h.method == call.Method }
	if i := slices.IndexFunc(s.handlers, isCalled); i >= 0 {
		return s.handlers[i].answer(ctx, call.Body)
	}
	i := slices.IndexFunc(s.Handlers, isCalled)
	if i < 0 {
		return nil, fmt.Errorf("the agent has no method %q", call.Method)
	}
	var body []byte
	watch := disk.StallWatch{Timeout: s.space.StallTimeout, Dirs: s.space.dirs}
	err := s.Disks.UnlessStalled(watch, func() (err error) {
		body, err = s.Handlers[i].answer(ctx, call.Body)
		return err
	})
	if stall, stalled := errors.AsType[*disk.StallError](err); stalled {
		s.Disks.Abandon(stall.Dir)
	}
	if err != nil {
		return nil, err
	}
	return body, nil
}

func (s *server) work(ctx context.Context, w workRequest) (workAnswer, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if w.Address.IsValid() {
		master, err := s.tunnel.listen(ctx, s.space.facts.addressFor(w.Address))
		if err != nil {
			return workAnswer{}, err
		}
		w.Args = append([]string{"worker", master.String()}, w.Args...)
	}
	return supervise(ctx, w, s.space.locks(), func(text string) { s.send(ctx, message{Note: text}) })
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
