package sortjob

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/master"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
	"github.com/dsort/dsort/internal/worker"
)

// Alone is a sort within one process.
type Alone struct {
	Layout record.Layout
	// Inputs are files, directories or streams.
	Inputs []string
	// Output is a file, a stream, or a directory for partitions if it is one or ends in a slash.
	Output string
	// Job has the settings and the observer; Worker has the memory, the threads and the places for runs.
	Job    master.Config
	Worker worker.Config
}

// Run sorts. The trial is filled as far as the job got.
func (a Alone) Run(ctx context.Context) (trial resultfile.Trial, err error) {
	p := &planner{Options: Options{Layout: a.Layout}, alone: true}
	a.Job.Planner = p
	trial.Settings = a.Job.Settings(true)
	if err = a.run(ctx, p, &trial); err != nil {
		trial.Fail(err)
	}
	return trial, err
}

func (a *Alone) run(ctx context.Context, p *planner, trial *resultfile.Trial) (err error) {
	// Everything that can be refused is, before a stream is consumed.
	stored := slices.DeleteFunc(slices.Clone(a.Inputs), storage.IsStreamInput)
	listing, err := storage.ListInputs(stored)
	if err != nil {
		return err
	}
	switch {
	case storage.IsStreamOutput(a.Output):
		if err := storage.CheckNotInput([]string{storage.StreamPath(a.Output)}, listing.Files); err != nil {
			return err
		}
		return storage.WriteStream(ctx, a.Output, func(w io.Writer) error {
			p.sink = &streamSink{out: w}
			return a.sort(ctx, listing, os.TempDir(), func(int64) {}, trial)
		})
	case isDirectory(a.Output):
		if err := storage.CheckApart(a.Output, stored, listing.Files); err != nil {
			return err
		}
		a.Worker.Outputs = []string{a.Output}
		return a.sort(ctx, listing, a.Output, func(int64) {}, trial)
	}
	if err := storage.CheckApart(a.Output, stored, listing.Files); err != nil {
		return err
	}
	file, err := newFileSink(storage.FS{Cold: a.Job.Cold, Fault: a.Worker.Fault}, a.Output, a.Job.Force, !a.Job.NoSync)
	if err != nil {
		return err
	}
	p.sink, p.sync = file, !a.Job.NoSync
	return errors.Join(a.sort(ctx, listing, file.dir(), file.expect, trial), file.release())
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return strings.HasSuffix(path, "/") || err == nil && info.IsDir()
}

// sort runs the job once its output is settled. It tells expect the size of the input.
func (a *Alone) sort(ctx context.Context, listing storage.Listing, defaultTmp string, expect func(int64), trial *resultfile.Trial) (err error) {
	if len(a.Worker.Tmp) == 0 && len(a.Worker.Outputs) == 0 {
		a.Worker.Tmp = []string{defaultTmp}
	}
	if slices.ContainsFunc(a.Inputs, storage.IsStreamInput) {
		var spool *storage.Claim
		if spool, err = storage.ClaimShared(append(slices.Clone(a.Worker.Tmp), defaultTmp)[:1]); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, spool.Release(false)) }()
		if err = a.checkBeforeSpooling(listing.Files); err == nil {
			listing, err = storage.ListInputsWithStreams(ctx, a.Inputs, spool.Scratch[0], a.Layout)
		}
		if err != nil {
			return err
		}
	}
	expect(storage.TotalSize(listing.Files))
	a.Worker.Listed = &listing
	*trial, err = master.RunAlone(ctx, a.Job, a.Worker)
	return err
}

// checkBeforeSpooling makes the job's own first checks early, since a stream can be read only once.
func (a *Alone) checkBeforeSpooling(stored []storage.Input) error {
	if len(a.Worker.Outputs) > 0 && !a.Job.Force {
		dirs := storage.Dirs{Naming: Kind.Naming, Paths: a.Worker.Outputs}
		if existing, _ := dirs.Existing(); len(existing) > 0 { // the directory need not exist yet
			return dirs.Refusal(existing[0])
		}
	}
	return storage.CheckRecordFiles(stored, a.Layout)
}
