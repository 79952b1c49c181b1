package sortjob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Alone is a sort within one process.
type Alone struct {
	Layout record.Layout
	Raw    bool // see Options
	// Inputs are files, directories or streams. A Reader stands in for them.
	Inputs []string
	Reader io.Reader
	// Output is a file, a stream, or a directory for partitions if it is one or ends in a slash.
	// A Writer stands in for it, and so do Worker.Outputs, which spread partitions over disks.
	Output string
	Writer io.Writer
	// Validate checks the output against the input, after the clock has stopped. A stream cannot be checked.
	Validate bool
	// Job has the settings and the observer; Worker has the memory, the threads and the places for runs.
	Job    master.Config
	Worker worker.Config

	files disk.FS // for what is done before and after the job
}

// Run sorts. The trial is filled as far as the job got.
func (a Alone) Run(ctx context.Context) (trial resultfile.Trial, err error) {
	p := &planner{Options: Options{Layout: a.Layout, Raw: a.Raw, Validate: a.Validate}, alone: true}
	a.Job.Planner = p
	trial.Settings = a.Job.Settings(true)
	if err = a.run(ctx, p, &trial); err != nil {
		trial.Fail(err)
	}
	return trial, err
}

func (a *Alone) run(ctx context.Context, p *planner, trial *resultfile.Trial) (err error) {
	// Everything that can be refused is, before a stream is consumed.
	if p.Validate && (a.Writer != nil || stream.IsOutput(a.Output)) {
		return errors.New("a stream cannot be read back to validate it")
	}
	stored := slices.DeleteFunc(slices.Clone(a.Inputs), stream.IsInput)
	a.files = disk.FS{Patience: a.Job.StallTimeout}.Until(ctx)
	listing, err := input.ListWithin(a.files, stored, a.Worker.Memory)
	if err != nil {
		return err
	}
	if len(a.Worker.Outputs) == 1 && location.IsObject(a.Worker.Outputs[0]) {
		a.Output, a.Worker.Outputs = location.Join(a.Worker.Outputs[0], ""), nil
	}
	isDirectory, err := output.IsDirectory(a.files, a.Output)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(a.Inputs, stream.IsStdin) {
		listing.Audience = listing.Audience.Join(disk.StdinAudience())
	}
	a.Worker.Disks = &disk.Disks{}
	a.Worker.Disks.Name(stored...)
	toStream := func(w io.Writer) error {
		stream := &streamSink{out: w}
		p.sink = stream
		err := a.sort(ctx, p, listing, os.TempDir(), trial)
		if stream.failure != nil {
			return stream.failure
		}
		return err
	}
	switch {
	case a.Writer != nil:
		return toStream(a.Writer)
	case stream.IsOutput(a.Output):
		if err := output.CheckNotInput([]string{stream.Path(a.Output)}, listing.Files); err != nil {
			return err
		}
		return stream.Write(ctx, a.Output, toStream)
	case location.IsObject(a.Output):
		if err := output.CheckApart(a.Output, stored, listing.Files); err != nil {
			return err
		}
		if !isDirectory {
			return a.sortToObject(ctx, p, listing, trial)
		}
		// The master sees to a prefix, as it does for any number of workers.
		a.Job.Output, a.Job.Inputs = a.Output, a.Inputs
		return a.sort(ctx, p, listing, os.TempDir(), trial)
	case isDirectory:
		a.Worker.Outputs = []string{a.Output}
	}
	if len(a.Worker.Outputs) > 0 {
		for _, dir := range a.Worker.Outputs {
			if err := output.CheckApart(dir, stored, listing.Files); err != nil {
				return err
			}
		}
		return a.sort(ctx, p, listing, a.Worker.Outputs[0], trial)
	}
	if err := output.CheckApart(a.Output, stored, listing.Files); err != nil {
		return err
	}
	a.Worker.Disks.Name(filepath.Dir(a.Output))
	files := disk.FS{Cold: a.Job.Cold, Disks: a.Worker.Disks, Fault: a.Worker.Fault}
	file, err := newFileSink(fileOptions{
		files: files, name: a.Output, force: a.Job.Force, durable: !a.Job.NoSync, threads: a.Worker.Threads,
		audience: listing.Audience,
		journal:  a.Job.Journal, stallTimeout: cmp.Or(a.Job.StallTimeout, protocol.DefaultStallTimeout),
	})
	if err != nil {
		return err
	}
	p.sink, p.sync = file, !a.Job.NoSync
	return errors.Join(a.sort(ctx, p, listing, file.dir(), trial), file.release())
}

func (a *Alone) sortToObject(ctx context.Context, p *planner, listing input.Listing, trial *resultfile.Trial) error {
	if a.Job.Journal != nil {
		return fmt.Errorf("--state cannot resume a single object; for partitions, write %s/", a.Output)
	}
	object, err := newObjectSink(a.files, a.Output, a.Job.Force, a.Validate)
	if err != nil {
		return err
	}
	object.files.Disks = a.Worker.Disks
	p.sink, p.sync = object, true
	return errors.Join(a.sort(ctx, p, listing, os.TempDir(), trial), object.release())
}

// sort runs the job once its output is settled. Runs go to tmp unless the user has said where.
func (a *Alone) sort(
	ctx context.Context, p *planner, listing input.Listing, tmp string, trial *resultfile.Trial,
) (err error) {
	claim := scratch.ClaimShared
	switch {
	case len(a.Worker.Tmp) > 0:
		tmp = a.Worker.Tmp[0]
		claim = scratch.ClaimExisting
	case len(a.Worker.Outputs) == 0:
		a.Worker.Tmp = []string{tmp}
	}
	if a.Reader != nil || slices.ContainsFunc(a.Inputs, stream.IsInput) {
		var spool *scratch.Claim
		if spool, err = claim([]string{tmp}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, spool.Release(false)) }()
		audience := listing.Audience // the copies are private, whatever the streams were
		if listing, err = a.spool(ctx, listing.Files, spool.Scratch[0]); err != nil {
			return err
		}
		listing.Audience = audience
	}
	if a.Job.Output == "" {
		a.Worker.Listed = &listing
	}
	*trial, err = master.RunAlone(ctx, a.Job, a.Worker)
	return err
}

// spool copies the streams into dir, and lists all the input.
func (a *Alone) spool(ctx context.Context, stored []input.File, dir string) (input.Listing, error) {
	err := a.checkBeforeSpooling(stored)
	paths := make([]string, 1)
	switch {
	case err != nil:
	case a.Reader != nil:
		paths[0], err = input.SpoolReader(ctx, a.Reader, dir, a.Job.Planner.InputRecords())
	default:
		paths, err = input.SpoolStreams(ctx, a.Inputs, dir, a.Job.Planner.InputRecords())
	}
	if err != nil {
		return input.Listing{}, err
	}
	if a.Job.Output != "" {
		a.Job.Inputs = paths
	}
	return input.ListWithin(a.files, paths, a.Worker.Memory)
}

// checkBeforeSpooling makes the job's own first checks early, since a stream can be read only once.
func (a *Alone) checkBeforeSpooling(stored []input.File) error {
	outputs := a.Worker.Outputs
	if a.Job.Output != "" {
		outputs = []string{a.Job.Output}
		if err := (output.Lasting{Parent: a.Job.Output}).Probe(a.files, a.Job.Force); err != nil {
			return err
		}
	}
	for _, path := range outputs {
		dirs := output.Dirs{FS: a.files, Naming: Kind.Naming, Paths: []string{path}}
		if existing, _ := dirs.Existing(); len(existing) > 0 && !a.Job.Force { // the directory need not exist yet
			return dirs.Refusal(existing[0])
		}
	}
	return input.CheckRecordFiles(a.files, stored, a.Job.Planner.InputRecords())
}
