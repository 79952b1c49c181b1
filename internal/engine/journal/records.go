package journal

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"time"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// Version numbers the format. Records may gain fields within a version. See migrate for what earlier releases wrote.
const Version = 1

// Record is one line of a journal. It has one field set.
type Record struct {
	// A file starts with these two.
	Header  *Header  `json:"header,omitempty"`
	Follows *Follows `json:"follows,omitempty"`
	// Synced says that all earlier records were on the disk when this one was written.
	Synced bool `json:"synced,omitempty"`

	Command     *Command        `json:"command,omitempty"`
	Port        uint16          `json:"port,omitempty"`
	Plan        *Division       `json:"plan,omitempty"`
	Incarnation *Incarnation    `json:"life,omitempty"`
	Lost        *sched.WorkerID `json:"lost,omitempty"`
	Share       *Share          `json:"share,omitempty"`
	Result      *Result         `json:"-"` // see line
	Fault       *Fault          `json:"fault,omitempty"`
	Whole       *Whole          `json:"whole,omitempty"`
	// Over says that the journal's files are being removed.
	Over bool `json:"over,omitempty"`
}

// Header is on the disk before the file has its name, and is what proves that the file is a journal.
type Header struct {
	Version int `json:"version"`
	// LockReach is as scratch.LockReach has it.
	LockReach string `json:"lock_reach"`
	Boot      string `json:"boot"`
	Stopped   int    `json:"stopped,omitempty"` // see Journal
}

// Follows says how many bytes of each earlier file count. A master that was only stopped may have added more.
type Follows struct {
	Lengths []int64 `json:"lengths"`
}

// Command is the command line that started the job.
type Command struct {
	Job       task.JobID `json:"job"`
	Arguments []Argument `json:"arguments"`
	// MadeDir says that the journal's directory did not exist.
	MadeDir bool `json:"made_dir,omitempty"`
}

// Argument is a flag or an operand that shapes the job. The value is bytes, since JSON would spoil some file names.
type Argument struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
	// Paths, if the argument names files, are compared in place of Value.
	Paths []Path `json:"paths,omitempty"`
}

// Path is a file, a directory or an object that an argument names.
type Path struct {
	Given []byte `json:"given"`
	// Place is absolute, and free of links.
	Place []byte `json:"place"`
}

// Division is how the job was divided. It is written when all checks have passed, before anything is removed.
type Division struct {
	Started      time.Time       `json:"started"` // the zero of the clock
	Config       json.RawMessage `json:"config"`
	Body         json.RawMessage `json:"body"`
	Stages       [][]Tasks       `json:"stages"`
	Members      []Member        `json:"members"`
	Incarnations []Incarnation   `json:"lives"`
	OneHost      bool            `json:"one_host,omitempty"`
	// Replaces says that the old files are a result that stays until the job's own files, hidden so far, are complete.
	// Without it they are removed as the job begins.
	Replaces bool `json:"replaces,omitempty"`
	// On shared storage, Files is the input, and Old the result that the job replaces.
	Files input.Files    `json:"files,omitempty"`
	Old   []output.Stamp `json:"old,omitempty"`
}

// Tasks stands for Count tasks in a row that are all alike.
type Tasks struct {
	Count   int             `json:"count"`
	Pin     sched.WorkerID  `json:"pin"`
	Payload json.RawMessage `json:"payload,omitempty"`
	Bytes   int64           `json:"bytes,omitempty"`
	Rank    int             `json:"rank,omitempty"`
}

// Pack returns a stage's tasks as they are stored.
func Pack(specs []task.Spec) (rows []Tasks) {
	for _, s := range specs {
		if n := len(rows) - 1; n >= 0 && rows[n].Pin == s.Pin && rows[n].Bytes == s.Bytes && rows[n].Rank == s.Rank &&
			bytes.Equal(rows[n].Payload, s.Payload) {
			rows[n].Count++
		} else {
			rows = append(rows, Tasks{Count: 1, Pin: s.Pin, Payload: s.Payload, Bytes: s.Bytes, Rank: s.Rank})
		}
	}
	return rows
}

// unpackTasks is the inverse of Pack.
func unpackTasks(rows []Tasks) (specs []task.Spec) {
	for _, row := range rows {
		for range row.Count {
			specs = append(specs, task.Spec{Pin: row.Pin, Payload: row.Payload, Bytes: row.Bytes, Rank: row.Rank})
		}
	}
	return specs
}

// Member is a worker as it first joined.
type Member struct {
	Name string `json:"name"`
	// IP is the address by which other hosts know it.
	IP          netip.Addr      `json:"ip,omitzero"`
	Host        resultfile.Host `json:"host"`
	Budget      mem.Budget      `json:"budget"`
	OutputDisks int             `json:"output_disks,omitempty"`
	// On local storage, Files is its input, and Old its part of the result that the job replaces.
	Files input.Files    `json:"files,omitempty"`
	Old   []output.Stamp `json:"old,omitempty"`
}

// Incarnation says that an incarnation of a worker has joined.
type Incarnation struct {
	Worker sched.WorkerID     `json:"worker"`
	ID     task.IncarnationID `json:"id"`
	IP     netip.Addr         `json:"ip,omitzero"`
	Dir    []byte             `json:"dir,omitempty"`
	// Member describes a worker that is not in the plan.
	Member *Member `json:"member,omitempty"`
}

// Share is what the tasks of a stage have in common, such as the splitters.
type Share struct {
	Stage int    `json:"stage"`
	Data  []byte `json:"data"`
}

// Fault adds a fault to the job's, or takes the place of the one with its index.
type Fault struct {
	Index int `json:"index"`
	resultfile.Fault
}

// Whole says that every task is done, and that the output is in place.
type Whole struct {
	Seconds float64 `json:"seconds"`
}
