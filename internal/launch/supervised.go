package launch

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/engine/worker"
)

// Supervised is a worker's side of its agent, and does nothing in any other process. The context that it returns
// ends when the agent does, and the process soon after, come what may.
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
	lifeline, reports := os.NewFile(lifelineFD, "lifeline"), os.NewFile(exitReportFD, "exit report")

	ctx, cancel := context.WithCancelCause(context.WithValue(parent, supervisedKey{}, true))
	go func() {
		_, _ = lifeline.Read(make([]byte, 1)) // nothing is ever sent
		cancel(errors.New("the process that started this worker is gone"))
		time.Sleep(orphanGrace)
		os.Exit(1)
	}()
	go func() {
		for json.NewEncoder(reports).Encode(exitReport{Beat: true}) == nil {
			time.Sleep(beatInterval)
		}
	}()
	return ctx, func(outcome error) bool {
		var r exitReport
		if outcome != nil {
			r.Error = outcome.Error()
			_, r.CutOff = errors.AsType[*worker.CutOffError](outcome)
			_, r.Stalled = errors.AsType[*worker.StalledError](outcome)
		}
		return json.NewEncoder(reports).Encode(r) == nil
	}
}

type supervisedKey struct{}

// IsSupervised reports whether a context comes from that of a worker which an agent has started.
func IsSupervised(ctx context.Context) bool { return ctx.Value(supervisedKey{}) != nil }
