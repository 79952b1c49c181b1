package sortjob

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

// checksumBytes is how much of the input one thread has in hand.
const checksumBytes, objectChecksumBytes = 1 << 20, 16 << 20

// taskSummary is what a task of the validate stage reports. Only a task that reads the input has a fingerprint.
type taskSummary struct {
	gensort.Summary
	Fingerprint input.Fingerprint `json:"fingerprint,omitempty"`
}

// validateStage summarises every partition and then, unless its checksum is known, every chunk of the input.
func (p *planner) validateStage() job.Stage {
	tasks := make([]job.TaskSpec, p.Partitions/validatedTogether(p.Shape))
	for i := range tasks {
		tasks[i] = p.task(validateStep, part{pin: owner(p.Shape, i*validatedTogether(p.Shape))})
		tasks[i].Bytes = p.Bytes(p.Records) / int64(len(tasks))
	}
	if p.Checksum == nil {
		tasks = append(tasks, p.tasks(checksumStep, p.chunks)...)
	}
	slots := p.slots(func(h sizing.Worker) int { return h.InputDisks })
	return job.Stage{Phase: resultfile.Validate, Untimed: true, Tasks: tasks, Slots: slots}
}

// validatedTogether returns how many partitions one task validates: all of a worker's, so that it reads
// all their disks at once.
func validatedTogether(s sizing.Shape) int {
	if s.Shared {
		return 1
	}
	return s.Partitions / s.Workers
}

// judge compares the output, as the workers read it back, with the input.
func (p *planner) judge(outcomes []job.Outcome, trial *resultfile.Trial) error {
	var out gensort.Summary
	want := *cmp.Or(p.Checksum, &gensort.Checksum{})
	var fingerprint input.Fingerprint
	var parts []resultfile.OutputPart
	for i, outcome := range outcomes {
		trial.ForeignRecords = trial.ForeignRecords || outcome.Foreign
		var summary taskSummary
		if err := json.Unmarshal(outcome.Data, &summary); err != nil {
			return fmt.Errorf("malformed summary: %w", err)
		}
		if i >= p.Partitions/validatedTogether(p.Shape) {
			want = want.Add(summary.Checksum)
			fingerprint += summary.Fingerprint
			continue
		}
		if err := out.Append(summary.Summary); err != nil {
			return err
		}
		parts = append(parts,
			resultfile.OutputPart{First: summary.First, Checksum: summary.Checksum.String(),
				Unordered: !summary.Sorted()})
	}
	if p.Checksum == nil {
		trial.InputFingerprint = fingerprint.String()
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
	if err != nil && !p.Shared { // each worker has validated its own partitions
		trial.Outputs = parts
	}
	trial.Valid = new(err == nil)
	trial.Checksum = out.Checksum.String()
	trial.DuplicateKeys = &out.Duplicates
	return err
}

// validate reads partitions back from their files.
func (r *runner) validate(ctx context.Context, task *job.Task) (job.Outcome, error) {
	var format gensort.Format
	format.RecordSize, format.KeySize, format.KeyOffset, format.Key = r.Layout.Options()
	summary, err := gensort.ValidateFiles(ctx, r.written(task.ID.Index), gensort.ValidateOptions{
		Raw: true, Unfinished: true, // the input has been checked, and the job ends only after this
		Format:   format,
		Threads:  r.threads,
		Cold:     r.site.FS.Cold,
		Progress: func(bytes int64) { task.Meter.Done.Add(bytes) },
	})
	if err != nil {
		return job.Outcome{}, err
	}
	outcome, err := r.summaryOutcome(taskSummary{Summary: summary})
	if err == nil && r.Origin && (!r.Shared || task.ID.Index == 0) {
		outcome.Foreign, err = r.hasForeignInput(ctx)
	}
	return outcome, err
}

// written returns the files that a task validates. With a sink, there is just one such task.
func (r *runner) written(task int) []string {
	if r.sink != nil {
		return []string{r.sink.Describe().Path}
	}
	paths := make([]string, validatedTogether(r.Shape))
	for i := range paths {
		paths[i] = r.site.Outputs.Find(task*len(paths) + i)
	}
	return paths
}

func (r *runner) checksum(ctx context.Context, task *job.Task, in stretch) (job.Outcome, error) {
	bytes := int64(checksumBytes)
	threads := min(r.threads, disk.OpenFiles())
	if r.host.FromStore { // the threads mostly wait for the store
		memory := r.memory.Chunks / int64(task.Slots)
		bytes = max(min(memory/2, objectChecksumBytes), bytes)
		threads = int(max(min(int64(4*r.threads), memory/bytes), 1))
	}
	step := max(bytes/int64(r.Layout.Size), 1)
	sums := make([]gensort.Checksum, threads)
	err := parallel.Each(ctx, threads, int(parallel.DivideUp(in.Count, step)), func(thread, i int) error {
		done := int64(i) * step
		chunk, err := r.input.Load(ctx, r.Bytes(in.First+done), r.Bytes(min(step, in.Count-done)), 1, task.Meter)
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
	fingerprint, err := r.input.Fingerprint(ctx, input.Part{
		Offset: r.Bytes(in.First), Length: r.Bytes(in.Count),
		Position: r.Bytes(int64(in.Position)), Total: r.Bytes(r.Records),
	})
	if err != nil {
		return job.Outcome{}, err
	}
	summary := taskSummary{gensort.Summary{Records: in.Count}, fingerprint}
	for _, sum := range sums {
		summary.Checksum = summary.Checksum.Add(sum)
	}
	outcome, err := r.summaryOutcome(summary)
	outcome.Bytes = 0 // only the output's bytes count towards the size of the phase
	return outcome, err
}

func (r *runner) summaryOutcome(summary taskSummary) (outcome job.Outcome, err error) {
	outcome = r.outcome(summary.Records)
	outcome.Data, err = json.Marshal(summary)
	return outcome, err
}
