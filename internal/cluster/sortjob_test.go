package cluster_test

import (
	"github.com/dsort/dsort/internal/cluster"
	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/sortjob"
)

// The sort imports package cluster, so that package's own tests can only be handed it from here.
func init() {
	cluster.NewSort = func(validate bool) job.Planner {
		return sortjob.NewPlanner(sortjob.Options{Layout: record.Gensort, Validate: validate})
	}
}
