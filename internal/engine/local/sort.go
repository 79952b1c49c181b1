package local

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
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/data/sink"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Sort is a sort within one process.
type Sort struct {
	sortjob.Options
	// Inputs are files, directories or streams. A Reader stands in for them.
	Inputs []string
	Reader io.Reader
	// Output is a file, a stream, or a directory for partitions if it is one or ends in a slash.
	// A Writer stands in for it, and so do Worker.Outputs, which spread partitions over disks.
	Output string
	Writer io.Writer
	// Job has the settings and the observer; Worker has the memory, the threads and the places for runs.
	Job    master.Config
	Worker worker.Config

	files   disk.FS // for what is done before and after the job
	listing input.Listing
	trial   resultfile.Trial
}

// Run sorts. The trial is filled as far as the job got.
func (s Sort) Run(ctx context.Context) (resultfile.Trial, error) {
	s.Alone = true
	s.Job.Planner = sortjob.NewPlanner(s.Options)
	s.trial.Settings = s.Job.Settings(true)
	err := s.chooseOutput(ctx)
	if err != nil {
		s.trial.Fail(err)
	}
	return s.trial, err
}

// chooseOutput sorts to the kind of output that the user has named. It makes every check before a stream is consumed.
func (s *Sort) chooseOutput(ctx context.Context) (err error) {
	if s.Validate && (s.Writer != nil || stream.IsOutput(s.Output)) {
		return errors.New("a stream cannot be read back to validate it")
	}
	stored := slices.DeleteFunc(slices.Clone(s.Inputs), stream.IsInput)
	s.files = disk.FS{StallTimeout: s.Job.StallTimeout}.Until(ctx)
	if s.listing, err = input.ListWithin(s.files, stored, s.Worker.Memory); err != nil {
		return err
	}
	if len(s.Worker.Outputs) == 1 && location.IsObject(s.Worker.Outputs[0]) {
		s.Output = location.Join(s.Worker.Outputs[0], "")
		s.Worker.Outputs = nil
	}
	isDirectory, err := output.IsDirectory(s.files, s.Output)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(s.Inputs, stream.IsStdin) {
		s.listing.Audience = s.listing.Audience.Join(disk.StdinAudience())
	}
	s.Worker.Disks = &disk.Disks{}
	s.Worker.Disks.Name(stored...)
	if s.Writer != nil {
		return s.toStream(ctx, s.Writer)
	}
	if stream.IsOutput(s.Output) {
		if err := output.CheckNotInput([]string{stream.Path(s.Output)}, s.listing.Files); err != nil {
			return err
		}
		return stream.Write(ctx, s.Output, func(w io.Writer) error { return s.toStream(ctx, w) })
	}
	places := s.Worker.Outputs
	if len(places) == 0 {
		places = []string{s.Output}
	}
	for _, place := range places {
		if err := output.CheckApart(place, stored, s.listing.Files); err != nil {
			return err
		}
	}
	switch {
	case location.IsObject(s.Output) && isDirectory:
		// The master takes care of a prefix, as it does for any number of workers.
		s.Job.Output = s.Output
		s.Job.Inputs = s.Inputs
		return s.sort(ctx, os.TempDir())
	case location.IsObject(s.Output):
		return s.toObject(ctx)
	case isDirectory || len(s.Worker.Outputs) > 0:
		s.Worker.Outputs = places
		return s.sort(ctx, places[0])
	}
	return s.toFile(ctx)
}

func (s *Sort) toStream(ctx context.Context, w io.Writer) error {
	out := &sink.Stream{Out: w}
	err := s.toSink(ctx, out)
	if out.Failure != nil { // the job's error says the same, but only as text
		return out.Failure
	}
	return err
}

func (s *Sort) toObject(ctx context.Context) error {
	if s.Job.Journal != nil {
		return fmt.Errorf("--state cannot resume a single object; for partitions, write %s/", s.Output)
	}
	out, err := sink.NewObject(sink.ObjectOptions{
		FS: s.files, Disks: s.Worker.Disks, Name: s.Output, Job: string(task.NewJobID()),
		Force: s.Job.Force, ReadBack: s.Validate,
	})
	if err != nil {
		return err
	}
	return s.toSink(ctx, out)
}

func (s *Sort) toFile(ctx context.Context) error {
	s.Worker.Disks.Name(filepath.Dir(s.Output))
	options := sink.FileOptions{
		FS:   disk.FS{Cold: s.Job.Cold, Disks: s.Worker.Disks, Fault: s.Worker.Fault},
		Name: s.Output, Force: s.Job.Force, Sync: !s.Job.NoSync, Threads: s.Worker.Threads,
		Audience: s.listing.Audience, StallTimeout: cmp.Or(s.Job.StallTimeout, protocol.DefaultStallTimeout),
	}
	if j := s.Job.Journal; j != nil {
		past, err := j.Replay()
		if err != nil {
			return err
		}
		options.Resumable = &sink.Resumable{
			Job: string(j.Job()), State: j.Dir, Unfinished: j.IsResumable, Written: past.HasGrants(),
		}
		if past.Plan != nil {
			options.Resumable.Size = input.TotalSize(past.Workers[0].Files)
		}
	}
	out, err := sink.NewFile(options)
	if err != nil {
		return err
	}
	return s.toSink(ctx, out)
}

// toSink has the tasks write a single output, which the master commits.
func (s *Sort) toSink(ctx context.Context, out sink.Sink) error {
	s.Sink = out
	s.Job.Planner = sortjob.NewPlanner(s.Options)
	s.Job.Commit = out.Commit
	return errors.Join(s.sort(ctx, cmp.Or(out.Describe().Dir, os.TempDir())), out.Discard())
}

// sort runs the job once its output is settled. Runs go to tmp unless the user has said where.
func (s *Sort) sort(ctx context.Context, tmp string) (err error) {
	claim := scratch.ClaimShared
	switch {
	case len(s.Worker.Tmp) > 0:
		tmp = s.Worker.Tmp[0]
		claim = scratch.ClaimExisting
	case len(s.Worker.Outputs) == 0:
		s.Worker.Tmp = []string{tmp}
	}
	if s.Reader != nil || slices.ContainsFunc(s.Inputs, stream.IsInput) {
		var spool *scratch.Claim
		if spool, err = claim([]string{tmp}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, spool.Release(false)) }()
		if err := s.spool(ctx, spool.Scratch[0]); err != nil {
			return err
		}
	}
	if s.Job.Output == "" {
		s.Worker.Listed = &s.listing
	}
	s.trial, err = Run(ctx, s.Job, s.Worker)
	return err
}

// spool copies the streams into dir, and lists all the input again.
func (s *Sort) spool(ctx context.Context, dir string) error {
	err := s.checkBeforeSpooling()
	paths := make([]string, 1)
	switch {
	case err != nil:
	case s.Reader != nil:
		paths[0], err = input.SpoolReader(ctx, s.Reader, dir, s.Job.Planner.InputRecords())
	default:
		paths, err = input.SpoolStreams(ctx, s.Inputs, dir, s.Job.Planner.InputRecords())
	}
	if err != nil {
		return err
	}
	if s.Job.Output != "" {
		s.Job.Inputs = paths
	}
	audience := s.listing.Audience // the copies are private, which says nothing of who could read the streams
	s.listing, err = input.ListWithin(s.files, paths, s.Worker.Memory)
	s.listing.Audience = audience
	return err
}

// checkBeforeSpooling makes the job's own first checks early, since a stream can be read only once.
func (s *Sort) checkBeforeSpooling() error {
	outputs := s.Worker.Outputs
	if s.Job.Output != "" {
		outputs = []string{s.Job.Output}
		if err := (output.Lasting{Parent: s.Job.Output}).Probe(s.files, s.Job.Force); err != nil {
			return err
		}
	}
	for _, path := range outputs {
		dirs := output.Dirs{FS: s.files, Naming: sortjob.Kind.Naming, Paths: []string{path}}
		if existing, _ := dirs.Existing(); len(existing) > 0 && !s.Job.Force { // the directory need not exist yet
			return dirs.Refusal(existing[0])
		}
	}
	return input.CheckRecordFiles(s.files, s.listing.Files, s.Job.Planner.InputRecords())
}
