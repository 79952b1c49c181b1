package cluster

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
	"github.com/dsort/dsort/netshuffle"
)

// A worker's life is one connection to the master, on which messages go both ways in order:
//
//	worker: hello          ready               checked                done         committed       bye
//	master:       welcome        plan  check           begin  stage  start   grant            end
//
// Both ends send heartbeats as well. The life ends with the connection, and nothing is ever resent.

// controlProtocol is the ALPN name. Its number changes whenever the messages or the runs' format do.
const controlProtocol = "dsort-control/1"

// report is a message to the master. It has at most one field set; with none it is a heartbeat.
type report struct {
	Hello     *hello     `json:",omitempty"`
	Ready     *ready     `json:",omitempty"`
	Checked   *checked   `json:",omitempty"`
	Done      *done      `json:",omitempty"`
	Committed *committed `json:",omitempty"`
	Failed    *failed    `json:",omitempty"`
	Status    *status    `json:",omitempty"`
	Quit      *quit      `json:",omitempty"`
}

type hello struct {
	// Dir is the first output directory. With the worker's IP it is its identity on local storage.
	Dir []byte
}

type ready struct {
	Address  string // of its shuffle listener
	Budget   mem.Budget
	Host     resultfile.Host
	Files    []storage.Input
	Skipped  int
	Existing []storage.Stamp
	// Refusal is what to say if Existing turns out to be another job's.
	Refusal string
	// Boot changes when the host restarts. It is empty where that cannot be told.
	Boot string
}

// Limits on what a worker may bring to a job. With MaxWorkers they keep every sum within an int64.
const (
	maxThreads    = 1 << 14
	maxMemory     = 1 << 48
	maxInputBytes = 1 << 49
)

// check refuses what no planner should have to cope with.
func (r *ready) check() error {
	if b := r.Budget; b.Memory < mem.MinBudget || b.Memory > maxMemory || b.Threads < 1 || b.Threads > maxThreads {
		return fmt.Errorf("a worker takes %s to %s of --memory and 1 to %d --threads, not %d bytes and %d",
			humanize.Bytes(mem.MinBudget), humanize.Bytes(maxMemory), maxThreads, b.Memory, b.Threads)
	}
	room := int64(maxInputBytes)
	for i, file := range r.Files {
		if room -= file.Size; file.Size < 0 || room < 0 || i == storage.MaxInputs {
			return fmt.Errorf("a worker takes at most %d files and %s of input", storage.MaxInputs, humanize.Bytes(maxInputBytes))
		}
	}
	return nil
}

type checked struct {
	Round int
	Error string
}

type done struct {
	Attempt sched.AttemptID
	Outcome job.Outcome
	Runs    int
	// Work has the CPU time of the merging thread, where the stage's must be split with the shuffle.
	Work         resultfile.Work
	NetworkBytes int64
	// These count seconds back from the message.
	SinceFetch, SinceSync float64
	SyncWait              float64
}

type committed struct {
	Attempt sched.AttemptID
	Stamp   storage.Stamp
}

type failed struct {
	Attempt sched.AttemptID
	Blame   sched.Blame
	Input   int
	Error   string
}

// status holds totals over the life so far. The last one is the worker's goodbye.
type status struct {
	Usage    resultfile.Usage
	Shuffle  resultfile.Shuffle
	StageCPU map[int]float64
	Progress int64 // of the attempts that are running
}

type quit struct {
	Reason string
	// Fatal says that the job cannot succeed, rather than that it must do without this worker.
	Fatal bool
}

// order is a message to a worker. It has at most one field set; with none it is a heartbeat.
type order struct {
	Welcome *welcome        `json:",omitempty"`
	Plan    *planOrder      `json:",omitempty"`
	Check   *check          `json:",omitempty"`
	Begin   *begin          `json:",omitempty"`
	Stage   *stageOrder     `json:",omitempty"`
	Start   *start          `json:",omitempty"`
	Cancel  sched.AttemptID `json:",omitempty"`
	Grant   sched.AttemptID `json:",omitempty"`
	End     *end            `json:",omitempty"`
}

type welcome struct {
	Kind      string
	Config    json.RawMessage
	Workers   int
	Transport netshuffle.Transport
	Compress  netshuffle.Compression
	Sync      bool
	Cold      bool
	Network   string
	Timeout   time.Duration
	Heartbeat time.Duration
	Loopback  bool // the master listens on loopback only, so the whole job is on one host
	Shared    *sharedStorage
}

type sharedStorage struct {
	Files           []storage.Input
	Output, Staging []byte
}

type planOrder struct {
	Self sched.WorkerID
	Body json.RawMessage
}

// check asks a worker to try its peers. A later round replaces an earlier one.
type check struct {
	Round int
	Peers []peer
}

// peer is a worker's place in the roster. One that is absent has no address.
type peer struct {
	Address string
	Life    int
}

// begin says that all checks have passed, so output files other than those to keep are to go.
type begin struct{ Keep []storage.Stamp }

type stageOrder struct {
	Index   int
	Keep    sched.Keep
	Shared  []byte
	Peers   []peer
	Holders []sched.Holder
}

type start struct {
	Attempt sched.AttemptID
	Index   int
	Slots   int
	Payload json.RawMessage `json:",omitempty"`
}

type end struct {
	Error string
	// OnlyYou turns this worker away from a job that goes on.
	OnlyYou bool
}
