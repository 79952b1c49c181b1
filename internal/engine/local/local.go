// Package local runs a job within one process, which then holds both the master and its one worker.
package local

import (
	"cmp"
	"context"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Run runs a job with no network. The trial is filled as far as the job got.
func Run(ctx context.Context, config master.Config, own worker.Config) (resultfile.Trial, error) {
	config.Storage = &shared.Mounted{Fault: config.Fault, Memory: own.Memory}
	own.Kinds = []job.Type{config.Planner.Kind()}
	if !location.IsObject(config.Output) {
		own.DefaultTmp = cmp.Or(own.DefaultTmp, config.Output)
	}
	own.Note = config.Observer.Note
	own.StallTimeout = cmp.Or(config.StallTimeout, protocol.DefaultStallTimeout)
	return master.RunWith(ctx, config, own.Listed, func(files *input.Listing, dial master.Dial) (func() error, error) {
		own.Listed = files
		w, err := worker.New(own, true)
		// Only the master hears an interruption. It then ends the job, and with that the worker.
		return func() error { return w.Serve(context.WithoutCancel(ctx), dial) }, err
	})
}
