// Package task has the values about a job's tasks that messages and journals carry.
package task

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/engine/sched"
)

// JobID tells a job from all others. It is safe in a file's name.
type JobID string

const jobIDBytes = 8

// NewJobID returns a random id.
func NewJobID() JobID { return JobID(fmt.Sprintf("%0*x", 2*jobIDBytes, rand.Uint64())) }

// IsValid reports whether NewJobID could have made the id.
func (id JobID) IsValid() bool {
	decoded, err := hex.DecodeString(string(id))
	return err == nil && len(decoded) == jobIDBytes
}

// IncarnationID tells an incarnation of a worker from all others. It is random.
type IncarnationID uint64

// Spec is a task as it is planned.
type Spec struct {
	Pin     sched.WorkerID
	Payload json.RawMessage
	Bytes   int64 // expected, for showing progress
	// Tasks of a lower Rank start first. It does not affect the order in which runs are merged.
	Rank int
}

// Outcome is what a task reports. The records of a stage that makes runs count as its worker's
// records in, and those of a stage that commits files as its records out.
type Outcome struct {
	Records int64  `json:",omitempty"`
	Bytes   int64  `json:",omitempty"`
	Data    []byte `json:",omitempty"`
	// For a task that makes runs, Digest is the digest of its input, and Input names that input. All attempts must
	// report the same digest. For a task that commits a file, the worker sets Digest to the digest of the output.
	Digest disk.Digest `json:",omitempty"`
	Input  string      `json:",omitempty"`
	// Foreign says that the input was seen not to be gensort's.
	Foreign bool `json:",omitempty"`
	// Counters are what the job's own code has counted in the attempt.
	Counters map[string]int64 `json:",omitempty"`
}
