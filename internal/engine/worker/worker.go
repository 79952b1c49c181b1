// Package worker does the tasks that a master gives it, on its own directories or on shared storage.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/meter"
)

// Config describes a worker.
type Config struct {
	Kinds []job.Kind
	// Inputs and Outputs are directories on local storage. A worker for shared storage has neither.
	Inputs, Outputs []string
	// Listed is the input of a worker in the master's process, if the caller has listed it already.
	// The master has that list too, so neither sends it.
	Listed *input.Listing
	// Tmp are the directories for runs, which must exist. Without any, runs go to Outputs, or else to DefaultTmp,
	// which is created if need be, or else to the system's temporary directory.
	Tmp        []string
	DefaultTmp string

	// Memory is by default half of the host's, shared with the job's other workers on the host.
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
	// StallTimeout holds until a master gives its own.
	StallTimeout time.Duration
	// Supervised says that whoever stops this process starts another, or ends the job itself.
	Supervised bool

	// Disks is for a caller that has files of its own to measure with the worker's.
	Disks *disk.Disks

	Note       func(text string)
	Fault      func(op, path string) error  // see disk.FS
	OnRead     func(path string, bytes int) // likewise
	RunsOnDisk bool                         // see mem.Budget
}

// Worker is what a process holds over all its incarnations.
type Worker struct {
	Config
	alone    bool
	allCores bool // see protocol.Ready
	listing  input.Listing
	dirs     dirs
	// problem is why its input is refused, which the master should hear.
	problem error

	latest  *protocol.Welcome // of the latest master
	current *incarnation      // nil between two incarnations
}

// Run joins a master's job, again if the connection breaks, and returns nil if the job succeeded.
func Run(ctx context.Context, config Config) error {
	w, err := New(config, false)
	if err != nil {
		return err
	}
	return w.Serve(ctx, w.dialMaster)
}

// New checks the worker's paths and claims its directories. One that is alone shares the master's process.
func New(config Config, alone bool) (*Worker, error) {
	w := &Worker{Config: config, alone: alone}
	w.Disks = cmp.Or(w.Disks, &disk.Disks{})
	w.StallTimeout = cmp.Or(w.StallTimeout, protocol.DefaultStallTimeout)
	if w.Threads == 0 {
		w.Threads = runtime.GOMAXPROCS(0)
		w.allCores = w.Threads == meter.Processors()
	}
	if w.problem = w.listInput(); w.problem != nil {
		return w, nil
	}
	if err := w.claim(); err != nil {
		return nil, errors.Join(err, w.release(false))
	}
	return w, nil
}

func (w *Worker) listInput() (err error) {
	if w.Listed != nil {
		w.listing = *w.Listed
		return nil
	}
	if w.listing, err = input.ListWithin((disk.FS{}), w.Inputs, w.Memory); err != nil {
		return err
	}
	for _, out := range w.Outputs {
		if err := output.CheckApart(out, w.Inputs, w.listing.Files); err != nil {
			return err
		}
	}
	if w.alone {
		return nil
	}
	// A later process may start in another working directory, and must name the same files.
	return input.MakeAbsolute(w.listing.Files)
}

func (w *Worker) notef(format string, args ...any) { w.Note(fmt.Sprintf(format, args...)) }

// warnOf reports a failure to close or remove what is of no more use. It goes with the whole scratch.
func (w *Worker) warnOf(err error) {
	if err != nil {
		w.notef("warning: %v", err)
	}
}

// Serve works on one connection after another, until the job ends or the worker must leave it.
func (w *Worker) Serve(ctx context.Context, dial Dialer) error {
	for {
		conn, first, err := w.connect(ctx, dial)
		if err != nil {
			return w.leave(nil, err)
		}
		if first.End != nil {
			conn.Close()
			return w.leaveLate(first.End)
		}
		if again, err := w.attend(ctx, conn, first.Welcome); !again {
			return err
		}
	}
}

// attend serves one connection. Unless there is to be another, it releases the worker's directories.
func (w *Worker) attend(ctx context.Context, conn *protocol.Conn, welcome *protocol.Welcome) (again bool, err error) {
	w.latest = welcome
	if welcome.StallTimeout > 0 {
		w.StallTimeout = welcome.StallTimeout
	}
	if w.current != nil && (w.current.welcome.Job != welcome.Job || !welcome.Begun) {
		// This master has no use for the incarnation's results, and would get no heartbeats while they are freed.
		conn.Close()
		w.warnOf(w.endIncarnation())
		return true, nil
	}
	if w.current == nil {
		w.current = w.newIncarnation(welcome)
	}
	in := w.current
	result := in.serve(ctx, conn, welcome)
	if result.next == leave {
		err = w.leave(result.verdict, result.err)
		in.sayGoodbye()
	}
	in.conn.flushAndClose()
	if result.next == reincarnate {
		w.warnOf(w.endIncarnation())
	}
	return result.next != leave, err
}

func (w *Worker) endIncarnation() error {
	in := w.current
	if in == nil {
		return nil
	}
	w.current = nil
	return in.end()
}

// leaveLate ends a worker that has come when the job was over. One that has had a part in the job shares its outcome.
func (w *Worker) leaveLate(verdict *protocol.End) error {
	if w.current != nil && w.current.welcome.Job == verdict.Job || len(w.findIDs(verdict.Job)) > 0 {
		return w.leave(verdict, nil)
	}
	return w.leave(nil, errors.New("the job is already over"))
}

// leave cleans up. Committed files go only on the master's word that the job has failed for good: without
// it they may be part of a result that it has called good, or that another master will finish.
func (w *Worker) leave(verdict *protocol.End, err error) error {
	in := w.current
	closeErr := w.endIncarnation()
	jobOver := verdict != nil && !verdict.OnlyYou
	succeeded := jobOver && verdict.Error == ""
	switch {
	case w.problem != nil: // it says more than the rest
		err = w.problem
	case succeeded:
		err = nil
	case err != nil:
	case jobOver:
		err = fmt.Errorf("the job failed: %s", verdict.Error)
	default:
		err = fmt.Errorf("the master refused this worker: %s", verdict.Error)
	}
	if abandon := w.abandons(verdict); abandon != nil && in != nil && in.hasBegun() && !in.site.Shared {
		err = errors.Join(err, w.Disks.UnlessStalled(w.stallWatch(in.site.Outputs.InUse), func() error {
			return in.site.Outputs.Abandon(abandon.Granted)
		}))
	}
	return errors.Join(err, closeErr, w.leaveID(verdict, err), w.release(succeeded))
}

// abandons returns what a worker that leaves is to remove, or nil if its output must stay as it is. One that has no
// files needs nobody's word to take its marker away.
func (w *Worker) abandons(verdict *protocol.End) *protocol.Abandon {
	switch {
	case verdict != nil && !verdict.OnlyYou:
		return verdict.Abandon
	case w.latest == nil || w.latest.Resumable || w.hasFiles():
		return nil
	}
	return &protocol.Abandon{}
}

func (w *Worker) stallWatch(dirs func() []string) disk.StallWatch {
	return disk.StallWatch{Timeout: w.StallTimeout, AboveKernel: w.Fault != nil, Dirs: dirs}
}
