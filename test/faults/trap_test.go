package faults_test

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/peers/shufflenet"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/mem"
)

// A small job is over in a moment, so a fault that is timed from outside would miss its phase. Instead
// this test binary stands in for one worker, and holds it at a file operation until the test is ready.

const (
	trapEnv = "DSORT_TEST_TRAP"
	sprung  = "the trap has sprung"
)

// trap holds up file operations until stdin closes, or makes them fail.
type trap struct {
	At    string // a pattern for the operation, a space and the path
	Skip  int64  // how many matches pass first
	Errno syscall.Errno
	// After is a glob. If it is set, operations pass until a file matches it.
	After string
	// RunsOnDisk keeps runs out of memory, as does a pattern for the files of runs.
	RunsOnDisk bool
}

type trappedWorker struct {
	trap
	Master               string
	Inputs, Outputs, Tmp []string
}

func (t trap) fault() func(op, path string) error {
	if t.At == "" {
		return nil
	}
	pattern := regexp.MustCompile(t.At)
	var matches atomic.Int64
	hold := sync.OnceFunc(func() {
		note(sprung)
		_, _ = io.Copy(io.Discard, os.Stdin) // any end of it will do
	})
	isArmed := func() bool {
		found, _ := filepath.Glob(t.After) // with a bad pattern the trap never springs, which fails its test
		return t.After == "" || len(found) > 0
	}
	return func(op, path string) error {
		switch {
		case !pattern.MatchString(op+" "+path) || !isArmed() || matches.Add(1) <= t.Skip:
		case t.Errno != 0:
			return t.Errno
		default:
			hold()
		}
		return nil
	}
}

func note(text string) { _, _ = os.Stderr.WriteString(text + "\n") }

func runTrappedWorker(spec string) int {
	return cli.Execute(&cobra.Command{Use: "dsort", RunE: func(cmd *cobra.Command, _ []string) error {
		var w trappedWorker
		if err := json.NewDecoder(strings.NewReader(spec)).Decode(&w); err != nil {
			return err
		}
		return worker.Run(cmd.Context(), worker.Config{
			Kinds: []job.Type{sortjob.Kind}, Master: w.Master, Token: token, Listen: anyPort,
			PeerNetwork: shufflenet.Listen,
			Inputs:      w.Inputs, Outputs: w.Outputs, Tmp: w.Tmp, Memory: mem.MinBudget, Threads: 2,
			Note: note, Fault: w.fault(), RunsOnDisk: w.RunsOnDisk || strings.Contains(w.At, "/run-"),
		})
	}}, []string{})
}

// release lets a trapped worker go on.
func (p *process) release() { _ = p.stdin.Close() } // it may have exited
