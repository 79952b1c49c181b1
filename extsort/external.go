package extsort

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dsort/dsort/internal/engine/local"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/optionname"
)

// ExternalOptions describes a sort of data that need not fit in memory. The zero value is ready for use.
type ExternalOptions struct {
	Options
	// Memory is the most bytes that the call keeps resident, mapped input included. It is at least 64 MB.
	// Zero means half of the host's memory, or of its cgroup's limit.
	Memory int64
	// TempDirs take what does not fit in memory; give one for each disk. They must exist. Without any,
	// SortFiles uses the output's directory, and SortStream the system's temporary one. Nothing is left there.
	TempDirs []string
	// Raw sorts inputs that look like text lines of another width, or like a known format such as gzip or NumPy's.
	// They are otherwise refused, since cutting them into records would scramble them.
	Raw bool
	// Replace lets SortFiles replace an earlier output, which it otherwise refuses to do.
	Replace bool
	// NoSync lets SortFiles return before the output has reached the disk.
	NoSync bool
	// Progress, if set, is called a few times a second, never twice at once. It must not block.
	Progress func(Progress)
}

var optionNames = optionname.Map{
	"--memory": "Memory", "--threads": "Threads", "--tmp": "TempDirs", "--force": "Replace", "--raw": "Raw",
	"--record-size": "RecordSize", "--stall-timeout": "",
}

// Progress says how far a sort has come.
type Progress struct {
	// Phase is "sample", "sort", "merge" or "sync". They come in that order, and some may be left out.
	Phase string
	// Done and Total count the phase's bytes.
	Done, Total int64
}

// SortFiles sorts the records of the inputs into output, which gets its name only when it is whole.
// An input is a file, or a directory that stands for the files below it in the order of their paths,
// less dot files and Hadoop's and Spark's markers. If output is a directory or ends in a slash,
// it gets files partition.000000, partition.000001, ..., whose concatenation is the result.
// As on the command line, "-" is the standard input or output.
func SortFiles(ctx context.Context, output string, inputs []string, options ExternalOptions) error {
	if output == "" || len(inputs) == 0 || slices.Contains(inputs, "") {
		return errors.New("extsort: SortFiles needs the paths of an output and of at least one input")
	}
	return options.run(ctx, local.Sort{Inputs: inputs, Output: output})
}

// SortStream sorts the records that src gives into dst. It first copies src to a temporary file.
// After an error, dst may have a part of the result. If ctx ends during a Read or a Write that
// blocks, SortStream returns without waiting for that call.
func SortStream(ctx context.Context, dst io.Writer, src io.Reader, options ExternalOptions) error {
	if dst == nil || src == nil {
		return errors.New("extsort: SortStream needs a writer and a reader")
	}
	return options.run(ctx, local.Sort{Reader: src, Writer: dst})
}

func (o ExternalOptions) run(ctx context.Context, job local.Sort) (err error) {
	if job.Layout, err = o.layout(); err != nil {
		return err
	}
	memory := cmp.Or(o.Memory, mem.DefaultBudget(1))
	if memory < mem.MinBudget {
		return fmt.Errorf("extsort: Memory is %d bytes, and must be at least %d", memory, mem.MinBudget)
	}
	job.Raw = o.Raw
	job.Job = master.Config{Force: o.Replace, NoSync: o.NoSync, Observer: &observer{report: o.Progress}}
	job.Worker = worker.Config{Memory: memory, Threads: o.threads(), Tmp: o.TempDirs}
	if _, err := job.Run(ctx); err != nil {
		return fmt.Errorf("extsort: %w", optionNames.Apply(err))
	}
	return nil
}

// observer passes the engine's progress on.
type observer struct {
	report func(Progress)
	now    Progress
}

func (o *observer) Phase(name resultfile.PhaseName, total int64) {
	o.now = Progress{Phase: string(name), Total: total}
	o.Progress(0)
}

func (o *observer) Progress(done int64) {
	o.now.Done = min(done, o.now.Total)
	if o.report != nil {
		o.report(o.now)
	}
}

func (*observer) Note(string) {}
