package sortjob

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/cluster"
	"github.com/dsort/dsort/internal/disk"
	"github.com/dsort/dsort/internal/input"
	"github.com/dsort/dsort/internal/output"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/result"
	"github.com/dsort/dsort/internal/stream"
)

// Alone is a sort within one process.
type Alone struct {
	Layout record.Layout
	// Inputs are files, directories or streams.
	Inputs []string
	// Output is a file, a stream, or a directory for partitions if it is one or ends in a slash.
	Output string
	// Job has the settings and the observer; Worker has the memory, the threads and the places for runs.
	Job    cluster.MasterConfig
	Worker cluster.WorkerConfig
}

// Run sorts. The trial is filled as far as the job got.
func (a Alone) Run(ctx context.Context) (trial result.Trial, err error) {
	p := &planner{Options: Options{Layout: a.Layout}}
	a.Job.Planner = p
	trial.Settings = a.Job.Settings(true)
	if err = a.run(ctx, p, &trial); err != nil {
		trial.Fail(err)
	}
	return trial, err
}

func (a *Alone) run(ctx context.Context, p *planner, trial *result.Trial) (err error) {
	// Everything that can be refused is, before a stream is consumed.
	stored := slices.DeleteFunc(slices.Clone(a.Inputs), stream.IsInput)
	listing, err := input.List(stored)
	if err != nil {
		return err
	}
	switch {
	case stream.IsOutput(a.Output):
		if err := output.CheckNotInput([]string{stream.PathOf(a.Output)}, listing.Files); err != nil {
			return err
		}
		return stream.Write(ctx, a.Output, func(w io.Writer) error {
			p.sink = &streamSink{out: w}
			return a.sort(ctx, listing, os.TempDir(), func(int64) {}, trial)
		})
	case isDirectory(a.Output):
		if err := output.CheckApart(a.Output, stored, listing.Files); err != nil {
			return err
		}
		a.Worker.Outputs = []string{a.Output}
		return a.sort(ctx, listing, a.Output, func(int64) {}, trial)
	}
	if err := output.CheckApart(a.Output, stored, listing.Files); err != nil {
		return err
	}
	file, err := newFileSink(disk.FS{Cold: a.Job.Cold, Fault: a.Worker.Fault}, a.Output, a.Job.Force, !a.Job.NoSync)
	if err != nil {
		return err
	}
	p.sink, p.sync = file, file.durable
	return cmp.Or(a.sort(ctx, listing, file.dir(), file.expect, trial), file.release())
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return strings.HasSuffix(path, "/") || err == nil && info.IsDir()
}

// sort runs the job once its output is settled. It tells expect the size of the input.
func (a *Alone) sort(ctx context.Context, listing input.Listing, defaultTmp string, expect func(int64), trial *result.Trial) (err error) {
	if len(a.Worker.Tmp) == 0 && len(a.Worker.Outputs) == 0 {
		a.Worker.Tmp = []string{defaultTmp}
	}
	if slices.ContainsFunc(a.Inputs, stream.IsInput) {
		var spool *output.Claim
		if spool, err = output.ClaimShared(append(slices.Clone(a.Worker.Tmp), defaultTmp)[:1]); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, spool.Release(false)) }()
		if err = a.checkBeforeSpooling(listing.Files); err == nil {
			listing, err = input.ListWithStreams(ctx, a.Inputs, spool.Scratch[0], a.Layout)
		}
		if err != nil {
			return err
		}
	}
	expect(input.Bytes(listing.Files))
	a.Worker.Listed = &listing
	*trial, err = cluster.RunAlone(ctx, a.Job, a.Worker)
	return err
}

// checkBeforeSpooling makes the job's own first checks early, since a stream can be read only once.
func (a *Alone) checkBeforeSpooling(stored []input.File) error {
	if len(a.Worker.Outputs) > 0 && !a.Job.Force {
		dirs := output.Dirs{Naming: Kind.Naming, Paths: a.Worker.Outputs}
		if existing, _ := dirs.Existing(); len(existing) > 0 { // the directory need not exist yet
			return dirs.Refusal(existing[0])
		}
	}
	return input.CheckFiles(stored, a.Layout)
}
