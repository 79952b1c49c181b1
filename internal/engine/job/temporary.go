package job

import "github.com/dsort/dsort/internal/engine/task"

// These have moved to package task.
type (
	ID     = task.JobID
	LifeID = task.IncarnationID
)

// NewID is task.NewJobID.
func NewID() ID { return task.NewJobID() }
