package agent

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/heartbeat"
	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/loan"
)

// Supervised is a worker's side of its agent, and does nothing in any other process. The context that it returns
// ends when the agent does, and the process exits within orphanGrace of that in any case.
//
// Call report with the outcome on the way to an orderly exit, and not in a defer, which a panic would run.
// If it returns true, the agent passes the error on, and this process should not print it.
func Supervised(parent context.Context) (ctx context.Context, report func(error) bool) {
	inherited, _ := strconv.Atoi(os.Getenv(supervisedEnv))
	if inherited == 0 {
		return parent, func(error) bool { return false }
	}
	// Programs that the worker starts are not supervised.
	_ = os.Unsetenv(supervisedEnv) // cannot fail for a valid name
	for i := range inherited {
		syscall.CloseOnExec(lifelineFD + i)
	}
	lifeline := os.NewFile(lifelineFD, "lifeline")
	reports := os.NewFile(exitReportFD, "exit report")
	loan.BorrowFromParent(loansFD)

	ctx, cancel := context.WithCancelCause(context.WithValue(parent, supervisedKey{}, true))
	go func() {
		_, _ = lifeline.Read(make([]byte, 1)) // nothing is ever sent
		cancel(errors.New("the process that started this worker is gone"))
		time.Sleep(orphanGrace)
		os.Exit(1)
	}()
	write := func(r exitReport) error { return json.NewEncoder(reports).Encode(r) }
	// The first heartbeat starts the agent's timeout, so it comes before any work that could freeze this process.
	_ = write(exitReport{Beat: true}) // the lifeline tells of an agent that is gone
	// Heartbeats go on until the process ends, since a worker that cleans up is still alive.
	go func() {
		_ = heartbeat.Send(context.Background(), link.BeatInterval, exitReport{Beat: true}, nil, write)
	}()
	return ctx, func(outcome error) bool {
		var r exitReport
		if outcome != nil {
			r.Error = outcome.Error()
			_, r.CutOff = errors.AsType[*worker.CutOffError](outcome)
			_, r.Stalled = errors.AsType[*worker.StalledError](outcome)
		}
		return write(r) == nil
	}
}

type supervisedKey struct{}

// IsSupervised reports whether ctx belongs to a worker that an agent has started.
func IsSupervised(ctx context.Context) bool { return ctx.Value(supervisedKey{}) != nil }
