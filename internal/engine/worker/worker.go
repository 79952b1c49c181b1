// Package worker does the tasks that a master gives it.
//
// A Worker is a process, which dials the master and holds the directories. It goes through one or more incarnations,
// each with its own store of runs. An incarnation is a pure state machine (machine.go) inside a shell that does the
// I/O (incarnation.go).
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/peers"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/engine/worker/workdirs"
	"github.com/dsort/dsort/internal/measure/meter"
)

// Config describes a worker.
type Config struct {
	Kinds []job.Type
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
	// OwnsProcess lets the worker set the collector's limit and the timers' slack, which are the whole process's.
	OwnsProcess bool

	Master            string // host:port
	Token             auth.Token
	TokenFile         string // no process of the job may replace this file
	Listen, Advertise string
	Networks          []string
	JoinTimeout       time.Duration
	// PeerNetwork connects the worker to its peers. Only a worker in the master's process can do without one.
	PeerNetwork peers.Network
	// StallTimeout applies until a master sends its own.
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
	dirs     workdirs.Dirs
	// problem is why the worker's input is refused. The worker still connects, so that the master hears of it.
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

// New checks the worker's paths and claims its directories. A worker that is alone shares the master's process.
func New(config Config, alone bool) (*Worker, error) {
	w := &Worker{Config: config, alone: alone}
	w.Disks = cmp.Or(w.Disks, &disk.Disks{})
	w.StallTimeout = cmp.Or(w.StallTimeout, protocol.DefaultStallTimeout)
	if w.Threads == 0 {
		w.Threads = runtime.GOMAXPROCS(0)
		w.allCores = w.Threads == meter.Processors()
	}
	w.dirs = workdirs.Dirs{Disks: w.Disks, StallTimeout: w.StallTimeout, KeepsID: !alone, Note: w.Note}
	if w.problem = w.listInput(); w.problem != nil {
		return w, nil
	}
	if err := w.claim(); err != nil {
		return nil, errors.Join(err, w.dirs.Release("", false))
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

func (w *Worker) claim() error {
	claimTmp := scratch.ClaimExisting
	switch {
	case len(w.Tmp) > 0 || len(w.Outputs) > 0:
	case w.DefaultTmp != "":
		w.Tmp = []string{w.DefaultTmp}
		claimTmp = scratch.ClaimShared
	default:
		w.Tmp = []string{os.TempDir()}
	}
	return w.dirs.Claim(w.Outputs, w.Tmp, claimTmp)
}

func (w *Worker) notef(format string, args ...any) { w.Note(fmt.Sprintf(format, args...)) }

// warnOf reports a failure to close or remove something that is no longer needed. That does not fail the job, since
// the whole scratch directory is removed in the end.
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
		w.dirs.StallTimeout = welcome.StallTimeout
	}
	if w.current != nil && !w.current.canServe(welcome) {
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
	if w.current != nil && w.current.welcome.Job == verdict.Job || len(w.dirs.IDs(verdict.Job)) > 0 {
		return w.leave(verdict, nil)
	}
	return w.leave(nil, errors.New("the job is already over"))
}

// leave cleans up. It removes committed files only if the master says that the job has failed for good. Otherwise they
// may be part of a result that the master has accepted, or that another master will finish.
func (w *Worker) leave(verdict *protocol.End, err error) error {
	in := w.current
	closeErr := w.endIncarnation()
	jobOver := verdict != nil && !verdict.OnlyYou
	succeeded := jobOver && verdict.Error == ""
	switch {
	case w.problem != nil: // it is the cause of any other error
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
	var jobID task.JobID
	if jobOver {
		jobID = verdict.Job
	}
	return errors.Join(err, closeErr, w.removeID(verdict, err), w.dirs.Release(jobID, succeeded))
}

// removeID removes the id of a worker that leaves, unless a process may yet come back in its place.
func (w *Worker) removeID(verdict *protocol.End, err error) error {
	switch {
	case verdict != nil && (verdict.OnlyYou || verdict.Resumable), verdict == nil && w.latest == nil:
		return nil
	case verdict != nil:
		return w.dirs.RemoveIDs(verdict.Job)
	case w.latest.Resumable, w.dirs.HasFiles() && !errors.Is(err, syscall.ECONNREFUSED):
		return nil
	}
	return w.dirs.RemoveOwnID()
}

// abandons returns what a worker that leaves is to remove, or nil if its output must stay as it is. A worker that has
// no files may remove its marker without asking the master.
func (w *Worker) abandons(verdict *protocol.End) *protocol.Abandon {
	switch {
	case verdict != nil && !verdict.OnlyYou:
		return verdict.Abandon
	case w.latest == nil || w.latest.Resumable || w.dirs.HasFiles():
		return nil
	}
	return &protocol.Abandon{}
}

func (w *Worker) stallWatch(dirs func() []string) disk.StallWatch {
	return disk.StallWatch{Timeout: w.StallTimeout, AboveKernel: w.Fault != nil, Dirs: dirs}
}
