// Package worker does the tasks that a master gives it, on its own directories or on shared storage.
package worker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/storage"
)

const (
	redialInterval = 50 * time.Millisecond
	maxRedialPause = 500 * time.Millisecond
	// rejoinFactor times the worker timeout is how long a worker looks for a master that fell silent.
	rejoinFactor = 2
)

// CutOffError ends a worker that has lost its master and cannot find it again.
type CutOffError struct {
	master string
	err    error
}

func (e *CutOffError) Error() string {
	return fmt.Sprintf("the master at %s is gone, and the job with it: %v", e.master, e.err)
}

func (e *CutOffError) Unwrap() error { return e.err }

// Config describes a worker.
type Config struct {
	Kinds []job.Kind
	// Inputs and Outputs are directories on local storage. A worker for shared storage has neither.
	Inputs, Outputs []string
	// Listed is the input of a worker in the master's process, if the caller has listed it already.
	Listed *storage.Listing
	Tmp    []string

	Memory int64
	// Threads is by default the usable cores, shared with the job's other workers on the host.
	Threads int
	// OwnsProcess lets the worker set the collector's limit, which is the whole process's.
	OwnsProcess bool

	Master            string // host:port
	Token             auth.Token
	TokenFile         string // which no process of the job may replace
	Listen, Advertise string
	Networks          []string
	JoinTimeout       time.Duration

	// Disks is for a caller that has files of its own to measure with the worker's.
	Disks *storage.Disks

	Note       func(text string)
	Fault      func(op, path string) error  // see storage.FS
	OnRead     func(path string, bytes int) // likewise
	RunsOnDisk bool                         // see mem.Budget
}

// Worker is what a process holds over all its lives.
type Worker struct {
	Config
	alone        bool
	allCores     bool // see protocol.Ready
	listing      storage.Listing
	outputs, tmp *storage.Claim
	// problem is why its input is refused, which the master should hear.
	problem error
}

// Run joins a master's job, again if the connection breaks, and returns nil if the job succeeded.
func Run(ctx context.Context, config Config) error {
	w, err := New(config, false)
	if err != nil {
		return err
	}
	patience, rejoining := cmp.Or(w.JoinTimeout, protocol.DefaultJoinTimeout), false
	if w.problem != nil {
		patience = 0
	}
	for {
		c, first, err := w.connect(ctx, patience, rejoining)
		if err != nil {
			return w.giveUp(err)
		}
		err = w.live(ctx, c, first)
		lost, again := errors.AsType[*lostMasterError](err)
		if !again {
			return err
		}
		w.Note(lost.Error())
		patience, rejoining = min(patience, rejoinFactor*c.Timeout), true
	}
}

// New checks the worker's paths and claims its directories. One that is alone shares the master's process.
func New(config Config, alone bool) (w *Worker, err error) {
	w = &Worker{Config: config, alone: alone, outputs: &storage.Claim{}, tmp: &storage.Claim{}}
	w.Disks = cmp.Or(w.Disks, &storage.Disks{})
	if w.Threads == 0 {
		w.Threads = runtime.GOMAXPROCS(0)
		w.allCores = w.Threads == meter.Processors()
	}
	w.problem = w.listInput()
	if w.problem != nil {
		return w, nil
	}
	if w.outputs, err = storage.ClaimAlone(w.Outputs); err != nil {
		return nil, err
	}
	if len(w.Tmp) == 0 && len(w.Outputs) == 0 {
		w.Tmp = []string{os.TempDir()}
	}
	if w.tmp, err = storage.ClaimShared(w.Tmp); err != nil {
		return nil, errors.Join(err, w.outputs.Release(false))
	}
	return w, nil
}

func (w *Worker) listInput() (err error) {
	if w.Listed != nil {
		w.listing = *w.Listed
		return nil
	}
	if w.listing, err = storage.ListInputs(w.Inputs); err != nil {
		return err
	}
	for _, out := range w.Outputs {
		if err := storage.CheckApart(out, w.Inputs, w.listing.Files); err != nil {
			return err
		}
	}
	if w.alone {
		return nil
	}
	// A later life may start in another working directory, and must name the same files.
	return storage.MakeAbsolute(w.listing.Files)
}

func (w *Worker) notef(format string, args ...any) { w.Note(fmt.Sprintf(format, args...)) }

// runDirs returns the scratch directories that hold runs.
func (w *Worker) runDirs() []string {
	if len(w.tmp.Scratch) > 0 {
		return w.tmp.Scratch
	}
	return w.outputs.Scratch
}

// giveUp ends a worker that has found no job. Its own problem, if it has one, says more than err.
func (w *Worker) giveUp(err error) error {
	if w.problem != nil {
		err = w.problem
	}
	return errors.Join(err, w.release(false))
}

func (w *Worker) release(succeeded bool) error {
	return errors.Join(w.tmp.Release(false), w.outputs.Release(succeeded))
}

// connect dials the master until it answers or patience runs out, and returns its first order.
func (w *Worker) connect(
	ctx context.Context, patience time.Duration, rejoining bool,
) (*protocol.Conn, protocol.Order, error) {
	deadline := time.Now().Add(patience)
	for pause, told := redialInterval, rejoining; ; pause = min(2*pause, maxRedialPause) {
		c, first, err := w.dial(ctx, min(max(time.Until(deadline), time.Second), protocol.GreetingTimeout))
		err = auth.Explain(err)
		switch {
		case err == nil:
			return c, first, nil
		case ctx.Err() != nil:
			return nil, first, protocol.Interrupted(ctx)
		case errors.Is(err, auth.ErrWrongToken) || errors.Is(err, auth.ErrWrongProtocol):
			return nil, first, fmt.Errorf("master %s: %w", w.Master, err)
		case rejoining && (errors.Is(err, syscall.ECONNREFUSED) || time.Now().After(deadline)):
			return nil, first, &CutOffError{w.Master, err}
		case time.Now().After(deadline):
			return nil, first, fmt.Errorf("no master at %s within %v: %w; check the address, or raise --join-timeout",
				w.Master, patience, err)
		case !told:
			told = true
			w.notef("waiting up to %v for the master: %v", patience, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (w *Worker) dial(ctx context.Context, timeout time.Duration) (*protocol.Conn, protocol.Order, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: timeout}, Config: w.Token.ClientTLS(protocol.Name)}
	socket, err := dialer.DialContext(ctx, "tcp", w.Master)
	if err != nil {
		return nil, protocol.Order{}, err
	}
	c := protocol.NewConn(socket, timeout)
	defer context.AfterFunc(ctx, c.Close)()
	first, err := w.greet(c)
	return c, first, err
}

// greet says hello, and returns the welcome or the end that answers it.
func (w *Worker) greet(c *protocol.Conn) (first protocol.Order, err error) {
	var h protocol.Hello
	if len(w.outputs.Paths) > 0 {
		h.Dir = []byte(w.outputs.Paths[0])
	} else if len(w.Outputs) > 0 {
		path, _ := storage.Resolve(w.Outputs[0]) // only to be recognised while reporting a problem
		h.Dir = []byte(path)
	}
	err = c.Send(protocol.Report{Hello: &h})
	for err == nil && first.Welcome == nil && first.End == nil {
		first, err = protocol.Decode[protocol.Order](c)
	}
	if err != nil {
		c.Close()
	}
	return first, err
}

// Serve lives one life on a connection that is open already, such as a pipe to a master in this process.
func (w *Worker) Serve(ctx context.Context, socket net.Conn) error {
	c := protocol.NewConn(socket, 0)
	first, err := w.greet(c)
	if err == nil {
		err = w.live(ctx, c, first)
	}
	return errors.Join(err, w.release(false))
}
