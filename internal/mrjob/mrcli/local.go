package mrcli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/master"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
)

const (
	maxLocalWorkers = 1024
	// restarts is how often each worker may die, as it does whenever the job's code exits.
	restarts = 32
)

// runOnLocalWorkers is the master of workers that it starts on this host, again if they die.
func runOnLocalWorkers(ctx context.Context, job master.Config, resources cli.Resources, program string) (resultfile.Trial, error) {
	ctx, stopMaster := context.WithCancelCause(ctx)
	defer stopMaster(nil)
	// The workers hear of an interruption from their master.
	workersCtx, stopWorkers := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	var unclean atomic.Bool
	job.Listen, job.Token = "127.0.0.1:0", auth.NewToken()
	tmp := &storage.Claim{}
	job.Listening = func(address netip.AddrPort) error {
		// Of workers that share a new directory, the one that made it may not be the last to leave.
		claim, err := storage.ClaimShared(slices.DeleteFunc(slices.Clone(resources.Tmp), func(dir string) bool { return dir == job.Output }))
		if err != nil {
			return err
		}
		tmp = claim
		worker := launch.Worker{
			Args: append([]string{"worker", address.String()}, resources.Args()...), Token: job.Token, Restarts: restarts,
			Stderr: workerNotes{job.Observer, program + ": "},
			Died: func(cause error) {
				unclean.Store(true)
				job.Observer.Note(fmt.Sprintf("starting a worker again, which died with: %v", cause))
			},
		}
		for range job.Workers {
			workers.Go(func() {
				if err := launch.Supervise(workersCtx, worker); err != nil {
					unclean.Store(true)
					stopMaster(err)
				}
			})
		}
		return nil
	}
	trial, err := master.Run(ctx, job)
	stopWorkers()
	workers.Wait()
	if unclean.Load() {
		for _, dir := range resources.Tmp {
			storage.Sweep(dir)
		}
	}
	return trial, errors.Join(err, tmp.Release(false))
}

// workerNotes shows what a worker prints, less the error that it ends with, which is the job's own.
type workerNotes struct {
	observer    job.Observer
	errorPrefix string
}

func (n workerNotes) Write(line []byte) (int, error) {
	if text := strings.TrimSuffix(string(line), "\n"); !strings.HasPrefix(text, n.errorPrefix) {
		n.observer.Note(text)
	}
	return len(line), nil
}
