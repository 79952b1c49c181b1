package master

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// simPlanner plans the world's job, in which every task gives one record.
type simPlanner struct{ *world }

func (simPlanner) Kind() job.Type                   { return job.Type{Name: "simulated"} }
func (simPlanner) Config() (json.RawMessage, error) { return json.RawMessage("{}"), nil }
func (simPlanner) InputRecords() input.Records      { return input.Records{} }
func (simPlanner) TakeShared([]input.File) int64    { return 0 }

func (p simPlanner) Plan(job.Roster) (plan job.Plan, _ error) {
	for i, tasks := range p.stages {
		// The last bits of a worker's memory give it one to three slots in each stage.
		slots := func(m job.Member) int { return int(m.Budget.Memory >> (2 * i) & 3) }
		stage := job.Stage{Keep: tasks.Keep, Slots: slots}
		for j, pin := range tasks.Pins {
			stage.Tasks = append(stage.Tasks, job.TaskSpec{Pin: pin, Bytes: tasks.Sizes[j]})
		}
		plan.Stages = append(plan.Stages, stage)
	}
	if p.hasSplitters() {
		plan.Stages[mapping].Share = func(_ context.Context, samples []job.Outcome) ([]byte, error) {
			if slices.ContainsFunc(samples, func(o job.Outcome) bool { return o.Data == nil }) {
				return nil, errors.New("the splitters are chosen without some of the samples")
			}
			return []byte("splitters"), nil
		}
	}
	return plan, nil
}

// hasSplitters reports whether the job gets as far as making runs.
func (w *world) hasSplitters() bool {
	return len(w.stages[mapping].Pins) > 0 && len(w.stages[reducing].Pins) > 0
}

func (p simPlanner) Conclude(outcomes [][]job.Outcome, _ *resultfile.Trial) error {
	for stage, all := range outcomes {
		isMissing := slices.ContainsFunc(all, func(o job.Outcome) bool { return o.Records != 1 })
		if isMissing && (stage != mapping || p.hasSplitters()) {
			return fmt.Errorf("the accounts lack a task of stage %d", stage)
		}
	}
	return nil
}

// simFile is a partition on a disk.
type simFile struct {
	// granted is its stamp as it was written, and stamp is what a listing shows now.
	granted, stamp output.Stamp
	writer         *process
	spoilt         bool
}

func stampsOf(files map[int]*simFile) (stamps []output.Stamp) {
	for _, index := range slices.Sorted(maps.Keys(files)) {
		stamps = append(stamps, files[index].stamp)
	}
	return stamps
}

// meddle does to some files what an operator might while their job is down.
func (w *world) meddle(files map[int]*simFile) {
	for _, stamp := range stampsOf(files) {
		switch file := files[stamp.Index]; w.IntN(8) {
		case 0:
			w.seen["spoilt file"]++
			file.spoilt = true
		case 1:
			w.seen["file from a backup"]++
			file.stamp.ModTime = w.Int64()
			file.stamp.Inode = w.Uint64()
		case 2:
			delete(files, stamp.Index)
		}
	}
}

// remove objects to the removal of a file that is as the job wrote it.
func (w *world) remove(files map[int]*simFile, stamps []output.Stamp) {
	for _, stamp := range stamps {
		if file := files[stamp.Index]; file != nil && file.stamp == stamp {
			if file.stamp == file.granted && !file.spoilt {
				w.referee.failf("the good file of partition %d is removed", stamp.Index)
			}
			delete(files, stamp.Index)
		}
	}
}

// simStorage is the world's shared storage. The master's calls that it lacks come only after the job has ended.
type simStorage struct {
	shared.Storage
	*world
}

func (simStorage) Open(context.Context, shared.Job) (input.Listing, error) {
	return input.Listing{}, nil
}
func (simStorage) VerifyInput(context.Context) error { return nil }

func (s simStorage) Claim(context.Context, shared.Need) (shared.Claim, error) {
	return shared.Claim{Existing: stampsOf(s.sharedFiles)}, nil
}

func (s simStorage) Existing(context.Context) ([]output.Stamp, error) {
	return stampsOf(s.sharedFiles), nil
}

func (s simStorage) Begin(_ context.Context, start shared.Start) error {
	s.remove(s.sharedFiles, start.Remove)
	return nil
}

func (s simStorage) Finish(_ context.Context, f output.Finishing) error {
	if f.Step == output.Check {
		s.checkFiles(s.sharedFiles, sched.Anyone, f.Files)
	}
	return nil
}

// checkFiles objects unless all the partitions with a pin are there, are right, and are known to the master.
func (w *world) checkFiles(files map[int]*simFile, pin sched.WorkerID, known []output.Stamp) {
	stamps := output.ByIndex(known)
	for _, task := range w.referee.filesOf[pin] {
		if file := files[task.Index]; file == nil || file.spoilt || !stamps.Has(file.stamp) {
			w.referee.failf("the job ends with %+v as partition %d", file, task.Index)
		}
	}
}
