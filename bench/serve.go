package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/peers/shufflenet"
	"github.com/dsort/dsort/internal/engine/worker"
	hostgen "github.com/dsort/dsort/internal/generation"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/launch/agent"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/probe"
	"github.com/dsort/dsort/internal/validation"
)

// serves says that the program has called Serve.
var serves atomic.Bool

// Serve does the work of a process that Run or Probe has started, and exits. In any other process it returns at
// once. It tells them apart by the first argument, so "agent" and "worker" are not your program's to use.
func Serve() {
	extension := &agent.Extension{}
	data := &hostdata.Agent{Progress: &extension.Progress, Disks: &extension.Disks}
	prober := &probe.Agent{Disks: &extension.Disks, WillWrite: data.WillWrite}
	generator := &hostgen.Agent{Disks: &extension.Disks, Progress: &extension.Progress}
	extension.Handlers = slices.Concat(data.Handlers(), prober.Handlers(),
		validation.Handlers(&extension.Progress), generator.Handlers())
	extension.Close = func(isOver bool) error {
		generator.Close()
		if !isOver {
			return prober.Close()
		}
		return errors.Join(prober.Close(), data.LeaveStore())
	}
	agent.ServeIfAgent(extension)
	if len(os.Args) > 2 && os.Args[1] == "worker" {
		ctx, report := agent.Supervised(context.Background())
		err := runWorker(ctx, os.Args[2], os.Args[3:])
		reported := report(err)
		if err == nil {
			os.Exit(0)
		}
		if !reported {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1)
	}
	serves.Store(true)
}

// runWorker does for the program what "dsort worker" does for dsort.
func runWorker(ctx context.Context, master string, args []string) error {
	// If the agent is gone, writing a note must not kill the worker before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	flags, err := call.ParseWorkerFlags(args)
	if err != nil {
		return err
	}
	token, _, err := auth.Load("")
	if err != nil {
		return err
	}
	return worker.Run(ctx, worker.Config{
		Master: master, Token: token, Kinds: []job.Type{sortjob.Kind}, PeerNetwork: shufflenet.Listen,
		Inputs: flags.Inputs, Outputs: flags.Outputs, Tmp: flags.Tmp, Memory: flags.Memory, Threads: flags.Threads,
		JoinTimeout: flags.JoinTimeout, StallTimeout: flags.StallTimeout,
		OwnsProcess: true, Supervised: agent.IsSupervised(ctx),
		Note: func(text string) { fmt.Fprintln(os.Stderr, text) },
	})
}
