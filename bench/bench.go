// Package bench runs dsort's benchmark from your own program, as "dsort bench" does: it generates
// records, sorts them on worker processes, validates the output and cleans up.
//
// The workers are copies of your program, so its main function must call Serve first.
package bench

import (
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/agent"
	"github.com/dsort/dsort/internal/benchmark"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sortjob"
	"github.com/dsort/dsort/netshuffle"
)

// Options describes a benchmark. The zero value sorts 1 GB once, on two workers on this host, in
// the current directory.
type Options struct {
	Size      int64 // of the whole input, in bytes
	Data      gensort.Kind
	Workers   int
	Trials    int
	Transport netshuffle.Transport
	Compress  netshuffle.Compression

	// Hosts are reached by ssh, and by default get a worker each.
	Hosts []string
	// Dirs are the directories to work in on each host, one for each disk.
	Dirs []string
	// Memory, in bytes, and Threads are each worker's. By default they follow its host.
	Memory  int64
	Threads int

	// These are the flags of the same names.
	Cold, NoSync, Rules, NoProbe bool

	// Progress, if set, gets progress and warnings.
	Progress io.Writer
}

// Result is what a benchmark measured.
type Result struct {
	// Trials has those that succeeded, in the order in which they ran.
	Trials []Trial

	file resultfile.File
}

// Trial is one sort, whose output was valid.
type Trial struct {
	Records, Bytes int64
	// Time leaves out generating and validating.
	Time time.Duration
	// Checksum is that of the records, as valsort prints it.
	Checksum string
}

var serves atomic.Bool

// Serve does the work of a process that Run has started, and exits. In any other it returns at
// once. It tells them apart by the first argument, so "agent" and "worker" are not your program's to use.
func Serve() {
	root := &cobra.Command{Use: "dsort"}
	root.AddCommand(agent.Command(), cli.WorkerCommand(sortjob.Kind))
	for _, command := range root.Commands() {
		if len(os.Args) > 1 && os.Args[1] == command.Name() {
			os.Exit(cli.Execute(root, os.Args[1:]))
		}
	}
	serves.Store(true)
}

// Run runs a benchmark. If it fails, or ctx ends, the result holds what was measured until then.
// Either way no process and no file is left.
func Run(ctx context.Context, options Options) (Result, error) {
	// Otherwise each copy of the program would start more copies.
	if !serves.Load() {
		return Result{}, errors.New("bench.Run needs main to call bench.Serve first")
	}
	if options.Progress == nil {
		options.Progress = io.Discard
	}
	display := cli.Lines(options.Progress)
	defer display.Close()
	outcome, err := benchmark.Run(ctx, benchmark.Options{
		Site: benchmark.Site{
			Hosts: options.Hosts, Dirs: options.Dirs, Workers: ifSet(options.Workers), Memory: options.Memory, Threads: options.Threads,
		},
		Sizes: ifSet(options.Size), Data: ifSet(options.Data), Transports: ifSet(options.Transport), Compress: ifSet(options.Compress),
		Trials: options.Trials, Cold: options.Cold, NoSync: options.NoSync, Rules: options.Rules, NoProbe: options.NoProbe,
	}, display)
	r := Result{file: resultfile.New(outcome.Trials...)}
	for _, t := range outcome.Trials {
		if t.Failure() == "" {
			r.Trials = append(r.Trials, Trial{t.Records, t.Bytes, time.Duration(t.Seconds * float64(time.Second)), t.Checksum})
		}
	}
	return r, err
}

func ifSet[T comparable](value T) []T {
	var unset T
	if value == unset {
		return nil
	}
	return []T{value}
}

// WriteTable writes the phase table and the bottleneck, for people.
func (r Result) WriteTable(w io.Writer) error { return report.Table(w, r.file) }

// WriteJSON writes the result file, which has every figure. "dsort report" and "dsort compare" read it.
func (r Result) WriteJSON(w io.Writer) error { return resultfile.Write("-", w, r.file) }
