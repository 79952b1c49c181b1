package main

import (
	"context"

	"github.com/dsort/dsort/internal/engine/local"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

func init() {
	sortjob.RunAlone = func(ctx context.Context, a sortjob.Alone) (resultfile.Trial, error) {
		return local.Sort{Options: a.Options, Inputs: a.Inputs, Output: a.Output, Job: a.Job, Worker: a.Worker}.Run(ctx)
	}
}
