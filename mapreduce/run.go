package mapreduce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/dsort/dsort/internal/engine/local"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/jobs/mrjob"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/optionname"
	"github.com/dsort/dsort/internal/progress"
)

// Options describes a job to [Run]. Inputs and Output are required.
type Options struct {
	Inputs   []string // files and directories
	Output   string   // the directory for mr-out-0, mr-out-1, ..., which must hold no such files yet
	Reducers int      // the number of those files; zero means one for each core
	Memory   int64    // bytes for the job, at least 64 MB; zero means half of the host's
}

var optionNames = optionname.Map{
	"--memory": "Memory", "--reducers": "Reducers", "--encoding": "Job.Encoding",
	"--threads": "", "--tmp": "", "--force": "", "--stall-timeout": "",
}

// Run runs a job inside this process and prints nothing, as a test of the job or a larger program needs.
// If it fails, it leaves no output.
func Run(ctx context.Context, job Job, options Options) error {
	inner, err := job.inner()
	if err = errors.Join(err, options.check()); err != nil {
		return fmt.Errorf("mapreduce: %w", err)
	}
	own := worker.Config{Memory: cmp.Or(options.Memory, mem.DefaultBudget(1)), Threads: runtime.GOMAXPROCS(0)}
	_, err = local.Run(ctx, master.Config{
		Planner: mrjob.NewPlanner(inner, mrjob.Options{Reducers: options.Reducers}),
		Inputs:  options.Inputs, Output: options.Output, Observer: progress.Lines(io.Discard),
	}, own)
	return optionNames.Apply(err)
}

func (o Options) check() error {
	switch {
	case len(o.Inputs) == 0 || o.Output == "":
		return errors.New("the options need Inputs and an Output")
	case o.Reducers < 0 || o.Reducers > mrjob.MaxReducers:
		return fmt.Errorf("%d reducers are not between 1 and %d", o.Reducers, mrjob.MaxReducers)
	case o.Memory != 0 && o.Memory < mem.MinBudget:
		return fmt.Errorf("%d bytes of memory are fewer than the minimum, %d", o.Memory, mem.MinBudget)
	}
	return nil
}
