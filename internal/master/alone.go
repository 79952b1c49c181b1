package master

import (
	"context"
	"net"
	"net/netip"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/worker"
)

// RunAlone runs a job with its one worker in this process, and no network.
func RunAlone(ctx context.Context, config Config, own worker.Config) (resultfile.Trial, error) {
	config.Workers, own.Kinds, own.Note = 1, []job.Kind{config.Planner.Kind()}, config.Observer.Note
	m := newMaster(config, true)
	var workerErr error
	trial, err := m.run(ctx, func(connections context.Context) error {
		w, err := worker.New(own, true)
		if err != nil {
			return err
		}
		mastersEnd, workersEnd := net.Pipe()
		m.background.Go(func() { m.serve(connections, mastersEnd, netip.Addr{}) })
		// The master alone hears an interruption, and ends the job.
		m.background.Go(func() { workerErr = w.Serve(context.WithoutCancel(ctx), workersEnd) })
		return nil
	})
	if err == nil && workerErr != nil {
		err = workerErr
		trial.Fail(err)
	}
	return trial, err
}
