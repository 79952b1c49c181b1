package master_test

import (
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/jobs/sortjob"
)

// The sort imports package master, so that package's own tests can only be handed it from here.
func init() {
	master.NewSort = func(validate bool) job.Planner {
		return sortjob.NewPlanner(sortjob.Options{Layout: record.Gensort, Validate: validate})
	}
}
