package master_test

import (
	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/master"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/sortjob"
)

// The sort imports package master, so that package's own tests can only be handed it from here.
func init() {
	master.NewSort = func(validate bool) job.Planner {
		return sortjob.NewPlanner(sortjob.Options{Layout: record.Gensort, Validate: validate})
	}
}
