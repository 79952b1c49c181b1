// Package protocol defines the messages between a master and its workers.
package protocol

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// On a worker's connection to the master, messages go both ways in order:
//
//	worker: hello       ready            checked                     done       committed         inspected
//	master:     welcome     plan  check        begin  stage  start      grant           inspect            end
//
// The next start comes with a grant, and a committed goes with the next report, so a task takes one round trip.
// Both ends send heartbeats as well. Nothing is ever resent. An incarnation of a worker that has begun outlasts its
// connection. Its ready on the next connection says what it holds, and takes the place of the reports that were lost.

// Name is the ALPN name. Its number changes whenever the messages or the runs' format do.
const Name = "dsort-control/7"

// Report is a message to the master. It has at most one field set; with none it is a heartbeat.
type Report struct {
	Hello     *Hello     `json:",omitempty"`
	Ready     *Ready     `json:",omitempty"`
	Checked   *Checked   `json:",omitempty"`
	Done      *Done      `json:",omitempty"`
	Committed *Committed `json:",omitempty"`
	// Proved takes the place of Done and Committed, for an attempt whose Proof has held.
	Proved    sched.AttemptID `json:",omitempty"`
	Failed    *Failed         `json:",omitempty"`
	Inspected *Inspected      `json:",omitempty"`
	Status    *Status         `json:",omitempty"`
	Dropped   *Dropped        `json:",omitempty"`
	Quit      *Quit           `json:",omitempty"`
}

// Hello opens a connection.
type Hello struct {
	// Dir is the first output directory. Together with the IP, it identifies a worker that has left no id.
	Dir []byte
	// Job and Epoch are those of the latest master that the worker has met.
	Job   task.JobID
	Epoch sched.Epoch
}

// Ready says what a worker brings to the job that it was welcomed to.
type Ready struct {
	Incarnation task.IncarnationID
	Address     string // of its shuffle listener
	Budget      mem.Budget
	// AllCores says that nobody has chosen the worker's threads or cores, so it shares the host's with other workers.
	AllCores bool
	// DefaultMemory says that nobody has chosen the worker's memory, so it shares the host's memory too.
	DefaultMemory bool
	Host          resultfile.Host
	Files         input.Files
	Skipped       int
	Audience      disk.Audience // of its input
	// OutputDisks is how many devices its output directories are on.
	OutputDisks int
	// Scratch names the worker's scratch directories, by which workers that share an output directory are recognised.
	Scratch  []string
	Existing []output.Stamp
	// HasResult says that Existing is a finished result. See output.Dirs.HasResult.
	HasResult bool
	// Refusal is what to say if Existing turns out to be another job's.
	Refusal   string
	Footprint output.Footprint
	// IDs are the workers of this job that have left their ids in its first output directory.
	IDs []sched.WorkerID `json:",omitempty"`
	// Holding is set if the incarnation has begun on an earlier connection.
	Holding *Holding `json:",omitempty"`
}

// Holding is what an incarnation has done so far, apart from its files.
type Holding struct {
	Self     sched.WorkerID
	Stage    int
	Attempts []Held
	// Statuses has the first status, those that ended a stage, and a new one. Disks joins the NewDisks of all statuses.
	Statuses []Status
	Disks    []resultfile.Disk
}

// Held is an attempt that is running, waits for its grant, or has left a result with the worker.
type Held struct {
	Attempt sched.AttemptID
	Task    sched.TaskID
	Done    *Done `json:",omitempty"`
	// These count seconds back from the message.
	SinceStart, SinceDone float64
}

// Limits on what a worker may bring to a job. With MaxWorkers they keep every sum within an int64.
const (
	MaxThreads    = 1 << 14
	maxMemory     = 1 << 48
	MaxInputBytes = 1 << 49
)

// Check refuses what no planner should have to cope with.
func (r *Ready) Check() error {
	b := r.Budget
	if b.Memory < mem.MinBudget || b.Memory > maxMemory || b.Threads < 1 || b.Threads > MaxThreads {
		return fmt.Errorf("a worker takes %s to %s of --memory and 1 to %d --threads, not %d bytes and %d",
			humanize.Bytes(mem.MinBudget), humanize.Bytes(maxMemory), MaxThreads, b.Memory, b.Threads)
	}
	if b.Lists < 0 || b.Lists > b.Memory || b.Work() < mem.MinWork {
		return fmt.Errorf("a worker's list of files cannot take %d of its %d bytes", b.Lists, b.Memory)
	}
	room := int64(MaxInputBytes)
	for i, file := range r.Files {
		room -= file.Size
		if file.Size < 0 || room < 0 || i == input.MaxFiles {
			return fmt.Errorf("a worker takes at most %d files and %s of input",
				input.MaxFiles, humanize.Bytes(MaxInputBytes))
		}
	}
	return nil
}

// Checked answers Check.
type Checked struct {
	Round int
	Error string
}

// Done says that an attempt has its result.
type Done struct {
	Attempt sched.AttemptID
	Outcome task.Outcome
	Runs    int
	// Work has the merging thread's CPU time, if the stage's CPU time must be split between merge and shuffle.
	Work         resultfile.Work
	NetworkBytes int64
	// These count seconds back from the message. The fetches are those of all the worker's merges.
	SinceFirstFetch, SinceFetch, SinceSync float64
	SyncWait                               float64
	// File is the file that the attempt will commit on a grant, if any.
	File *output.Stamp `json:",omitempty"`
}

// Committed says that an attempt's file has its name.
type Committed struct {
	Attempt sched.AttemptID
	Stamp   output.Stamp
	// SinceCommit counts seconds back from the message, which may have waited to go with another.
	SinceCommit float64
}

// Inspected answers Inspect.
type Inspected struct {
	Version sched.Version
	Error   string
	Foreign []output.Foreign `json:",omitempty"`
}

// Failed says that an attempt has failed, and what to blame.
type Failed struct {
	Attempt sched.AttemptID
	Blame   sched.Blame
	Input   int
	Error   string
	// BadInput is that of job.FatalError.
	BadInput bool `json:",omitempty"`
	// Damaged says that a block of a run has failed its checksum.
	Damaged bool `json:",omitempty"`
}

// Status holds an incarnation's totals so far. One is sent whenever a stage ends, and the last is the worker's goodbye.
type Status struct {
	Usage    meter.Usage
	Shuffle  resultfile.Shuffle
	Progress map[sched.AttemptID]int64 `json:",omitempty"` // of those that are running
	Resident int64
	// Stuck says that a disk has kept a call waiting for longer than the worker timeout.
	Stuck bool `json:",omitempty"`
	// SilentPeers has the peers that have not answered a fetch within the worker timeout, and for how long.
	SilentPeers map[sched.WorkerID]time.Duration `json:",omitempty"`

	// Counters start at an arbitrary value, which the first status gives. Their growth since the previous status
	// belongs to Stage.
	Counters resultfile.Counters
	Stage    int
	// NewDisks are those that no earlier status had counters for.
	NewDisks []resultfile.Disk `json:",omitempty"`
	Peers    *meter.Peers      `json:",omitempty"` // only in the last
}

// NoStage is the stage before the first and after the last.
const NoStage = -1

// Dropped says that the worker goes on without one of its disks for runs.
type Dropped struct{ Reason string }

// Quit says why an incarnation ends.
type Quit struct {
	Reason string
	// Fatal says that the job cannot succeed, rather than that it must do without this worker.
	Fatal bool
	// Fault is set if a disk is to blame. Again says that a new incarnation follows at once, without that disk.
	Fault resultfile.FaultKind `json:",omitempty"`
	Again bool                 `json:",omitempty"`
}

// Order is a message to a worker. It has at most one field set; with none it is a heartbeat.
type Order struct {
	Welcome *Welcome        `json:",omitempty"`
	Plan    *Assignment     `json:",omitempty"`
	Check   *Check          `json:",omitempty"`
	Begin   *Begin          `json:",omitempty"`
	Runs    *Runs           `json:",omitempty"`
	Stage   *StageEntry     `json:",omitempty"`
	Start   *Start          `json:",omitempty"`
	Cancel  sched.AttemptID `json:",omitempty"`
	Grant   *Grant          `json:",omitempty"`
	Inspect *Inspect        `json:",omitempty"`
	End     *End            `json:",omitempty"`
}

// Welcome describes the job.
type Welcome struct {
	Job   task.JobID
	Epoch sched.Epoch
	// Resumable says that another master may follow this one. Begun says that workers may have results already.
	Resumable, Begun bool
	StallTimeout     time.Duration

	Kind      string
	Config    json.RawMessage
	Workers   int
	Transport Transport // AutoTransport until the master has chosen
	Compress  Compression
	Sync      bool
	Cold      bool
	Networks  []string
	Timeout   time.Duration
	Heartbeat time.Duration
	Loopback  bool // the master listens on loopback only, so the whole job is on one host
	Shared    *SharedStorage
}

// Transport and Compression have the values of their namesakes in package netshuffle, which a master does not link.
type (
	Transport   string
	Compression string
)

// DefaultCompression is that of a job that does not choose.
const DefaultCompression Compression = "auto"

// SharedStorage is the input and the output of a job whose workers all see them.
type SharedStorage struct {
	Files           input.Files
	Output, Staging []byte
}

// Assignment gives a worker its number, and the plan's body for its runner.
type Assignment struct {
	Self    sched.WorkerID
	Threads int   // at most those of its Ready
	Memory  int64 // likewise
	Body    json.RawMessage
	// Transport is for a worker that was welcomed before the master chose one.
	Transport Transport
	// Kept is the worker's part of an earlier result, whose disk space is not free before the end.
	Kept []output.Stamp `json:",omitempty"`
}

// Check asks a worker to try its peers. A later round replaces an earlier one.
type Check struct {
	Round int
	Peers []Peer
}

// Peer is a worker's place in the roster. An absent worker has no address.
type Peer struct {
	Address     string
	Incarnation task.IncarnationID
}

// Begin says that all checks have passed.
type Begin struct {
	// Remove is what an unfinished job has left, and the worker's own files that no longer count.
	Remove []output.Stamp
	// Hidden is as in output.Dirs.
	Hidden bool
}

// Runs says what has changed about the places of runs since the last such order to this incarnation.
type Runs struct {
	Peers []Peer `json:",omitempty"` // all of them, if any has changed
	// Holders is by task. The zero Holder stands for a run that is lost.
	Holders map[int]sched.Holder `json:",omitempty"`
}

// StageEntry has what the tasks that start from here on have in common.
type StageEntry struct {
	Phase   resultfile.PhaseName
	Index   int
	Keep    sched.Keep
	Untimed bool
	Shared  []byte
}

// Start asks for an attempt at a task of the current stage.
type Start struct {
	Attempt sched.AttemptID
	Index   int
	Slots   int
	Payload json.RawMessage `json:",omitempty"`
	// These are for a task that commits a file.
	Permissions disk.Permissions `json:",omitzero"`
	Proof       *Proof           `json:",omitempty"`
}

// Proof describes the output that an earlier process wrote for a task. If that still has the digest, the task is done.
type Proof struct {
	// File is nil if the task writes its part of one output for all.
	File   *output.Stamp `json:",omitempty"`
	Digest disk.Digest
}

// Grant lets an attempt commit its file, which may replace the file of an Earlier attempt.
type Grant struct {
	Attempt sched.AttemptID
	Earlier []output.Stamp `json:",omitempty"`
}

// Inspect asks for one of the steps that end the job.
type Inspect struct {
	Version sched.Version
	output.Finishing
}

// FinishingNote is what a master or a worker prints on a signal that comes after the job's point of no return.
const FinishingNote = "the result is complete, and is being put in place; a second signal would leave it unfinished"

// End ends an incarnation, and unless OnlyYou is set, the job.
type End struct {
	Job   task.JobID
	Error string
	// Resumable says that another master may finish the job that has failed, so its files stay.
	Resumable bool
	// OnlyYou turns this worker away from a job that goes on.
	OnlyYou bool
	// Abandon is set if the job has failed for good, so that its files are to go.
	Abandon *Abandon `json:",omitempty"`
}

// Abandon lists the files that a worker may have committed.
type Abandon struct{ Granted []output.Stamp }

// The defaults of the timeouts.
const (
	DefaultJoinTimeout   = 10 * time.Minute
	DefaultWorkerTimeout = 10 * time.Second
	DefaultStallTimeout  = 2 * time.Minute
)
