package master

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// RunAlone runs a job with its one worker in this process, and no network.
func RunAlone(ctx context.Context, config Config, own worker.Config) (resultfile.Trial, error) {
	config.Workers, config.OwnsWorkers = 1, true
	config.Storage = &shared.Mounted{Fault: config.Fault, Memory: own.Memory}
	m := newMaster(config, true)
	own.Kinds, own.Note, own.StallTimeout = []job.Kind{config.Planner.Kind()}, config.Observer.Note, m.StallTimeout
	var workerErr error
	trial, err := m.run(ctx, func(connections context.Context) error {
		m.shareListing(&own)
		w, err := worker.New(own, true)
		if err != nil {
			return err
		}
		dial := func(context.Context, time.Duration) (net.Conn, error) {
			if connections.Err() != nil {
				return nil, net.ErrClosed
			}
			mastersEnd, workersEnd := net.Pipe()
			m.background.Go(func() { m.serve(connections, mastersEnd, netip.Addr{}) })
			return workersEnd, nil
		}
		// The master alone hears an interruption, and ends the job.
		m.background.Go(func() { workerErr = w.Serve(context.WithoutCancel(ctx), dial) })
		return nil
	})
	if err == nil && workerErr != nil {
		err = workerErr
		trial.Fail(err)
	}
	return trial, err
}

// shareListing gives the master and its worker one list of the input files, which may take much of their memory.
func (m *master) shareListing(own *worker.Config) {
	if m.shared == nil {
		m.listed = own.Listed
		return
	}
	own.Listed = &input.Listing{Files: m.shared.Files}
	m.welcome.Shared = new(m.shared.SharedStorage)
	m.welcome.Shared.Files = nil
}
