package resultfile

import "slices"

// Fault is something that failed during a trial, and what that cost.
type Fault struct {
	At     float64   `json:"at"`
	Kind   FaultKind `json:"kind"`             // "master", "worker", "stall", "disk" or "task"
	Worker *int      `json:"worker,omitempty"` // index into Trial.Workers
	Detail string    `json:"detail,omitempty"`
	// DamagedAt is present if a block of a run failed its checksum. It is the worker that held the run.
	DamagedAt *int `json:"damaged_at,omitempty"`
	// Outage is the seconds until the master, or the worker, was back. It is zero if there was no return.
	Outage float64 `json:"outage_seconds,omitempty"`
	// RedoneTasks and RedoneBytes count the tasks that were started again between this fault and the next.
	RedoneTasks int   `json:"redone_tasks,omitempty"`
	RedoneBytes int64 `json:"redone_bytes,omitempty"`
}

// FaultKind is what has failed.
type FaultKind string

// The kinds of fault.
const (
	FaultMaster FaultKind = "master" // it ended, and another resumed the job
	FaultWorker FaultKind = "worker" // it died, fell silent or left
	FaultStall  FaultKind = "stall"  // a disk made no progress
	FaultDisk   FaultKind = "disk"   // a disk for runs filled or failed
	FaultTask   FaultKind = "task"   // an attempt failed, or found a run damaged
)

// Damage is wrong bytes in a worker's input or output.
type Damage struct {
	Worker int `json:"worker"` // index into Trial.Workers
	// Dir is present for an input, and is as the user gave it.
	Dir string `json:"directory,omitempty"`
}

// OutputPart describes the records of one worker's partitions.
type OutputPart struct {
	// First is the first record, and Checksum is as valsort prints it.
	First     []byte
	Checksum  string
	Unordered bool
}

// IsDisturbed reports whether anything failed during the trial. Older files have only the counts.
func (t *Trial) IsDisturbed() bool {
	return len(t.Faults) > 0 || t.Retries > 0 ||
		slices.ContainsFunc(t.Workers, func(w Worker) bool { return w.Restarts > 0 })
}
