package master

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Dial connects a worker to the master in its own process.
type Dial = func(context.Context, time.Duration) (net.Conn, error)

// NewWorker makes the one worker of a job, in the master's process. The master calls serve on a goroutine of its own.
type NewWorker func(files *input.Listing, dial Dial) (serve func() error, err error)

// RunWith runs a job whose one worker is in this process. The list of the input files may take much of the memory, so
// the master and the worker use the same list. That is listed on local storage, and the master's own on shared storage.
func RunWith(
	ctx context.Context, config Config, listed *input.Listing, newWorker NewWorker,
) (resultfile.Trial, error) {
	config.Workers = 1
	config.OwnsWorkers = true
	m := newMaster(config, true)
	var workerErr error
	trial, err := m.run(ctx, func(connections context.Context) error {
		if m.shared == nil {
			m.listed = listed
		} else {
			listed = &input.Listing{Files: m.shared.Files}
			m.welcome.Shared = new(m.shared.SharedStorage)
			m.welcome.Shared.Files = nil
		}
		serve, err := newWorker(listed, func(context.Context, time.Duration) (net.Conn, error) {
			if connections.Err() != nil {
				return nil, net.ErrClosed
			}
			mastersEnd, workersEnd := net.Pipe()
			m.background.Go(func() { m.serve(connections, mastersEnd, netip.Addr{}) })
			return workersEnd, nil
		})
		if err == nil {
			m.background.Go(func() { workerErr = serve() })
		}
		return err
	})
	if err == nil && workerErr != nil {
		err = workerErr
		trial.Fail(err)
	}
	return trial, err
}
