package sortjob

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

// checksumBytes is how much of the input one thread has in hand.
const checksumBytes, objectChecksumBytes = 1 << 20, 16 << 20

// validateStage summarises every partition and then, unless its checksum is known, every chunk of the input.
func (p *planner) validateStage() job.Stage {
	tasks := make([]job.TaskSpec, p.Partitions/p.validatedTogether())
	for i := range tasks {
		tasks[i] = p.task(validateStep, part{pin: p.owner(i * p.validatedTogether())})
		tasks[i].Bytes = p.bytes(p.Records) / int64(len(tasks))
	}
	if p.Checksum == nil {
		tasks = append(tasks, p.tasks(checksumStep, p.chunks)...)
	}
	slots := p.slots(func(h host) int { return h.inputDisks })
	return job.Stage{Phase: resultfile.Validate, Untimed: true, Tasks: tasks, Slots: slots}
}

// validatedTogether returns how many partitions one task validates: all of a worker's, so that it reads
// all their disks at once.
func (s shape) validatedTogether() int {
	if s.Shared {
		return 1
	}
	return s.Partitions / s.Workers
}

// judge compares the output, as the workers read it back, with the input.
func (p *planner) judge(outcomes []job.Outcome, trial *resultfile.Trial) error {
	var out gensort.Summary
	want := *cmp.Or(p.Checksum, &gensort.Checksum{})
	for i, outcome := range outcomes {
		trial.ForeignRecords = trial.ForeignRecords || outcome.Foreign
		var summary gensort.Summary
		if err := json.Unmarshal(outcome.Data, &summary); err != nil {
			return fmt.Errorf("malformed summary: %w", err)
		}
		if i >= p.Partitions/p.validatedTogether() {
			want = want.Add(summary.Checksum)
		} else if err := out.Append(summary); err != nil {
			return err
		}
	}
	var err error
	switch {
	case out.Records != p.Records:
		err = fmt.Errorf("the output is not valid: it has %d records, and the input has %d", out.Records, p.Records)
	case !out.Sorted():
		err = fmt.Errorf("the output is not valid: record %d is out of order", out.FirstUnordered)
	case out.Checksum != want:
		err = fmt.Errorf("the output is not valid: its checksum is %v, and the input's is %v", out.Checksum, want)
	}
	trial.Valid, trial.Checksum, trial.DuplicateKeys = new(err == nil), out.Checksum.String(), &out.Duplicates
	return err
}

// validate reads partitions back from their files.
func (r *runner) validate(ctx context.Context, task *job.Task) (job.Outcome, error) {
	var format gensort.Format
	format.RecordSize, format.KeySize, format.KeyOffset, format.Key = r.Layout.Options()
	summary, err := gensort.ValidateFiles(ctx, r.written(task.ID.Index), gensort.ValidateOptions{
		Raw: true, Unfinished: true, // the input has been checked, and the job ends only after this
		Format:  format,
		Threads: r.threads,
		Progress: func(bytes int64) {
			task.Meter.Done.Add(bytes)
			task.Meter.ReadBytes.Add(bytes)
		},
	})
	if err != nil {
		return job.Outcome{}, err
	}
	outcome, err := r.summaryOutcome(summary)
	if err == nil && r.Origin && (!r.Shared || task.ID.Index == 0) {
		outcome.Foreign, err = r.hasForeignInput(ctx)
	}
	return outcome, err
}

// written returns the files that a task validates. With a sink, there is just one such task.
func (r *runner) written(task int) []string {
	if r.sink != nil {
		return []string{r.sink.path()}
	}
	paths := make([]string, r.validatedTogether())
	for i := range paths {
		paths[i] = r.site.Outputs.Find(task*len(paths) + i)
	}
	return paths
}

func (r *runner) checksum(ctx context.Context, task *job.Task, in stretch) (job.Outcome, error) {
	bytes, threads := int64(checksumBytes), min(r.threads, disk.OpenFiles())
	if r.host.fromStore { // its threads mostly wait
		memory := r.memory.chunks / int64(task.Slots)
		bytes = max(min(memory/2, objectChecksumBytes), bytes)
		threads = int(max(min(int64(4*r.threads), memory/bytes), 1))
	}
	step, sums := max(bytes/int64(r.Layout.Size), 1), make([]gensort.Checksum, threads)
	err := parallel.Each(ctx, threads, int(parallel.DivideUp(in.Count, step)), func(thread, i int) error {
		done := int64(i) * step
		chunk, err := r.input.Load(ctx, r.bytes(in.First+done), r.bytes(min(step, in.Count-done)), 1, task.Meter)
		if err != nil {
			return err
		}
		task.Meter.Done.Add(int64(len(chunk.Bytes)))
		return errors.Join(chunk.Verify(parallel.Guard(func() error {
			sums[thread] = sums[thread].Add(gensort.Sum(chunk.Bytes, r.Layout.Size))
			return nil
		})), chunk.Close())
	})
	if err != nil {
		return job.Outcome{}, err
	}
	summary := gensort.Summary{Records: in.Count}
	for _, sum := range sums {
		summary.Checksum = summary.Checksum.Add(sum)
	}
	outcome, err := r.summaryOutcome(summary)
	outcome.Bytes = 0 // the phase's size is the output's
	return outcome, err
}

func (r *runner) summaryOutcome(summary gensort.Summary) (outcome job.Outcome, err error) {
	outcome = r.outcome(summary.Records)
	outcome.Data, err = json.Marshal(summary)
	return outcome, err
}
