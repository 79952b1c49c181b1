// Package job is what a kind of job, such as the sort, gives the engine. Its Planner
// divides the job into tasks on the master, and its Runner runs them on each worker.
package job

import (
	"context"
	"encoding/json"
	"io"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// MaxWorkers is the most workers that one job takes, counting each process on shared storage.
const MaxWorkers = 10_000

// Type is a kind of job that a worker can run.
type Type struct {
	Name   string
	Naming output.Naming
	// Open starts an incarnation's work on a job, given its Planner's Config. An error refuses the job.
	Open func(config json.RawMessage, site *Site) (Runner, error)
}

// Planner is the master's half of a job.
type Planner interface {
	Kind() Type
	Config() (json.RawMessage, error)
	// InputRecords returns the records that each input must hold, or zero if any bytes will do.
	InputRecords() input.Records
	// TakeShared is told the input of a job on shared storage, as the user spelt it, before any worker is admitted.
	// It returns the minimum size of the output.
	TakeShared(files []input.File) (outputBytes int64)
	// Plan divides the job. It is called once, when the first workers have all joined, or the job is resumed.
	Plan(Roster) (Plan, error)
	// Conclude checks the outcomes, which are by stage and task, and completes the trial. An error keeps the output
	// from becoming the result. If the master ends just then, or a file must be made again, Conclude is called again.
	Conclude(outcomes [][]Outcome, trial *resultfile.Trial) error
}

// Roster is who starts a job.
type Roster struct {
	Members []Member // in key order; the index is the worker's id
	// On shared storage, Files is the input, no task may be pinned, and more workers may join.
	Shared bool
	Files  []input.File
	// ToStore says that the output is objects, whose parts take memory.
	ToStore bool
	// Warm says that the page cache is in use, and OneHost that no link lies between the members.
	Warm, OneHost bool
	// Resumable says that the job may outlast all its processes.
	Resumable bool
	// Body, if set, is the body of the plan that an earlier master made. The new plan must have the same stages,
	// whatever the rules of this release would decide. The master puts the earlier tasks into them.
	Body json.RawMessage
}

// Member is a worker as the planner sees it.
type Member struct {
	ID     sched.WorkerID
	Budget mem.Budget
	Files  []input.File // its own input, on local storage
	// OutputDisks is how many devices its output directories are on.
	OutputDisks int
}

// Plan is a job's stages. A stage that keeps its results on disk follows one that keeps runs with
// its workers, and reads them.
type Plan struct {
	Body   json.RawMessage // for every Runner's Prepare
	Stages []Stage
	// Records and Bytes are the input's, as far as they are known.
	Records, Bytes int64
}

// Stage is a set of tasks that run side by side.
type Stage struct {
	Phase   resultfile.PhaseName
	Keep    sched.Keep
	Untimed bool // it comes after the clock has stopped
	Tasks   []TaskSpec
	// Slots returns how many of the tasks a worker runs at once.
	Slots func(Member) int
	// Share, if set, makes what all the tasks need from the outcomes of the stage before.
	Share func(ctx context.Context, earlier []Outcome) ([]byte, error)
}

// A kind of job needs no other package of the engine for these.
type (
	// TaskSpec is a task as it is planned.
	TaskSpec = task.Spec
	// Outcome is what a task reports.
	Outcome = task.Outcome
)

// Site is what one incarnation of a worker works with.
type Site struct {
	Budget  mem.Budget
	FS      disk.FS
	Files   []input.File // the worker's own input, or the job's on shared storage
	Shared  bool
	Outputs *output.Dirs
	Store   *runstore.Store // set once Open has returned
	Note    func(text string)
	// OwnsProcess says that the collector's limit has just been set from Budget, and may be raised.
	OwnsProcess bool
}

// Runner is a worker's half of a job. What it gets from the master must not make it touch anything
// outside its Site.
type Runner interface {
	// RecordSize returns the width of the records in runs, or 1 if they vary.
	RecordSize() int
	// Prepare takes the plan's body, and returns the disk space that this worker needs. The Site's budget may have
	// fewer threads by now.
	Prepare(body json.RawMessage, self sched.WorkerID) (Needs, error)
	// Run runs an attempt. It may be called concurrently, and must return soon after ctx ends.
	// After a loss, tasks of different stages may overlap, each within its own fraction of the memory.
	Run(ctx context.Context, task *Task) (Outcome, error)
	io.Closer
}

// InPlace is a Runner whose tasks each write their part of one output for all, in place of a file of their own.
type InPlace interface {
	// Locate returns where a task's part can be read back.
	Locate(*Task) (disk.Section, error)
}

// Needs is what a runner asks of its worker. Runs and Output are bytes of disk space.
type Needs struct {
	Runs   int64
	Output int64
	// OutputDir is where the output goes if the worker has no output directories.
	OutputDir string
	// Replaced is the size of the earlier result there, which stays until the output is complete.
	Replaced int64
	// Exchange lets the worker fetch ahead of its merges.
	Exchange exchange.Lookahead
}

// Task is one attempt at a task.
type Task struct {
	ID      sched.TaskID
	Attempt sched.AttemptID
	Payload json.RawMessage
	Shared  []byte // from the stage's Share
	Slots   int    // it may use this fraction of the worker's memory
	Meter   *meter.Meter

	// Exchange has the runs of all workers.
	Exchange *exchange.Exchange
	// CreateOutput starts the output file that has the task's index; a size of zero is unknown.
	// The worker syncs and closes it, and names it if this attempt wins.
	CreateOutput func(size int64) (disk.Output, error)
	// Digester is for a task of an InPlace runner, which must give it to the writer of its part.
	Digester *disk.Digester
}

// RunOwner returns the id under which the store keeps the runs of this attempt.
func (t *Task) RunOwner() runstore.AttemptID { return runstore.AttemptID(t.Attempt) }

// ReadRuns calls merge with the slices of the partition that has the task's index. See exchange.Request.
func (t *Task) ReadRuns(ctx context.Context, memory int64,
	premerge func(io.Writer, []record.Run) error, merge func([]record.Run) error,
) error {
	request := exchange.Request{
		Partition: t.ID.Index, Attempt: t.RunOwner(), Memory: memory, Meter: t.Meter, Premerge: premerge,
	}
	return t.Exchange.Read(ctx, request, merge)
}

// FatalError is a task's failure that no other attempt can fix.
type FatalError struct {
	Err error
	// BadInput says that only other input, or another way to read it, can help. A job cannot resume with either.
	BadInput bool
}

func (e *FatalError) Error() string { return e.Err.Error() }
func (e *FatalError) Unwrap() error { return e.Err }

// Observer shows a job to its user. Note may be called from any goroutine.
type Observer interface {
	// Phase announces the phase that runs from now on, and about how many bytes it has.
	Phase(name resultfile.PhaseName, total int64)
	Progress(done int64)
	Note(text string)
}

// Watcher is an Observer that also shows the workers.
type Watcher interface {
	// Watch is called about once a second, and may keep the snapshot.
	Watch(Snapshot)
}

// Snapshot is a job at one moment.
type Snapshot struct {
	Settings resultfile.Settings
	Seconds  float64 // on the clock
	Phases   []resultfile.PhaseName
	Current  int // an index into Phases
	// Workers each have one pass, which is a second at their rates since the last snapshot.
	Workers []resultfile.Worker
	// Resident is each worker's memory, and Left what it has yet to do in this phase, in bytes.
	Resident, Left []int64
}
